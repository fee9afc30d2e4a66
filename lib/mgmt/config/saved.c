#include "mgmt/config/saved.h"

#include <errno.h>
#include <strings.h>

#include "mgmt/model/save.h"
#include "util/common.h"
#include "util/nearest.h"

enum {
	SLIP_EDITS_MAX = 2
};

struct document {
	const cJSON *subsystems;
	struct weft_rpc_strings note;
};

struct section {
	const char *subsystem;
	const cJSON *config;
};

struct written_call {
	const char *method;
	const cJSON *params;
};

/* What people and editors write where JSON has no comments. */
#define NOTE(key)                                                                                            \
	{                                                                                                    \
		key, .type = WEFT_RPC_STRINGS, .offset = offsetof(struct document, note),                    \
		     .size = sizeof(struct weft_rpc_strings), .ignored = true                                \
	}

static const struct weft_rpc_field document_fields[] = {
	{ WEFT_RPC_FIELD(struct document, subsystems, WEFT_RPC_ANY), .required = true },
	NOTE("comment"),
	NOTE("_comment"),
	NOTE("description"),
	NOTE("$schema"),
};

static const struct weft_rpc_field section_fields[] = {
	{ WEFT_RPC_FIELD(struct section, subsystem, WEFT_RPC_STRING), .max = UINT8_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct section, config, WEFT_RPC_ANY) },
};

static const struct weft_rpc_field call_fields[] = {
	{ WEFT_RPC_FIELD(struct written_call, method, WEFT_RPC_STRING), .max = UINT8_MAX, .required = true },
	{ WEFT_RPC_FIELD(struct written_call, params, WEFT_RPC_ANY) },
};

static const struct weft_rpc_shape document_shape = { WEFT_RPC_SHAPE(struct document, document_fields) };
static const struct weft_rpc_shape section_shape = { WEFT_RPC_SHAPE(struct section, section_fields) };
static const struct weft_rpc_shape call_shape = { WEFT_RPC_SHAPE(struct written_call, call_fields) };

static int decode(const struct weft_rpc_shape *shape, const cJSON *json, void *out, struct weft_error *error)
{
	struct weft_rpc_remarks remarks = { 0 };

	return weft_rpc_decode(shape, json, out, &remarks, error);
}

static bool is_other_section(const char *name)
{
	const char *const *other = weft_other_sections;

	while (*other && strcasecmp(name, *other) != 0)
		other++;
	return *other;
}

/* Whether it begins as the methods of one of weft's sections do. */
static bool has_own_prefix(const char *method)
{
	const char *const *own = weft_sections;

	while (*own && strncasecmp(method, *own, strlen(*own)) != 0)
		own++;
	return *own;
}

/* NULL unless it is so near that it cannot be another of SPDK's methods, whose names are much alike. */
static const char *method_meant_by(const char *name)
{
	struct weft_nearest nearest = weft_nearest_to(name);
	const char *meant = NULL;

	nearest.edits = WEFT_MIN(nearest.edits, SLIP_EDITS_MAX + 1);
	for (const struct weft_rpc_method *const *method = weft_methods; *method; method++) {
		if (weft_nearest_offer(&nearest, (*method)->name, strlen((*method)->name)))
			meant = (*method)->name;
		for (const char *const *alias = (*method)->aliases; alias && *alias; alias++) {
			if (weft_nearest_offer(&nearest, *alias, strlen(*alias)))
				meant = *alias;
		}
	}
	return meant;
}

static void skip(struct weft_config *config, const char *section, const struct weft_place *place,
		 const char *method)
{
	weft_config_remark(config, &(struct weft_place){ .line = place->line },
			   "skipped %s, as weft has no section \"%s\"", method, section);
}

static void meet_unknown_method(struct weft_config *config, const char *section,
				const struct weft_place *place, const char *name, struct weft_error *cause)
{
	if (name[0] && weft_rpc_is_named(name, "", weft_methods_skipped_in_files)) {
		weft_config_remark(config, &(struct weft_place){ .line = place->line },
				   "skipped %s, as weft has no such tuning", name);
		return;
	}

	const char *meant = method_meant_by(name);

	if (meant) {
		weft_fail(cause, -ENOENT, "weft has no method \"%s\": did you mean %s?", name, meant);
	} else if (is_other_section(section) && !has_own_prefix(name)) {
		skip(config, section, place, name);
		return;
	}
	weft_config_fail_call(config, place, NULL, cause->text);
}

