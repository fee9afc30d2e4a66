#include "mgmt/compat/read.h"

#include <ctype.h>

#include "mgmt/compat/ini.h"
#include "mgmt/compat/nvmet.h"
#include "mgmt/compat/older.h"
#include "mgmt/config/order.h"
#include "mgmt/config/saved.h"
#include "mgmt/config/text.h"
#include "reactor/reactor.h"
#include "util/common.h"

/* Its first word is a section's name in brackets. */
static bool is_ini(const char *text)
{
	for (text += strspn(text, " \t\r\n"); *text == '#' || *text == ';'; text += strspn(text, " \t\r\n"))
		text += strcspn(text, "\r\n");
	return *text == '[' && isalpha((unsigned char)text[1 + strspn(text + 1, " \t")]);
}

static void add_ini(struct weft_config *config, char *text)
{
	struct weft_implied_transports transports = { 0 };

	if (config->client) {
		weft_admin_lock();
		weft_note_present_transports(&transports);
		weft_admin_unlock();
	}
	weft_config_add_ini(config, text);
	weft_config_modernise(config, &transports);
}

/* A client makes the calls of 2018 as they stand, since those are what --rpcs-allowed would name. */
static int check_copy(const struct weft_config *config, struct weft_error *error)
{
	struct weft_config *copy = weft_config_create(config->path, config->mode, error);
	struct weft_config_client client = { 0 };

	if (!copy)
		return error->code;
	copy->client = &client;
	weft_list_for_each(call, &config->calls, struct weft_config_call, link)
		weft_config_add(copy, &call->place, call->method, call->params);
	weft_config_modernise(copy, &(struct weft_implied_transports){ 0 });
	*error = copy->first_problem;
	weft_config_free(copy);
	weft_buffer_clear(&client.warnings);
	return error->code;
}

static int add_json(struct weft_config *config, struct weft_buffer *text, struct weft_error *error)
{
	static const struct weft_json_limits limits = { .bytes = WEFT_CONFIG_BYTES_MAX,
							.values = WEFT_CONFIG_VALUES_MAX };
	cJSON *document = weft_text_parse_json(config->path, text, &limits, error);

	if (!document)
		return error->code;
	config->document = weft_config_keep(config, document);
	if (config->client && config->client->sent_section)
		weft_config_add_section(config, document);
	else if (weft_config_is_nvmet(document))
		weft_config_add_nvmet(config, document);
	else
		weft_config_add_saved(config, document);
	if (config->client)
		return config->problem_count ? 0 : check_copy(config, error);
	weft_config_modernise(config, &(struct weft_implied_transports){ 0 });
	return 0;
}

int weft_config_parse(struct weft_config *config, struct weft_buffer *bytes, struct weft_error *error)
{
	if (weft_text_decode(config->path, bytes, error))
		return error->code;
	weft_uuid_derive(&config->digest, bytes->data);
	if (is_ini(bytes->data) && !(config->client && config->client->sent_section))
		add_ini(config, bytes->data);
	else if (add_json(config, bytes, error))
		return error->code;
	weft_config_put_bases_first(config);
	if (!config->problem_count || config->mode == WEFT_CONFIG_LIST)
		return 0;
	*error = config->first_problem;
	return error->code;
}

static struct weft_config *fill_from_file(struct weft_config *config, struct weft_error *error)
{
	struct weft_buffer bytes = { 0 };

	if (config && (weft_text_read(config->path, WEFT_CONFIG_BYTES_MAX, &bytes, error) ||
		       weft_config_parse(config, &bytes, error))) {
		weft_config_free(config);
		config = NULL;
	}
	weft_buffer_clear(&bytes);
	return config;
}

struct weft_config *weft_config_read(const char *path, enum weft_config_mode mode, struct weft_error *error)
{
	return fill_from_file(weft_config_create(path, mode, error), error);
}

struct weft_config *weft_config_read_state(const char *path, struct weft_error *error)
{
	struct weft_config *config = weft_config_create(path, WEFT_CONFIG_LIST, error);

	if (config)
		config->restores = true;
	return fill_from_file(config, error);
}

void weft_config_digest_file(const char *path, struct weft_uuid *digest)
{
	struct weft_buffer bytes = { 0 };
	struct weft_error ignored;

	if (weft_text_read(path, WEFT_CONFIG_BYTES_MAX, &bytes, &ignored) == 0 &&
	    weft_text_decode(path, &bytes, &ignored) == 0)
		weft_uuid_derive(digest, bytes.data);
	weft_buffer_clear(&bytes);
}
