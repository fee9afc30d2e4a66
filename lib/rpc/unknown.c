#include "rpc/unknown.h"

#include <errno.h>
#include <stdio.h>

#include "util/common.h"
#include "util/nearest.h"

struct guess {
	struct weft_nearest nearest;
	const struct weft_rpc_field *field;
	const struct weft_rpc_field *within; /* NULL at the top */
};

static void offer(struct guess *guess, const struct weft_rpc_shape *shape,
		  const struct weft_rpc_field *within)
{
	for (size_t i = 0; i < shape->count; i++) {
		const struct weft_rpc_field *field = &shape->fields[i];
		bool is_nearer = weft_nearest_offer(&guess->nearest, field->name, strlen(field->name));

		for (const char *const *alias = field->aliases; alias && *alias; alias++)
			is_nearer |= weft_nearest_offer(&guess->nearest, *alias, strlen(*alias));
		if (is_nearer) {
			guess->field = field;
			guess->within = within;
		}
	}
}

/* Of two that are equally near, one in the same place wins. */
static struct guess guess_at(const char *name, const struct weft_rpc_shape *root,
			     const struct weft_rpc_field *within)
{
	/* The reference writes namespace.nsid for a member of an object. */
	const char *dot = strrchr(name, '.');
	struct guess guess = { weft_nearest_to(dot && dot[1] ? dot + 1 : name) };

	if (within)
		offer(&guess, within->shape, within);
	offer(&guess, root, NULL);
	for (size_t i = 0; i < root->count; i++) {
		if (root->fields[i].shape)
			offer(&guess, root->fields[i].shape, &root->fields[i]);
	}
	return guess;
}

static void advise(char *advice, size_t size, const struct guess *guess, const struct weft_rpc_field *within)
{
	if (guess->within == within)
		snprintf(advice, size, "did you mean %s?", guess->field->name);
	else
		snprintf(advice, size, "did you mean %s, which belongs %s %s?", guess->field->name,
			 guess->within ? "inside" : "outside", (guess->within ?: within)->name);
}

static void list_fields(char *advice, size_t size, const struct weft_rpc_shape *shape)
{
	size_t used = 0;

	snprintf(advice, size, "this takes none");
	for (size_t i = 0; i < shape->count && used < size; i++) {
		if (!shape->fields[i].ignored && !shape->fields[i].unsupported)
			used += snprintf(advice + used, size - used, "%s%s", used ? ", " : "the fields are ",
					 shape->fields[i].name);
	}
	if (shape->count && !used)
		snprintf(advice, size, "weft supports none here");
}

int weft_rpc_refuse_unknown(const struct weft_rpc_shape *root, const struct weft_rpc_field *within,
			    const cJSON *object, struct weft_error *error)
{
	const struct weft_rpc_shape *shape = within ? within->shape : root;
	const cJSON *member = object ? object->child : NULL;
	char advice[512];

	while (member && weft_rpc_find_field(shape, member->string))
		member = member->next;
	if (!member)
		return 0;

	const struct guess guess = guess_at(member->string, root, within);

	if (guess.field)
		advise(advice, sizeof(advice), &guess, within);
	else
		list_fields(advice, sizeof(advice), shape);
	return weft_fail(error, -EINVAL, "there is no field \"%s%s%.80s\": %s", within ? within->name : "",
			 within ? "." : "", member->string, advice);
}
