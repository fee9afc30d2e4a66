#include "mgmt/load.h"

#include <errno.h>

#include "mgmt/generated/methods.h"
#include "mgmt/json_file.h"
#include "mgmt/save.h"
#include "util/common.h"
#include "util/log.h"
#include "weft/list.h"

struct document {
	const cJSON *subsystems;
};

struct section {
	const char *subsystem;
	const cJSON *config;
};

struct written_call {
	const char *method;
	const cJSON *params;
};

static const struct weft_rpc_field document_fields[] = {
	{ WEFT_RPC_FIELD(struct document, subsystems, WEFT_RPC_ANY), .required = true },
};

static const struct weft_rpc_field section_fields[] = {
	{ WEFT_RPC_FIELD(struct section, subsystem, WEFT_RPC_STRING), .max = UINT8_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct section, config, WEFT_RPC_ANY) },
};

static const struct weft_rpc_field call_fields[] = {
	{ WEFT_RPC_FIELD(struct written_call, method, WEFT_RPC_STRING), .max = UINT8_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct written_call, params, WEFT_RPC_ANY) },
};

static const struct weft_rpc_shape document_shape = { WEFT_RPC_SHAPE(struct document, document_fields),
						      .lenient = true };
static const struct weft_rpc_shape section_shape = { WEFT_RPC_SHAPE(struct section, section_fields) };
static const struct weft_rpc_shape call_shape = { WEFT_RPC_SHAPE(struct written_call, call_fields) };

struct place {
	const char *section;
	size_t number; /* within the section, from 1 */
	int line;
};

struct entry {
	struct weft_list link;
	struct place place;
	const struct weft_rpc_method *method;
	const cJSON *params;
};

struct weft_config {
	const char *path;
	bool ignore_errors;
	cJSON *json;
	struct weft_list entries;
};

static int decode(const struct weft_rpc_shape *shape, const cJSON *json, void *out, struct weft_error *error)
{
	struct weft_rpc_remarks remarks = { 0 };

	return weft_rpc_decode(shape, json, out, &remarks, error);
}

/* Returns 0 if the load is to carry on. `method` may be NULL. */
static int fail_entry(const struct weft_config *config, const struct place *place,
		      const struct weft_rpc_method *method, const char *cause, struct weft_error *error)
{
	weft_fail(error, -EINVAL, "%s:%d: %s entry %zu: %s%s%s", config->path, place->line, place->section,
		  place->number, method ? method->name : "", method ? ": " : "", cause);
	if (!config->ignore_errors)
		return -EINVAL;
	weft_log(WEFT_LOG_WARNING, "%s; carrying on without it", error->text);
	return 0;
}

/* Decodes the entry's parameters to no end but to learn, before anything has run, whether they are good. */
static int check_entry(const struct entry *entry, struct weft_error *cause)
{
	struct weft_rpc_call call = { .method = entry->method, .json_params = entry->params };

	if (entry->method == &weft_method_framework_start_init ||
	    entry->method == &weft_method_framework_wait_init)
		return weft_fail(cause, -EINVAL,
				 "a file cannot call this, as loading it is part of starting up");

	bool good = weft_rpc_call_decode(&call);

	weft_rpc_call_release(&call);
	return good ? 0 : weft_fail(cause, -EINVAL, "%s", call.error.text);
}

static int add_entry(struct weft_config *config, const struct place *place, const cJSON *json,
		     struct weft_error *error)
{
	struct entry entry = { .place = *place };
	struct written_call written;
	struct weft_error cause;

	if (cJSON_IsObject(json))
		entry.place.line = weft_json_object_line(json);
	if (decode(&call_shape, json, &written, &cause) < 0)
		return fail_entry(config, &entry.place, NULL, cause.text, error);
	entry.params = written.params;
	entry.method = weft_dispatch_find(written.method, &cause);
	if (!entry.method && !weft_save_has_section(place->section)) {
		weft_log(WEFT_LOG_WARNING, "%s:%d: skipped %s, as weft has no section \"%s\"", config->path,
			 entry.place.line, written.method, place->section);
		return 0;
	}
	if (!entry.method || check_entry(&entry, &cause) < 0)
		return fail_entry(config, &entry.place, entry.method, cause.text, error);

	struct entry *kept = malloc(sizeof(*kept));

