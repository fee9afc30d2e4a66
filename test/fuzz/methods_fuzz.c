/*
 * The handlers of those methods that touch nothing outside the process. Each line is a method, a space and
 * its parameters. Whatever the lines build must be saved as a configuration that builds it again.
 */
#include <errno.h>
#include <sys/eventfd.h>

#include "env/headroom.h"
#include "mgmt/mgmt.h"
#include "mgmt/model/dispatch.h"
#include "reactor/reactor.h"
#include "reactor/runtime.h"
#include "rpc/scan.h"
#include "sock/sock.h"
#include "support/fuzz.h"
#include "support/uuids.h"
#include "util/clock.h"
#include "util/common.h"
#include "util/thread.h"

static const char *const harmless[] = {
	"nvmf_",      "bdev_null_",         "bdev_delay_", "bdev_error_",    "bdev_passthru_",
	"bdev_raid_", "bdev_set_qos_limit", "bdev_get_",   "framework_get_", "thread_get_",
	"rpc_get_"
};
static const char *const sections[] = { "{\"name\":\"bdev\"}", "{\"name\":\"nvmf\"}" };

__typeof__(weft_sock_listen) __wrap_weft_sock_listen;
int __wrap_weft_sock_listen(const struct weft_address *address, const struct weft_sock_opts *opts,
			    struct weft_error *error)
{
	int fd = eventfd(0, EFD_NONBLOCK);

	REQUIRE(fd >= 0, "cannot make an eventfd: %s", strerror(errno));
	return fd;
}

/* Arrays start threads. The runtime is stepped, so each of those runs to its end when somebody waits. */
static struct {
	struct {
		void (*run)(void *arg);
		void *arg;
	} items[1024];
	size_t first, end;
} threads;

__typeof__(weft_thread_start) __wrap_weft_thread_start;
int __wrap_weft_thread_start(pthread_t *joinable, const char *name, void (*run)(void *arg), void *arg)
{
	size_t place = threads.end % WEFT_COUNT_OF(threads.items);

	if (joinable || threads.end - threads.first == WEFT_COUNT_OF(threads.items))
		return -EAGAIN;
	threads.items[place].run = run;
	threads.items[place].arg = arg;
	threads.end++;
	return 0;
}

static void run_threads(void)
{
	while (threads.first != threads.end) {
		size_t place = threads.first++ % WEFT_COUNT_OF(threads.items);

		weft_admin_unlock();
		threads.items[place].run(threads.items[place].arg);
		weft_admin_lock();
	}
}

struct condition {
	bool (*done)(void *arg);
	void *arg;
};

static bool is_met_or_has_threads(void *arg)
{
	const struct condition *condition = arg;

	return condition->done(condition->arg) || threads.first != threads.end;
}

__typeof__(weft_admin_wait) __wrap_weft_admin_wait, __real_weft_admin_wait;
bool __wrap_weft_admin_wait(bool (*done)(void *arg), void *arg, uint64_t timeout_ms)
{
	while (__real_weft_admin_wait(is_met_or_has_threads, &(struct condition){ done, arg }, timeout_ms)) {
		if (done(arg))
			return true;
		run_threads();
	}
	return false;
}

/* No other call can bring about what this one waits for. */
__typeof__(weft_dispatch_wait) __wrap_weft_dispatch_wait;
bool __wrap_weft_dispatch_wait(const struct weft_rpc_call *call, bool (*done)(void *arg), void *arg,
			       uint64_t timeout_ms)
{
	run_threads();
	return done(arg);
}

/* These two make an input run the same way each time. */
__typeof__(weft_headroom) __wrap_weft_headroom;
struct weft_headroom __wrap_weft_headroom(const char *root)
{
	return (struct weft_headroom){ 1 << 30, "the fuzzer" };
}

static uint64_t read_clock(void)
{
	return WEFT_NS_PER_SEC;
}

/* NULL unless it begins with JSON. */
static cJSON *parse(const char *text, size_t size)
{
	struct weft_json_scanner scanner = { .limits = { SIZE_MAX, SIZE_MAX } };
	struct weft_error error;

	return weft_json_scan(&scanner, text, size, &error) ? NULL : weft_json_parse(text, scanner.offset);
}

