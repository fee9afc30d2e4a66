#include "handover/inheritance.h"

#include <errno.h>

#include "handover/parcel.h"
#include "util/common.h"

struct entry {
	const char *part, *name;
	size_t part_size;
	struct weft_note note;
};

static struct entry *entries; /* sorted */
static size_t entry_count;
static atomic_bool is_taking_over;

static int compare(const void *left, const void *right)
{
	const struct entry *a = left, *b = right;

	if (a->part_size != b->part_size)
		return a->part_size < b->part_size ? -1 : 1;
	return memcmp(a->part, b->part, a->part_size) ?: strcmp(a->name, b->name);
}

/* Returns their number. With NULL it only counts. */
static size_t list_named_notes(struct weft_note description, struct entry *list)
{
	size_t count = 0;

	for (const uint8_t *at = description.at; at != description.end; at = weft_field_at(at).end) {
		struct weft_field part = weft_field_at(at);

		for (const uint8_t *in = part.value; part.type == WEFT_FIELD_NOTE && in != part.end;) {
			struct weft_field field = weft_field_at(in);
			struct weft_note note = { description.parcel, field.value, field.end };
			const char *name = field.type == WEFT_FIELD_NOTE ? weft_note_text(note, "name") : "";

			if (*name && list)
				list[count] = (struct entry){ part.name, name, part.name_size, note };
			count += *name != 0;
			in = field.end;
		}
	}
	return count;
}

int weft_inheritance_begin(struct weft_note description, struct weft_error *error)
{
	entries = calloc(list_named_notes(description, NULL) + 1, sizeof(*entries));
	if (!entries)
		return weft_fail(error, -ENOMEM, "there is no memory for the handover");
	entry_count = list_named_notes(description, entries);
	qsort(entries, entry_count, sizeof(*entries), compare);
	is_taking_over = true;
	return 0;
}

void weft_inheritance_commit(void)
{
	is_taking_over = false;
}

void weft_inheritance_end(void)
{
	free(entries);
	entries = NULL;
	entry_count = 0;
}

bool weft_is_taking_over(void)
{
	return is_taking_over;
}

struct weft_note weft_inherited(const char *part, const char *name)
{
	const struct entry key = { part, name, strlen(part) };
	const struct entry *entry =
		is_taking_over ? bsearch(&key, entries, entry_count, sizeof(key), compare) : NULL;

	return entry ? entry->note : (struct weft_note){ 0 };
}
