#include "mgmt/model/save.h"

#include <errno.h>

#include "mgmt/model/object.h"
#include "mgmt/model/record.h"
#include "rpc/write.h"
#include "util/common.h"

bool weft_save_has_section(const char *name)
{
	return weft_rpc_is_named(name, weft_sections[0], weft_sections);
}

const char *weft_save_section_of(const struct weft_rpc_method *method)
{
	const struct weft_kind *kind = method->effect->object.kind;

	return kind && kind->section ? kind->section : weft_kind_bdev.section;
}

void weft_save_begin_section(struct weft_buffer *out, const char *name)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "subsystem", name);
	weft_json_begin_array(out, "config");
}

void weft_save_end_section(struct weft_buffer *out)
{
	weft_json_end_array(out);
	weft_json_end_object(out);
}

static void save_section(struct weft_buffer *out, const char *name, bool is_for_state)
{
	for (const struct weft_object *object = NULL; (object = weft_object_next(object));) {
		if (object->record && !(is_for_state && object->is_waiting) &&
		    strcmp(weft_save_section_of(object->method), name) == 0)
			weft_json_put_literal(
				out, NULL, is_for_state ? weft_object_kept_record(object) : object->record);
	}
	/* Besides being how SPDK ends this section, it keeps a file from having no calls, which its client
	 * cannot load. */
	if (strcmp(name, weft_kind_bdev.section) == 0)
		weft_save_call(out, &weft_method_bdev_wait_for_examine, NULL, NULL);
}

static int compare_ages(const void *a, const void *b)
{
	uint64_t left = (*(const struct weft_object *const *)a)->serial;
	uint64_t right = (*(const struct weft_object *const *)b)->serial;

	return (left > right) - (left < right);
}

/* Oldest first, so that a later start settles two claims on one thing as this one does. */
static void visit_waiting(struct weft_buffer *out,
			  void (*put)(struct weft_buffer *, const struct weft_object *))
{
	const struct weft_object **waiting = calloc(weft_objects_waiting() + 1, sizeof(struct weft_object *));
	size_t count = 0;

	if (!waiting) {
		out->failed = true;
		return;
	}
	for (const struct weft_object *object = NULL;
	     count < weft_objects_waiting() && (object = weft_object_next(object));) {
		if (object->is_waiting)
			waiting[count++] = object;
	}
	qsort(waiting, count, sizeof(struct weft_object *), compare_ages);
	for (size_t i = 0; i < count; i++)
		put(out, waiting[i]);
	free(waiting);
}

static void put_as_section(struct weft_buffer *out, const struct weft_object *object)
{
	weft_save_begin_section(out, weft_save_section_of(object->method));
	weft_json_put_literal(out, NULL, weft_object_kept_record(object));
	weft_save_end_section(out);
}

void weft_save_all(struct weft_buffer *out)
{
	for (const char *const *section = weft_sections; *section; section++) {
		weft_save_begin_section(out, *section);
		save_section(out, *section, true);
		weft_save_end_section(out);
	}
	visit_waiting(out, put_as_section);
}

static void put_with_reason(struct weft_buffer *out, const struct weft_object *object)
{
	struct weft_record_call call;

	for (size_t offset = object->attempt.done; object->record[offset]; offset = call.next) {
		out->failed |= !weft_record_read(&call, object->record, offset);
		weft_json_begin_object(out, NULL);
		weft_put_json(out, "method", cJSON_GetObjectItemCaseSensitive(call.tree, "method"));
		weft_put_json(out, "params", call.rpc.json_params);
		weft_json_put_string(out, "object", weft_object_label(object).text);
		weft_json_put_string(out, "reason", weft_object_reason(object));
		weft_json_end_object(out);
		weft_record_release(&call);
	}
}

int weft_handle_framework_get_waiting(struct weft_rpc_call *call)
{
	weft_json_begin_array(&call->result, NULL);
	visit_waiting(&call->result, put_with_reason);
	weft_json_end_array(&call->result);
	return 0;
}

void weft_put_failure(struct weft_buffer *out, const struct weft_error *failure)
{
	weft_json_begin_array(out, NULL);
	if (failure) {
		weft_json_begin_object(out, NULL);
		weft_json_put_string(out, "reason", failure->text);
		weft_json_end_object(out);
	}
	weft_json_end_array(out);
}

int weft_handle_framework_get_save_failure(struct weft_rpc_call *call)
{
	struct weft_error failure;

	weft_put_failure(&call->result, weft_keeper && weft_keeper->check(&failure) ? &failure : NULL);
	return 0;
}

/* SPDK calls the sections subsystems. */
int weft_handle_framework_get_subsystems(struct weft_rpc_call *call)
{
	struct weft_buffer *out = &call->result;

	weft_json_begin_array(out, NULL);
	for (const char *const *section = weft_sections; *section; section++) {
		weft_json_begin_object(out, NULL);
		weft_json_put_string(out, "subsystem", *section);
		weft_json_begin_array(out, "depends_on");
		if (section > weft_sections)
			weft_json_put_string(out, NULL, section[-1]);
		weft_json_end_array(out);
		weft_json_end_object(out);
	}
	weft_json_end_array(out);
	return 0;
}

int weft_handle_framework_get_config(struct weft_rpc_call *call,
				     const struct weft_params_framework_get_config *params)
{
	if (!weft_save_has_section(params->name))
		return weft_fail(&call->error, -ENOENT,
				 "there is no section '%s'; framework_get_subsystems lists them",
				 params->name);
	weft_json_begin_array(&call->result, NULL);
	save_section(&call->result, params->name, false);
	weft_json_end_array(&call->result);
	return weft_objects_check(&call->error);
}
