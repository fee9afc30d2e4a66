#include "mgmt/config/calls.h"

#include <errno.h>
#include <stdarg.h>

#include "bdev/raid/array.h"
#include "mgmt/model/key.h"
#include "mgmt/model/save.h"
#include "mgmt/model/trust.h"
#include "rpc/write.h"
#include "util/common.h"
#include "util/escape.h"
#include "util/log.h"

struct weft_config *weft_config_create(const char *path, enum weft_config_mode mode, struct weft_error *error)
{
	struct weft_config *config = calloc(1, sizeof(*config));

	if (config)
		config->trees = cJSON_CreateArray();
	if (!config || !config->trees) {
		free(config);
		weft_fail(error, -ENOMEM, "there is no memory for a configuration");
		return NULL;
	}
	config->path = path;
	config->mode = mode;
	config->execute = weft_dispatch_execute;
	weft_list_init(&config->calls);
	return config;
}

void weft_config_free(struct weft_config *config)
{
	if (!config)
		return;
	weft_list_for_each_safe(call, &config->calls, struct weft_config_call, link)
		free(call);
	for (size_t i = 0; i < WEFT_CONFIG_LISTED_MAX; i++)
		free(config->listed[i].text);
	cJSON_Delete(config->trees);
	free(config->cpumask);
	free(config);
}

const char *weft_config_cpumask(const struct weft_config *config)
{
	return config->cpumask;
}

void weft_config_refuse_cpumask(struct weft_config *config, const char *cause, struct weft_error *error)
{
	weft_config_problem(config, &config->flags_place, "ReactorMask: %s", cause);
	*error = config->first_problem;
}

struct weft_place weft_place(int line, const char *format, ...)
{
	struct weft_place place = { .line = line };
	va_list args;

	va_start(args, format);
	vsnprintf(place.what, sizeof(place.what), format, args);
	va_end(args);
	return place;
}

static struct weft_error locate(const struct weft_config *config, const struct weft_place *place,
				const char *text)
{
	struct weft_error located;

	if (!config->path)
		weft_fail(&located, -EINVAL, "%s", text);
	else if (!place)
		weft_fail(&located, -EINVAL, "%s %s", config->path, text);
	else
		weft_fail(&located, -EINVAL, "%s:%d: %s%s%s", config->path, place->line, place->what,
			  place->what[0] ? ": " : "", text);
	return located;
}

void weft_config_problem(struct weft_config *config, const struct weft_place *place, const char *format, ...)
{
	struct weft_error problem;
	va_list args;
	size_t number = config->problem_count++;

	va_start(args, format);
	vsnprintf(problem.text, sizeof(problem.text), format, args);
	va_end(args);
	problem = locate(config, place, problem.text);
	if (number == 0)
		config->first_problem = problem;
	if (config->mode == WEFT_CONFIG_LIST && number < WEFT_CONFIG_LISTED_MAX)
		config->listed[number] =
			(struct weft_config_problem){ place ? place->line : 0, number, strdup(problem.text) };
}

void weft_config_fail_call(struct weft_config *config, const struct weft_place *place,
			   const struct weft_rpc_method *method, const char *cause)
{
	struct weft_error failure;

	weft_fail(&failure, -EINVAL, "%s%s%s", method ? method->name : "", method ? ": " : "", cause);
	if (config->mode == WEFT_CONFIG_SKIP)
		weft_log(WEFT_LOG_WARNING, "%s; carrying on without it",
			 locate(config, place, failure.text).text);
	else
		weft_config_problem(config, place, "%s", failure.text);
}

void weft_config_remark(const struct weft_config *config, const struct weft_place *place, const char *format,
			...)
{
	struct weft_error remark;
	va_list args;

	va_start(args, format);
	vsnprintf(remark.text, sizeof(remark.text), format, args);
	va_end(args);
	remark = locate(config, place, remark.text);
	if (!config->client)
		weft_log(WEFT_LOG_WARNING, "%s", remark.text);
	else if (config->client->warning_count++ < WEFT_CONFIG_LISTED_MAX)
		weft_json_put_string(&config->client->warnings, NULL, remark.text);
}

