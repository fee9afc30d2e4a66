/*
 * Reads a configuration for a client, which then makes the calls itself. The file comes in pieces and its
 * calls go back in pages, as either may be larger than a message. The connection holds them in between.
 */
#include "mgmt/compat/upload.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/evp.h>

#include "mgmt/compat/read.h"
#include "mgmt/config/calls.h"
#include "reactor/reactor.h"
#include "rpc/write.h"
#include "util/common.h"

#define BASE64_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"

enum {
	PAGE_BYTES = 1 << 20 /* a page ends with the call that passes this */
};

struct upload {
	struct weft_buffer bytes;
	struct weft_config *config; /* once the last piece has come: the calls that are still to go back */
	struct weft_config_client client;
	char name[];
};

static void free_upload(void *data)
{
	struct upload *upload = data;

	weft_buffer_clear(&upload->bytes);
	weft_buffer_clear(&upload->client.warnings);
	weft_config_free(upload->config);
	free(upload);
}

static int begin(struct weft_rpc_session *session,
		 const struct weft_params_framework_get_config_calls *params, struct weft_error *error)
{
	struct upload *upload = calloc(1, sizeof(*upload) + strlen(params->name) + 1);

	if (!upload)
		return weft_fail(error, -ENOMEM, "there is no memory for the file");
	memcpy(upload->name, params->name, strlen(params->name) + 1);
	upload->client.sent_section = params->section;
	weft_rpc_session_clear(session);
	*session = (struct weft_rpc_session){ upload, free_upload };
	return 0;
}

static int append(struct upload *upload, const char *base64, uint64_t offset, struct weft_error *error)
{
	size_t digits = strspn(base64, BASE64_DIGITS), padding = strspn(base64 + digits, "=");
	size_t length = digits + padding;

	if (!upload || upload->config || offset != upload->bytes.size)
		return weft_fail(error, -EINVAL,
				 "offset %" PRIu64 " is not where this connection's last piece ended",
				 offset);
	if (base64[length] || length % 4 || padding > 2)
		return weft_fail(error, -EINVAL, "data must be base64, with padding and without spaces");

	size_t size = length / 4 * 3 - padding;

	if (offset + size > WEFT_CONFIG_BYTES_MAX)
		return weft_fail(error, -EFBIG, "%s is longer than %d MiB, which is the most", upload->name,
				 WEFT_CONFIG_BYTES_MAX >> 20);

	char *room = weft_buffer_reserve(&upload->bytes, size + padding);

	if (!room)
		return weft_fail(error, -ENOMEM, "there is no memory for the file");
	EVP_DecodeBlock((uint8_t *)room, (const uint8_t *)base64, (int)length);
	upload->bytes.size += size;
	return 0;
}

static int parse(struct upload *upload, const char *name, struct weft_config_client *client,
		 struct weft_error *problem)
{
	struct weft_config *config = upload->config = weft_config_create(name, WEFT_CONFIG_STOP, problem);

	if (!config)
		return problem->code;
	config->client = client;
	if (weft_config_parse(config, &upload->bytes, problem))
		return problem->code;
	weft_buffer_clear(&upload->bytes);
	/* The other formats name no methods, so their readers have not asked which are allowed. */
	weft_list_for_each(call, &config->calls, struct weft_config_call, link) {
		if (!weft_dispatch_service.find(call->method->name, problem)) {
			weft_config_fail_call(config, &call->place, NULL, problem->text);
			*problem = config->first_problem;
			return problem->code;
		}
	}
	return 0;
}

struct weft_config *weft_upload_take(struct weft_rpc_session *session, char name[WEFT_UPLOAD_NAME_SIZE],
				     struct weft_error *error)
{
	struct upload *upload = session ? session->data : NULL;
	struct weft_config *config = NULL;

	if (!upload || upload->config || upload->client.sent_section) {
		weft_fail(error, -EINVAL,
			  "this connection has sent no whole file: give its bytes to "
			  "framework_get_config_calls first");
		return NULL;
	}
	snprintf(name, WEFT_UPLOAD_NAME_SIZE, "%s", upload->name);
	if (parse(upload, name, NULL, error) == 0) {
		config = upload->config;
		upload->config = NULL;
	}
	weft_rpc_session_clear(session);
	return config;
}

static void put_warnings(struct weft_buffer *out, struct weft_config_client *client)
{
	char rest[sizeof("and 18446744073709551615 more")];

	weft_json_begin_array(out, "warnings");
	weft_buffer_move(out, &client->warnings);
	if (client->warning_count > WEFT_CONFIG_LISTED_MAX) {
		snprintf(rest, sizeof(rest), "and %zu more", client->warning_count - WEFT_CONFIG_LISTED_MAX);
		weft_json_put_string(out, NULL, rest);
	}
	client->warning_count = 0;
	weft_json_end_array(out);
}

/* Returns whether another follows. */
static bool put_page(struct weft_buffer *out, struct weft_config *config)
{
	put_warnings(out, config->client);
	weft_json_begin_array(out, "calls");
	weft_list_for_each_safe(call, &config->calls, struct weft_config_call, link) {
		if (out->size >= PAGE_BYTES)
			break;
		weft_json_begin_object(out, NULL);
		weft_json_put_int(out, "line", call->place.line);
		weft_json_put_string(out, "place", call->place.what);
		weft_json_put_string(out, "method", call->method->name);
		weft_put_json(out, "params", call->params);
		weft_json_end_object(out);
		weft_config_drop(config, call);
	}
	weft_json_end_array(out);
	weft_json_put_bool(out, "more", config->call_count);
	return config->call_count;
}

/* The client will create each bdev before it says what that is for. */
static int parse_for_client(struct upload *upload, struct weft_error *problem)
{
	int rc = parse(upload, upload->name, &upload->client, problem);

	if (rc)
		return rc;
	weft_admin_lock();
	weft_config_spare_claimed_bdevs(upload->config);
	weft_admin_unlock();
	return 0;
}

/* A problem is a result, not an error: errors may be logged, and it may quote a secret from the file. */
static void answer(struct weft_rpc_session *session, struct weft_buffer *out)
{
	struct upload *upload = session->data;
	struct weft_error problem;
	bool has_more = false;

	weft_json_begin_object(out, NULL);
	if (!upload->config && parse_for_client(upload, &problem))
		weft_json_put_string(out, "problem", problem.text);
	else
		has_more = put_page(out, upload->config);
	weft_json_end_object(out);
	if (!has_more)
		weft_rpc_session_clear(session);
}

int weft_handle_framework_get_config_calls(struct weft_rpc_call *call,
					   const struct weft_params_framework_get_config_calls *params)
{
	struct weft_rpc_session *session = call->session;

	if (!session)
		return weft_fail(&call->error, -EINVAL, "only a client of the socket can call this");
	if (params->data) {
		if ((params->offset == 0 && begin(session, params, &call->error)) ||
		    append(session->data, params->data, params->offset, &call->error))
			return call->error.code;
		return 0;
	}
	if (!session->data)
		return weft_fail(&call->error, -EINVAL,
				 "this connection has no file to read: send its bytes as data first");
	/* A large file takes seconds. */
	weft_admin_unlock();
	answer(session, &call->result);
	weft_admin_lock();
	return 0;
}
