#include "rpc/client.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "rpc/buffer.h"
#include "rpc/call.h"
#include "rpc/parse.h"
#include "rpc/scan.h"
#include "util/common.h"
#include "util/descriptors.h"

enum {
	READ_BYTES = 64 << 10
};

static int read_reply(int fd, struct weft_buffer *reply, struct weft_error *error)
{
	struct weft_json_scanner scanner = { .limits = { WEFT_BUFFER_MAX, SIZE_MAX } };
	int rc = -EAGAIN;

	while (rc == -EAGAIN) {
		char *room = weft_buffer_reserve(reply, READ_BYTES);
		ssize_t size = room ? read(fd, room, READ_BYTES) : 0;

		if (size <= 0)
			return weft_fail(error, -ECONNRESET, "the target did not answer");
		reply->size += (size_t)size;
		rc = weft_json_scan(&scanner, reply->data, reply->size, error);
	}
	reply->size = scanner.offset;
	return rc;
}

static int judge(const struct weft_buffer *text, struct weft_error *error)
{
	cJSON *reply = weft_json_parse(text->data, text->size);
	const cJSON *refusal = cJSON_GetObjectItemCaseSensitive(reply, "error");
	const char *code = weft_member_text(refusal, "code");
	bool is_unknown = code && strtol(code, NULL, 10) == WEFT_RPC_METHOD_NOT_FOUND;
	int rc = cJSON_GetObjectItemCaseSensitive(reply, "result")
			 ? 0
			 : weft_fail(error, is_unknown ? -ENOSYS : -EINVAL, "%s",
				     weft_member_text(refusal, "data") ?: weft_member_text(refusal, "message") ?: "the answer is not JSON-RPC");

	cJSON_Delete(reply);
	return rc;
}

int weft_rpc_connect(const char *socket_path, struct weft_error *error)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	if (snprintf(address.sun_path, sizeof(address.sun_path), "%s", socket_path) >=
	    (int)sizeof(address.sun_path))
		return weft_fail(error, -ENAMETOOLONG, "%s is too long for the path of a socket",
				 socket_path);

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (fd >= 0 && connect(fd, (struct sockaddr *)&address, sizeof(address)) == 0)
		return fd;
	weft_fail(error, -errno, "cannot reach a target at %s: %s", socket_path, strerror(errno));
	if (fd >= 0)
		close(fd);
	return error->code;
}

int weft_rpc_send_call(int fd, const char *method, int descriptor, struct weft_error *error)
{
	char text[256];
	int size =
		snprintf(text, sizeof(text), "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"%.128s\"}", method);

	if (weft_send_descriptors(fd, text, size, &descriptor, descriptor >= 0, 0) < 0)
		return weft_fail(error, -errno, "cannot send the target a call: %s", strerror(errno));
	return 0;
}

int weft_rpc_read_verdict(int fd, struct weft_error *error)
{
	struct weft_buffer reply = { 0 };
	int rc = read_reply(fd, &reply, error) ?: judge(&reply, error);

	weft_buffer_clear(&reply);
	return rc;
}

int weft_rpc_ask(const char *socket_path, const char *method, struct weft_error *error)
{
	int fd = weft_rpc_connect(socket_path, error);

	if (fd < 0)
		return fd;

	int rc = weft_rpc_send_call(fd, method, -1, error) ?: weft_rpc_read_verdict(fd, error);

	close(fd);
	return rc;
}