/* SPDK's engines encrypt a disk differently, and only a driver or a call that loads one says which it used.
 */
static bool leaves_layout_open(struct weft_config *config, const struct written_call *call)
{
	config->has_other_engine |= strcmp(call->method, "dpdk_cryptodev_scan_accel_module") == 0 ||
				    strcmp(call->method, "mlx5_scan_accel_module") == 0;
	if (strcmp(call->method, weft_method_bdev_crypto_create.name) == 0)
		return (config->has_other_engine || weft_member_text(call->params, "crypto_pmd")) &&
		       !weft_member_text(call->params, "key_name");
	return config->has_other_engine &&
	       strcmp(call->method, weft_method_accel_crypto_key_create.name) == 0 &&
	       !weft_member_text(call->params, "tweak_layout");
}

static void add_call(struct weft_config *config, const char *section, struct weft_place place,
		     const cJSON *json)
{
	struct written_call written;
	struct weft_error cause;

	if (cJSON_IsObject(json))
		place.line = weft_json_object_line(json);
	if (decode(&call_shape, json, &written, &cause) < 0) {
		weft_config_fail_call(config, &place, NULL, cause.text);
		return;
	}

	const struct weft_rpc_method *method =
		(config->client ? weft_dispatch_service.find : weft_dispatch_find)(written.method, &cause);

	if (leaves_layout_open(config, &written))
		weft_config_fail_call(
			config, &place, method,
			"this file has SPDK use another engine than its software, so it must say how the "
			"disks were encrypted: make each key with an accel_crypto_key_create that has a "
			"tweak_layout, \"dpdk\" or \"software\"");
	else if (method)
		weft_config_add(config, &place, method, written.params);
	else if (cause.code == -ENOENT)
		meet_unknown_method(config, section, &place, written.method, &cause);
	else if (is_other_section(section) && !weft_dispatch_find(written.method, &cause)->handle)
		skip(config, section, &place,
		     written.method); /* it is not allowed, but does nothing anyway */
	else
		weft_config_fail_call(config, &place, NULL, cause.text);
}

static void add_section(struct weft_config *config, const cJSON *json, int line)
{
	struct weft_error cause;
	struct section section;
	size_t number = 0;
	int rc = decode(&section_shape, json, &section, &cause);

	if (rc == 0 && section.config && !cJSON_IsArray(section.config))
		rc = weft_fail(&cause, -EINVAL, "config must be an array");
	if (rc < 0) {
		weft_config_problem(config, &(struct weft_place){ line, "in a section" }, "%s", cause.text);
		return;
	}
	for (const cJSON *each = section.config ? section.config->child : NULL; each; each = each->next) {
		const struct weft_place place =
			weft_place(line, "%.30s entry %zu", section.subsystem, ++number);

		if (!cJSON_IsArray(each))
			add_call(config, section.subsystem, place, each);
		for (const cJSON *batched = cJSON_IsArray(each) ? each->child : NULL; batched;
		     batched = batched->next)
			add_call(config, section.subsystem, place, batched);
	}
}

void weft_config_add_section(struct weft_config *config, const cJSON *json)
{
	add_section(config, json, cJSON_IsObject(json) ? weft_json_object_line(json) : 1);
}

void weft_config_add_saved(struct weft_config *config, const cJSON *json)
{
	struct document document;
	struct weft_error cause;
	/* A state has members of its own beside the sections. */
	bool is_state = cJSON_GetObjectItemCaseSensitive(json, WEFT_STATE_VERSION_KEY);
	int rc = (is_state ? weft_rpc_decode_stored : weft_rpc_decode)(
		&document_shape, json, &document, &(struct weft_rpc_remarks){ 0 }, &cause);

	if (rc == 0 && !cJSON_IsArray(document.subsystems))
		rc = weft_fail(&cause, -EINVAL, "subsystems must be an array");
	if (rc < 0) {
		weft_config_problem(config, NULL, "is not a configuration as save_config writes it: %s",
				    cause.text);
		return;
	}
	for (const cJSON *section = document.subsystems->child; section; section = section->next)
		add_section(config, section, weft_json_object_line(cJSON_IsObject(section) ? section : json));
}
