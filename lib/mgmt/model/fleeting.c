#include "mgmt/model/fleeting.h"

#include "mgmt/model/change.h"
#include "mgmt/model/claims.h"
#include "mgmt/model/record.h"
#include "util/common.h"

/* A mirror keeps its data for as long as any base does. */
static bool stands_on_fleeting(const struct weft_object *object)
{
	bool has_fleeting = false, has_lasting = false;

	weft_list_for_each(link, &object->links, struct weft_link, in_from) {
		const struct weft_object *base = link->to;
		bool is_bdev = base->kind == &weft_kind_bdev;

		if (is_bdev && !base->record)
			base = weft_split_with_part(weft_object_key_name(base->key));
		if (link->relation == WEFT_CLAIMS && base && base->fleeting.is_fleeting)
			has_fleeting = true;
		else
			has_lasting |= is_bdev;
	}
	return has_fleeting && !(has_lasting && object->is_redundant);
}

struct weft_fleeting weft_fleeting_of_bases(const struct weft_object *object)
{
	bool is_fleeting = stands_on_fleeting(object);

	return (struct weft_fleeting){ is_fleeting, is_fleeting };
}

static bool gives_uuid(const struct weft_rpc_call *call)
{
	const struct weft_rpc_field *field = weft_rpc_find_field(call->method->params, "uuid");

	return field && !weft_is_zero((const char *)call->params + field->offset, field->size);
}

struct weft_fleeting weft_fleeting_judge(const struct weft_object *object, const struct weft_rpc_call *call)
{
	if (call->method != &weft_method_bdev_malloc_create && !stands_on_fleeting(object))
		return (struct weft_fleeting){ 0 };
	if (call->method != &weft_method_nvmf_subsystem_add_ns)
		return (struct weft_fleeting){ !gives_uuid(call), !gives_uuid(call) };

	const struct weft_params_namespace *ns =
		&((const struct weft_params_nvmf_subsystem_add_ns *)call->params)->namespace;

	return (struct weft_fleeting){ true, weft_uuid_is_zero(&ns->uuid),
				       weft_is_zero(ns->nguid, sizeof(ns->nguid)) };
}

/* Hosts knew its identifiers as those of a disk that lasts, so none may come back on an empty one. */
bool weft_fleeting_follow_move(struct weft_object *namespace)
{
	bool is_fleeting = stands_on_fleeting(namespace);

	if (is_fleeting == namespace->fleeting.is_fleeting)
		return false;
	namespace->fleeting = (struct weft_fleeting){ is_fleeting, is_fleeting, is_fleeting };
	return true;
}

char *weft_fleeting_strip(const char *record, struct weft_fleeting fleeting)
{
	struct weft_buffer out = { 0 };
	struct weft_record_call first;

	out.failed = !weft_record_read(&first, record, 0);
	if (!out.failed) {
		cJSON *params = cJSON_GetObjectItemCaseSensitive(first.tree, "params");
		cJSON *holder = cJSON_GetObjectItemCaseSensitive(params, "namespace") ?: params;

		if (fleeting.omits_uuid)
			cJSON_DeleteItemFromObjectCaseSensitive(holder, "uuid");
		if (fleeting.omits_nguid)
			cJSON_DeleteItemFromObjectCaseSensitive(holder, "nguid");
		weft_save_json_call(&out, first.rpc.method, params);
		if (record[first.next])
			weft_buffer_append_text(&out, record + first.next - strlen(","));
	}

	char *text = out.failed ? NULL : strndup(out.data, out.size);

	weft_record_release(&first);
	weft_buffer_clear(&out);
	return text;
}

/* One that was only lost has been judged already, and its RAM disk is still the same. */
bool weft_fleeting_is_renewing(void)
{
	const struct weft_object *restored = weft_model_restoring();

	return restored && !restored->fleeting.is_fleeting && stands_on_fleeting(restored);
}
