#include "mgmt/metrics/server.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdio.h>

#include "mgmt/metrics/scrape.h"
#include "sock/sock.h"
#include "target/subsystem/io_stats.h"
#include "util/log.h"

enum {
	CONNECTIONS_MAX = 16,
	CONNECTION_BYTES = 32 << 10, /* for a request's headers, then for the pieces of its answer */
	IDLE_SECONDS = 10,
};

#define SCRAPE_NS (2 * WEFT_NS_PER_SEC)

static struct {
	const char *text; /* of the address; NULL if there are no metrics */
	struct weft_address address;
	int listener;
	struct MHD_Daemon *server;
	struct MHD_Daemon *retired; /* it only finishes its connections */
	atomic_int connections;
	uint64_t scrapes_end_ns;
} metrics;

/* Takes the response, which may be NULL. MHD_NO closes the connection. */
static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status,
			       struct MHD_Response *response, const char *type)
{
	if (!response)
		return MHD_NO;

	enum MHD_Result result = MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);

	if (result == MHD_YES && status == MHD_HTTP_METHOD_NOT_ALLOWED)
		result = MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
	if (result == MHD_YES)
		result = MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return result;
}

static enum MHD_Result refuse(struct MHD_Connection *connection, unsigned status, const char *text)
{
	return respond(connection, status,
		       MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY),
		       "text/plain; charset=utf-8");
}

static ssize_t read_scrape(void *scrape, uint64_t offset, char *text, size_t size)
{
	ssize_t length = weft_scrape_read(scrape, text, size);

	if (length < 0)
		return MHD_CONTENT_READER_END_WITH_ERROR;
	return length ?: MHD_CONTENT_READER_END_OF_STREAM;
}

static void free_scrape(void *scrape)
{
	weft_scrape_free(scrape);
}

static enum MHD_Result send_metrics(struct MHD_Connection *connection)
{
	struct weft_error error;
	struct weft_scrape *scrape = weft_scrape_begin(&error);

	if (!scrape)
		return refuse(connection, MHD_HTTP_SERVICE_UNAVAILABLE, error.text);

	struct MHD_Response *response = MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, CONNECTION_BYTES,
									  read_scrape, scrape, free_scrape);

	if (!response)
		weft_scrape_free(scrape);
	return respond(connection, MHD_HTTP_OK, response, "text/plain; version=0.0.4; charset=utf-8");
}

/* Answering as soon as the headers are in leaves any body unread, and ends the connection afterwards. */
static enum MHD_Result on_request(void *unused, struct MHD_Connection *connection, const char *path,
				  const char *method, const char *version, const char *body,
				  size_t *body_size, void **state)
{
	if (strcmp(path, "/metrics") != 0)
		return refuse(connection, MHD_HTTP_NOT_FOUND, "the metrics are at /metrics\n");
	if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
		return refuse(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "the metrics can only be read\n");
	return send_metrics(connection);
}

int weft_metrics_parse_address(struct weft_address *address, const char *text, struct weft_error *error)
{
	const char *colon = strrchr(text, ':');
	char ip[sizeof(((struct weft_address_text *)NULL)->traddr)];

	if (colon && (size_t)(colon - text) < sizeof(ip)) {
		snprintf(ip, sizeof(ip), "%.*s", (int)(colon - text), text);
		/* Without brackets, the end of an IPv6 address could pass for a port. */
		if ((ip[0] == '[' || !strchr(ip, ':')) &&
		    weft_address_parse(address, "TCP", NULL, ip, colon + 1, error) == 0)
			return 0;
	}
	return weft_fail(
		error, -EINVAL,
		"--metrics-listen '%.100s' is not a numeric address with a port from 1 to 65535, such as "
		"127.0.0.1:9420, 0.0.0.0:9420 or [::1]:9420",
		text);
}

static void count_connection(void *unused, struct MHD_Connection *connection, void **state,
			     enum MHD_ConnectionNotificationCode event)
{
	metrics.connections += event == MHD_CONNECTION_NOTIFY_STARTED ? 1 : -1;
}