	if (!kept)
		return weft_fail(error, -ENOMEM, "there is no memory for the entries of %s", config->path);
	*kept = entry;
	weft_list_append(&config->entries, &kept->link);
	return 0;
}

static int add_entry_or_batch(struct weft_config *config, const struct place *place, const cJSON *json,
			      struct weft_error *error)
{
	int rc = 0;

	if (!cJSON_IsArray(json))
		return add_entry(config, place, json, error);
	for (const cJSON *member = json->child; member && rc == 0; member = member->next)
		rc = add_entry(config, place, member, error);
	return rc;
}

static int add_section(struct weft_config *config, const cJSON *json, struct weft_error *error)
{
	struct place place = { .line = weft_json_object_line(cJSON_IsObject(json) ? json : config->json) };
	struct weft_error cause;
	struct section section;
	int rc = decode(&section_shape, json, &section, &cause);

	if (rc == 0 && section.config && !cJSON_IsArray(section.config))
		rc = weft_fail(&cause, -EINVAL, "config must be an array");
	if (rc < 0)
		return weft_fail(error, rc, "%s:%d: in a section: %s", config->path, place.line, cause.text);
	place.section = section.subsystem;
	for (const cJSON *each = section.config ? section.config->child : NULL; each && rc == 0;
	     each = each->next) {
		place.number++;
		rc = add_entry_or_batch(config, &place, each, error);
	}
	return rc;
}

static int add_sections(struct weft_config *config, struct weft_error *error)
{
	struct document document;
	struct weft_error cause;
	int rc = decode(&document_shape, config->json, &document, &cause);

	if (rc == 0 && !cJSON_IsArray(document.subsystems))
		rc = weft_fail(&cause, -EINVAL, "subsystems must be an array");
	if (rc < 0)
		return weft_fail(error, rc, "%s is not a configuration as save_config writes it: %s",
				 config->path, cause.text);
	for (const cJSON *section = document.subsystems->child; section && rc == 0; section = section->next)
		rc = add_section(config, section, error);
	return rc;
}

struct weft_config *weft_config_read(const char *path, bool ignore_errors, struct weft_error *error)
{
	static const struct weft_json_limits limits = { .bytes = WEFT_CONFIG_BYTES_MAX,
							.values = WEFT_CONFIG_VALUES_MAX };
	struct weft_config *config = malloc(sizeof(*config));

	if (!config) {
		weft_fail(error, -ENOMEM, "there is no memory to read %s", path);
		return NULL;
	}
	*config = (struct weft_config){ .path = path,
					.ignore_errors = ignore_errors,
					.json = weft_json_file_read(path, &limits, error),
					.entries = WEFT_LIST_INIT(config->entries) };
	if (!config->json || add_sections(config, error) < 0) {
		weft_config_free(config);
		return NULL;
	}
	return config;
}

void weft_config_drop_methods(struct weft_config *config, const char *prefix)
{
	weft_list_for_each_safe(entry, &config->entries, struct entry, link) {
		if (strncmp(entry->method->name, prefix, strlen(prefix)) == 0) {
			weft_list_remove(&entry->link);
			free(entry);
		}
	}
}

static int run_entry(const struct weft_config *config, const struct entry *entry, struct weft_error *error)
{
	struct weft_rpc_call call = { .method = entry->method, .json_params = entry->params };

	weft_dispatch_execute(&call);
	weft_rpc_call_release(&call);
	if (weft_dispatch_is_stopping())
		return weft_fail(error, -ECANCELED, "the target was stopped while it loaded %s",
				 config->path);
	return call.code ? fail_entry(config, &entry->place, entry->method, call.error.text, error) : 0;
}

int weft_config_run(const struct weft_config *config, enum weft_phase phase, struct weft_error *error)
{
	weft_list_for_each(entry, &config->entries, struct entry, link) {
		bool is_early = entry->method->phases & WEFT_PHASE_STARTUP;

		if (is_early == (phase == WEFT_PHASE_STARTUP) && run_entry(config, entry, error) < 0)
			return error->code;
	}
	return 0;
}

void weft_config_free(struct weft_config *config)
{
	if (!config)
		return;
	weft_list_for_each_safe(entry, &config->entries, struct entry, link)
		free(entry);
	cJSON_Delete(config->json);
	free(config);
}