static int compare_problems(const void *left, const void *right)
{
	const struct weft_config_problem *a = left, *b = right;

	return a->line != b->line ? a->line - b->line : (int)a->number - (int)b->number;
}

size_t weft_config_list_problems(struct weft_config *config, FILE *out)
{
	size_t count = WEFT_MIN(config->problem_count, WEFT_CONFIG_LISTED_MAX);
	char escaped[WEFT_ESCAPED_SIZE(sizeof(config->first_problem.text))];

	qsort(config->listed, count, sizeof(config->listed[0]), compare_problems);
	for (size_t i = 0; i < count; i++) {
		weft_escape(escaped, config->listed[i].text ?: "there is no memory to describe this problem");
		fprintf(out, "%s\n", escaped);
	}
	if (count < config->problem_count)
		fprintf(out, "and %zu more\n", config->problem_count - count);
	return config->problem_count;
}

const cJSON *weft_config_keep(struct weft_config *config, cJSON *tree)
{
	config->lacks_memory |= !tree;
	if (tree)
		cJSON_AddItemToArray(config->trees, tree);
	else
		weft_config_problem(config, NULL, "does not fit in memory");
	return tree;
}

void weft_config_add(struct weft_config *config, const struct weft_place *place,
		     const struct weft_rpc_method *method, const cJSON *params)
{
	if (config->call_count == WEFT_CONFIG_CALLS_MAX) {
		weft_config_problem(config, place, "a configuration can make at most %d calls",
				    WEFT_CONFIG_CALLS_MAX);
		return;
	}

	struct weft_config_call *call = malloc(sizeof(*call));

	if (!call) {
		weft_config_keep(config, NULL);
		return;
	}
	*call = (struct weft_config_call){ .place = *place, .method = method, .params = params };
	weft_list_append(&config->calls, &call->link);
	config->call_count++;
}

struct weft_buffer *weft_config_begin(struct weft_config *config)
{
	weft_json_begin_object(&config->draft, NULL);
	return &config->draft;
}

void weft_config_end(struct weft_config *config, const struct weft_place *place,
		     const struct weft_rpc_method *method)
{
	struct weft_buffer *draft = &config->draft;

	weft_json_end_object(draft);

	const cJSON *params =
		weft_config_keep(config, draft->failed ? NULL : weft_json_parse(draft->data, draft->size));

	weft_buffer_clear(draft);
	if (params)
		weft_config_add(config, place, method, params);
}

void weft_config_drop(struct weft_config *config, struct weft_config_call *call)
{
	weft_list_remove(&call->link);
	free(call);
	config->call_count--;
}

void weft_config_drop_section(struct weft_config *config, const char *section)
{
	weft_list_for_each_safe(call, &config->calls, struct weft_config_call, link) {
		if (strcmp(weft_save_section_of(call->method), section) == 0)
			weft_config_drop(config, call);
	}
}

/*
 * A file is applied again and again, and its steps may wait or be undone, none of which suits what a store
 * keeps. A client makes each call only once.
 */
static bool would_repeat_volume_call(const struct weft_config *config, const struct weft_rpc_method *method)
{
	return !config->client && (method->effect->object.kind == &weft_kind_volumes ||
				   method == &weft_method_bdev_lvol_start_shallow_copy);
}