/* The library closes the socket after some failures only. */
static int serve(struct weft_error *error)
{
	/* With poll(), since hosts take the descriptors that select() could watch. */
	metrics.server = MHD_start_daemon(
		MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, NULL,
		MHD_OPTION_LISTEN_SOCKET, metrics.listener, MHD_OPTION_CONNECTION_LIMIT,
		(unsigned)CONNECTIONS_MAX, MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)CONNECTION_BYTES,
		MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS, MHD_OPTION_NOTIFY_CONNECTION,
		count_connection, NULL, MHD_OPTION_END);
	if (!metrics.server)
		return weft_fail(error, -EAGAIN,
				 "--metrics-listen: no thread, memory or descriptor for the server");
	weft_log(WEFT_LOG_NOTICE, "serving metrics at http://%s/metrics", metrics.text);
	return 0;
}

static int listen_anew(struct weft_error *error)
{
	struct weft_error failure;

	metrics.listener = weft_sock_listen(&metrics.address, &(struct weft_sock_opts){ 0 }, &failure);
	return metrics.listener < 0 ? weft_fail(error, metrics.listener, "--metrics-listen: %s", failure.text)
				    : 0;
}

/* Admin context. */
static int start_metering(struct weft_error *error)
{
	return weft_metrics_parse_address(&metrics.address, metrics.text, error)
		       ?: weft_io_stats_start(error);
}

int weft_metrics_start(const char *text, struct weft_error *error)
{
	metrics.text = text;
	weft_admin_lock();

	int rc = start_metering(error);

	weft_admin_unlock();
	return rc ?: listen_anew(error) ?: serve(error);
}

static void stop(struct MHD_Daemon **server)
{
	if (*server)
		MHD_stop_daemon(*server);
	*server = NULL;
}

void weft_metrics_stop(void)
{
	weft_admin_lock();

	struct MHD_Daemon *server = metrics.server, *retired = metrics.retired;

	metrics.server = metrics.retired = NULL;
	weft_admin_unlock();
	stop(&retired);
	stop(&server);
}

/* ---- For a handover ---- */

/* It may be waiting for the lock. */
static int hold(struct weft_error *error)
{
	struct MHD_Daemon *retired = metrics.retired;

	metrics.retired = NULL;
	if (retired) {
		weft_admin_unlock();
		stop(&retired);
		weft_admin_lock();
	}
	return 0;
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	if (metrics.server) {
		weft_note_put_text(out, "address", metrics.text);
		weft_note_put_descriptor(out, "listener", metrics.listener);
	}
	return 0;
}

/* No scrape can cross, so new ones wait in the socket's backlog, and those under way get a moment to end. */
static int check_ready(struct weft_error *error)
{
	bool was_serving = metrics.server;

	if (was_serving) {
		MHD_quiesce_daemon(metrics.server);
		metrics.retired = metrics.server;
		metrics.server = NULL;
		metrics.scrapes_end_ns = weft_system_clock_ns() + SCRAPE_NS;
	}
	if (was_serving || (metrics.connections && weft_system_clock_ns() < metrics.scrapes_end_ns))
		return weft_fail(error, -EAGAIN, "the metrics are being read");
	return 0;
}

static void serve_or_log(void)
{
	struct weft_error error;

	if (metrics.text && serve(&error))
		weft_log(WEFT_LOG_ERROR, "%s", error.text);
}

/* The library cannot make a server listen again. */
static void resume(void)
{
	if (metrics.retired && !metrics.server)
		serve_or_log();
}

void weft_metrics_inherit_at(const char *text)
{
	metrics.text = text;
}

static int expect(struct weft_note description, struct weft_error *error)
{
	struct weft_address inherited;

	if (!metrics.text)
		return 0;
	if (start_metering(error))
		return error->code;
	if (weft_metrics_parse_address(&inherited, weft_note_text(description, "address"), error) ||
	    !weft_address_equal(&inherited, &metrics.address))
		return listen_anew(error);
	metrics.listener = weft_note_take_descriptor(description, "listener");
	return metrics.listener < 0 ? weft_fail(error, -EPROTO, "the handover lacks the metrics port") : 0;
}

const struct weft_handover_part weft_metrics_handover = {
	.name = "metrics",
	.hold = hold,
	.describe = describe,
	.check_ready = check_ready,
	.resume = resume,
	.expect = expect,
	.follow = serve_or_log,
};
