#include "mgmt/apply/report.h"

#include "rpc/write.h"
#include "util/log.h"

enum {
	STEPS_LISTED_MAX = 10000
};

static const char *const actions[] = {
	[WEFT_FATE_KEPT] = "keep",     [WEFT_FATE_CREATED] = "create",   [WEFT_FATE_CHANGED] = "change",
	[WEFT_FATE_RENEWED] = "renew", [WEFT_FATE_REPLACED] = "replace", [WEFT_FATE_REMOVED] = "remove",
};

static bool is_for_name(const struct weft_step *step)
{
	return !step->had.method && !step->wanted.method;
}

/* Empty if that needs no saying. */
static struct weft_label reason_for(const struct weft_step *step)
{
	struct weft_label reason = { "" };

	if (step->fate == WEFT_FATE_KEPT)
		snprintf(reason.text, sizeof(reason.text), "%s",
			 step->kind == &weft_kind_transport
				 ? "a transport goes only at a start, once it has no listener"
				 : "it holds data; bdev_malloc_delete removes it");
	else if (step->fields)
		snprintf(reason.text, sizeof(reason.text), "for %s", step->fields);
	else if (step->cause)
		snprintf(reason.text, sizeof(reason.text), "with %.600s", weft_step_label(step->cause).text);
	return reason;
}

static void put_step(struct weft_buffer *out, const struct weft_step *step)
{
	const struct weft_object *object = weft_step_object(step);
	const struct weft_label reason = reason_for(step);

	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "action", actions[step->fate]);
	weft_json_put_string(out, "object",
			     step->kind == &weft_kind_call ? (step->wanted.method ?: step->had.method)->name
							   : weft_step_label(step).text);
	if (step->place.line)
		weft_json_put_int(out, "line", step->place.line);
	if (reason.text[0])
		weft_json_put_string(out, "reason", reason.text);
	if (object && object->is_waiting && step->is_up)
		weft_json_put_bool(out, "waits", true);
	weft_json_end_object(out);
}

void weft_plan_describe(struct weft_buffer *out, const struct weft_plan *plan)
{
	size_t count = 0;

	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "file", plan->config->path);
	weft_json_begin_array(out, "steps");
	for (size_t i = 0; i < plan->count; i++) {
		if (!is_for_name(plan->steps[i]) && count++ < STEPS_LISTED_MAX)
			put_step(out, plan->steps[i]);
	}
	weft_json_end_array(out);
	weft_json_put_uint(out, "step_count", count);
	weft_json_end_object(out);
}

void weft_plan_log(const struct weft_plan *plan)
{
	for (size_t i = 0; i < plan->count; i++) {
		const struct weft_step *step = plan->steps[i];
		const struct weft_label reason = reason_for(step);

		if (!is_for_name(step) && !step->is_logged && step->fate != WEFT_FATE_KEPT)
			weft_log_rationed(WEFT_LOG_CHANGES, WEFT_LOG_NOTICE, "change by %s: %s %s%s%s",
					  weft_step_origin(plan, step).text, actions[step->fate],
					  weft_step_label(step).text, reason.text[0] ? ", " : "",
					  reason.text);
	}
}