/* NULL unless it may be carried out. */
static const struct weft_rpc_method *find_harmless(const char *name)
{
	struct weft_error error;
	const struct weft_rpc_method *method = weft_dispatch_find(name, &error);

	/* That a mirror may do without a base is in its record, which null disks do not keep. */
	if (method && strcmp(method->name, "bdev_raid_start") == 0)
		return NULL;
	for (size_t i = 0; method && i < WEFT_COUNT_OF(harmless); i++) {
		if (strncmp(method->name, harmless[i], strlen(harmless[i])) == 0)
			return method;
	}
	return NULL;
}

/* Returns the result, or NULL with `error` set. */
static cJSON *call_method(const struct weft_rpc_method *method, const cJSON *params, struct weft_error *error)
{
	struct weft_rpc_call call = { .method = method, .json_params = params };
	cJSON *result = NULL;

	weft_dispatch_execute(&call);
	weft_admin_lock();
	run_threads();
	weft_admin_unlock();
	*error = call.error;
	if (call.code) {
		require_cause(error);
	} else {
		weft_buffer_append_text(&call.result, call.result.size ? "\n" : "true\n");
		result = parse(call.result.data, call.result.size);
		REQUIRE(result, "%s answered %.*s", method->name, (int)call.result.size, call.result.data);
	}
	weft_rpc_call_release(&call);
	return result;
}

static void run_line(char *line)
{
	const struct weft_rpc_method *method = find_harmless(strsep(&line, " "));
	cJSON *params = method && line ? parse(line, strlen(line)) : NULL;
	struct weft_error error;

	if (params)
		cJSON_Delete(call_method(method, params, &error));
	cJSON_Delete(params);
}

/* An array of calls for each section. */
static cJSON *save(void)
{
	cJSON *saved = cJSON_CreateArray();
	struct weft_error error;

	for (size_t i = 0; i < WEFT_COUNT_OF(sections); i++) {
		cJSON *params = parse(sections[i], strlen(sections[i]));

		REQUIRE(cJSON_AddItemToArray(
				saved, call_method(find_harmless("framework_get_config"), params, &error)),
			"cannot save: %s", error.text);
		cJSON_Delete(params);
	}
	return saved;
}

/* The settings of the start-up phase cannot have changed. */
static void load_section(const cJSON *calls)
{
	struct weft_error error;

	for (const cJSON *call = calls->child; call; call = call->next) {
		const struct weft_rpc_method *method =
			find_harmless(cJSON_GetObjectItem(call, "method")->valuestring);

		if (!method || !(method->phases & WEFT_PHASE_RUNTIME))
			continue;

		cJSON *result = call_method(method, cJSON_GetObjectItem(call, "params"), &error);

		REQUIRE(result, "the saved %s does not load: %s", cJSON_PrintUnformatted(call), error.text);
		cJSON_Delete(result);
	}
}

static void start(void)
{
	struct weft_error error;

	REQUIRE(weft_mgmt_start(&(struct weft_mgmt_opts){ 0 }, &error) == 0, "cannot start: %s", error.text);
}

static cJSON *save_and_stop(void)
{
	cJSON *saved = save();
	struct weft_error error;

	REQUIRE(weft_mgmt_stop(&error) == 0, "cannot stop: %s", error.text);
	return saved;
}

void fuzz_start(void)
{
	const struct weft_runtime_opts runtime = { .count = 1, .stepped = true, .clock_ns = read_clock };
	struct weft_error error;

	REQUIRE(weft_runtime_start(&runtime, &error) == 0, "%s", error.text);
}

void fuzz_one(struct input *input)
{
	char *text = take_text(input);

	uuids_restart(0);
	start();
	for (char *rest = text; rest;)
		run_line(strsep(&rest, "\n"));
	free(text);

	cJSON *saved = save_and_stop();

	start();
	for (const cJSON *section = saved->child; section; section = section->next)
		load_section(section);

	cJSON *again = save_and_stop();

	REQUIRE(cJSON_Compare(saved, again, true), "%s came back as %s", cJSON_PrintUnformatted(saved),
		cJSON_PrintUnformatted(again));
	cJSON_Delete(saved);
	cJSON_Delete(again);
}
