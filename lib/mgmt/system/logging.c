/* The log's levels and flags. */
#include "mgmt/system/logging.h"

#include <errno.h>
#include <strings.h>

#include "mgmt/generated/methods.h"
#include "rpc/write.h"
#include "util/common.h"
#include "util/log.h"

static const char *const sink_names[] = { [WEFT_LOG_STDERR] = "print_level", [WEFT_LOG_SYSLOG] = "level" };

static struct {
	bool sinks[WEFT_COUNT_OF(sink_names)], flags[WEFT_LOG_FLAG_COUNT];
} set_by_call;

static void set_level(enum weft_log_sink sink, enum weft_log_level level)
{
	weft_log_set_level(sink, level);
	set_by_call.sinks[sink] = true;
}

int weft_handle_log_set_level(struct weft_rpc_call *call, const struct weft_params_log_set_level *params)
{
	set_level(WEFT_LOG_SYSLOG, params->level);
	return 0;
}

int weft_handle_log_set_print_level(struct weft_rpc_call *call,
				    const struct weft_params_log_set_print_level *params)
{
	set_level(WEFT_LOG_STDERR, params->level);
	return 0;
}

int weft_handle_log_get_level(struct weft_rpc_call *call)
{
	weft_json_put_string(&call->result, NULL, weft_log_level_name(weft_log_get_level(WEFT_LOG_SYSLOG)));
	return 0;
}

int weft_handle_log_get_print_level(struct weft_rpc_call *call)
{
	weft_json_put_string(&call->result, NULL, weft_log_level_name(weft_log_get_level(WEFT_LOG_STDERR)));
	return 0;
}

static int set_flag(const char *name, bool on, struct weft_error *error)
{
	if (!weft_log_set_flag(name, on))
		return weft_fail(error, -ENOENT, "there is no log flag '%.300s'; log_get_flags lists them",
				 name);
	for (int flag = 0; flag < WEFT_LOG_FLAG_COUNT; flag++)
		set_by_call.flags[flag] |=
			!strcasecmp(name, "all") || !strcasecmp(name, weft_log_flag_name(flag));
	return 0;
}

int weft_handle_log_set_flag(struct weft_rpc_call *call, const struct weft_params_log_set_flag *params)
{
	return set_flag(params->flag, true, &call->error);
}

int weft_handle_log_clear_flag(struct weft_rpc_call *call, const struct weft_params_log_clear_flag *params)
{
	return set_flag(params->flag, false, &call->error);
}

int weft_handle_log_get_flags(struct weft_rpc_call *call)
{
	weft_json_begin_object(&call->result, NULL);
	for (int flag = 0; flag < WEFT_LOG_FLAG_COUNT; flag++)
		weft_json_put_bool(&call->result, weft_log_flag_name(flag), weft_log_flag_is_set(flag));
	weft_json_end_object(&call->result);
	return 0;
}

void weft_logging_describe(struct weft_parcel *out)
{
	for (size_t sink = 0; sink < WEFT_COUNT_OF(sink_names); sink++) {
		if (set_by_call.sinks[sink])
			weft_note_put_text(out, sink_names[sink],
					   weft_log_level_name(weft_log_get_level(sink)));
	}
	for (int flag = 0; flag < WEFT_LOG_FLAG_COUNT; flag++) {
		if (!set_by_call.flags[flag])
			continue;
		weft_note_begin(out, "log_flag");
		weft_note_put_text(out, "flag", weft_log_flag_name(flag));
		weft_note_put_number(out, "is_set", weft_log_flag_is_set(flag));
		weft_note_end(out);
	}
}

/* A flag that this release lacks has no lines to turn on. */
void weft_logging_inherit(struct weft_note note)
{
	enum weft_log_level level;

	for (size_t sink = 0; sink < WEFT_COUNT_OF(sink_names); sink++) {
		if (weft_log_level_parse(&level, weft_note_text(note, sink_names[sink])))
			set_level(sink, level);
	}
	weft_note_for_each(flag, note, "log_flag")
		set_flag(weft_note_text(flag, "flag"), weft_note_number(flag, "is_set", 1),
			 &(struct weft_error){ 0 });
}