bool weft_config_check_call(struct weft_config *config, const struct weft_config_call *call)
{
	struct weft_rpc_call trial = { .method = call->method,
				       .json_params = call->params,
				       .restores = config->restores };
	bool good = weft_rpc_call_decode(&trial);

	weft_rpc_call_release(&trial);
	if (call->method == &weft_method_framework_start_init ||
	    call->method == &weft_method_framework_wait_init ||
	    call->method == &weft_method_framework_apply || call->method == &weft_method_framework_reload ||
	    call->method == &weft_method_spdk_kill_instance) {
		weft_fail(&trial.error, -EINVAL,
			  "a file cannot call this, as loading it is part of starting up");
		good = false;
	} else if (!config->client && (call->method == &weft_method_nvmf_subsystem_move_ns ||
				       call->method == &weft_method_nvmf_forget_move)) {
		weft_fail(&trial.error, -EINVAL,
			  "a file cannot call this, as it would do so at each start: make the call once with "
			  "weft-rpc");
		good = false;
	} else if (would_repeat_volume_call(config, call->method)) {
		weft_fail(&trial.error, -EINVAL,
			  "a file cannot call this, as stores and volumes are kept on their disks: make the "
			  "call once with weft-rpc, and let the file name the volumes");
		good = false;
	} else if (!config->client && call->method->effect->object.kind == &weft_kind_arrays) {
		weft_fail(&trial.error, -EINVAL,
			  "a file cannot call this, as it would run again at each start: make the call once "
			  "with "
			  "weft-rpc, and let the file's bdev_raid_create name the bases");
		good = false;
	}
	if (!good)
		weft_config_fail_call(config, &call->place, call->method, trial.error.text);
	return good;
}

int weft_config_insist(struct weft_config *config, struct weft_error *error)
{
	if (config->mode == WEFT_CONFIG_LIST)
		config->mode = WEFT_CONFIG_STOP;
	*error = config->first_problem;
	return error->code;
}

static void spare(const struct weft_object_key *key, enum weft_relation relation, void *arg)
{
	if (relation == WEFT_CLAIMS && key->kind == &weft_kind_bdev &&
	    !weft_bdev_find(weft_object_key_name(key->text)))
		weft_trust_pass_over(weft_object_key_name(key->text));
}

/* A client makes this call of 2018 as it stands, and it declares no links. */
static void spare_older_namespaces(const cJSON *namespaces)
{
	for (const cJSON *each = cJSON_IsArray(namespaces) ? namespaces->child : NULL; each;
	     each = each->next) {
		const char *name =
			cJSON_IsString(each) ? each->valuestring : weft_member_text(each, "bdev_name");

		if (name && !weft_bdev_find(name))
			weft_trust_pass_over(name);
	}
}

/* That is to be given its bases when they come. */
static bool is_about_existing_array(const struct weft_config_call *call)
{
	return call->method == &weft_method_bdev_raid_create &&
	       weft_array_find(weft_member_text(call->params, "name") ?: "");
}

void weft_config_spare_claimed_bdevs(const struct weft_config *config)
{
	weft_list_for_each(each, &config->calls, struct weft_config_call, link) {
		struct weft_rpc_call call = { .method = each->method, .json_params = each->params };

		if (each->method->effect->links && each->method != &weft_method_bdev_examine &&
		    !is_about_existing_array(each) && weft_rpc_call_decode(&call))
			weft_visit_links(&call, false, spare, NULL);
		if (each->method == &weft_method_construct_nvmf_subsystem)
			spare_older_namespaces(cJSON_GetObjectItemCaseSensitive(each->params, "namespaces"));
		weft_rpc_call_release(&call);
	}
}

int weft_config_run(struct weft_config *config, enum weft_phase phase, struct weft_error *error)
{
	weft_list_for_each(each, &config->calls, struct weft_config_call, link) {
		struct weft_rpc_call call = { .method = each->method, .json_params = each->params };
		bool is_early = each->method->phases & WEFT_PHASE_STARTUP;

		if (is_early != (phase == WEFT_PHASE_STARTUP))
			continue;

		char origin[320];

		if (config->path) {
			snprintf(origin, sizeof(origin), "%.300s:%d", config->path, each->place.line);
			call.origin = origin;
		}
		config->execute(&call);
		weft_rpc_call_release(&call);
		if (weft_dispatch_is_stopping())
			return weft_fail(error, -ECANCELED, "the target was stopped while it loaded %s",
					 config->path ?: "the parts");
		if (call.code)
			weft_config_fail_call(config, &each->place, each->method, call.error.text);
		if (config->problem_count && config->mode != WEFT_CONFIG_LIST) {
			*error = config->first_problem;
			return error->code;
		}
	}
	return 0;
}
