#include "rpc/client.h"

#include <errno.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "rpc/buffer.h"
#include "rpc/parse.h"
#include "rpc/scan.h"
#include "util/common.h"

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
	int rc = cJSON_GetObjectItemCaseSensitive(reply, "result")
			 ? 0
			 : weft_fail(error, -EINVAL, "%s",
				     weft_member_text(refusal, "data") ?: weft_member_text(refusal, "message") ?: "the answer is not JSON-RPC");

	cJSON_Delete(reply);
	return rc;
}

int weft_rpc_ask(const char *socket_path, const char *method, struct weft_error *error)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	struct weft_buffer reply = { 0 };

	if (snprintf(address.sun_path, sizeof(address.sun_path), "%s", socket_path) >=
	    (int)sizeof(address.sun_path))
		return weft_fail(error, -ENAMETOOLONG, "%s is too long for the path of a socket",
				 socket_path);

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), rc;

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) ||
	    dprintf(fd, "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"%s\"}", method) < 0)
		rc = weft_fail(error, -errno, "cannot reach a target at %s: %s", socket_path,
			       strerror(errno));
	else
		rc = read_reply(fd, &reply, error) ?: judge(&reply, error);
	if (fd >= 0)
		close(fd);
	weft_buffer_clear(&reply);
	return rc;
}
