#include "rpc/server.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "rpc/connection.h"
#include "rpc/socket.h"
#include "util/common.h"
#include "util/log.h"
#include "util/thread.h"

enum {
	ACCEPT_RETRY_MS = 100
};

enum {
	WATCH_POOL,
	WATCH_LISTENER,
	WATCH_CONNECTIONS,
};

struct weft_rpc_server {
	const struct weft_rpc_service *service;
	struct weft_rpc_socket listener;
	struct weft_rpc_pool pool;
	pthread_t thread;
	bool started;
	atomic_bool stopping;
	/* For want of descriptors or memory. The listener stays ready, so poll would spin. */
	bool accept_failed;
	int spare_fd; /* held for a client that comes when disks and listeners have all the others */
	struct weft_list connections;
	unsigned connection_count;
};

static void turn_away(int fd, const struct weft_error *error)
{
	struct weft_buffer reply = { 0 };

	weft_log_limited(WEFT_LOG_WARNING, "refused an RPC connection: %s", error->text);
	weft_rpc_write_refusal(&reply, WEFT_RPC_INTERNAL_ERROR, "Internal error", error);
	send(fd, reply.data, reply.size, MSG_NOSIGNAL);
	weft_buffer_clear(&reply);
	close(fd);
}

static int admit(struct weft_rpc_server *server, int fd, struct weft_error *error)
{
	if (server->connection_count == WEFT_RPC_CONNECTIONS_MAX)
		return weft_fail(error, -EMFILE, "%d RPC connections are open, which is the most: close one",
				 WEFT_RPC_CONNECTIONS_MAX);

	struct weft_rpc_connection *connection =
		weft_rpc_connection_create(fd, server->service, &server->pool);

	if (!connection)
		return weft_fail(error, -ENOMEM, "there is no memory for the connection");
	weft_list_append(&server->connections, &connection->link);
	server->connection_count++;
	return 0;
}

static void hold_spare(struct weft_rpc_server *server)
{
	if (server->spare_fd < 0)
		server->spare_fd = eventfd(0, EFD_CLOEXEC);
}

static void release_spare(struct weft_rpc_server *server)
{
	if (server->spare_fd >= 0)
		close(server->spare_fd);
	server->spare_fd = -1;
}

static int accept_descriptor(struct weft_rpc_server *server)
{
	int fd = accept4(server->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	if (fd >= 0 || errno != EMFILE)
		return fd;
	release_spare(server);
	return accept4(server->listener.fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
}

static void accept_client(struct weft_rpc_server *server)
{
	int fd = accept_descriptor(server);
	struct weft_error error;

	server->accept_failed = fd < 0 && errno != EAGAIN && errno != ECONNABORTED;
	if (server->accept_failed)
		weft_log_limited(WEFT_LOG_ERROR, "cannot accept an RPC connection: %s", strerror(errno));
	else if (fd >= 0 && admit(server, fd, &error) < 0)
		turn_away(fd, &error);
}

static void close_connection(struct weft_rpc_server *server, struct weft_rpc_connection *connection)
{
	weft_list_remove(&connection->link);
	server->connection_count--;
	weft_rpc_connection_destroy(connection);
}

static void complete_calls(struct weft_rpc_server *server)
{
	struct weft_list finished = WEFT_LIST_INIT(finished);

	weft_rpc_pool_collect(&server->pool, &finished);
	weft_list_for_each_safe(job, &finished, struct weft_rpc_job, link)
		weft_rpc_connection_complete(job);
}

static void await_events(struct weft_rpc_server *server, struct pollfd *watches)
{
	int timeout_ms = server->accept_failed ? ACCEPT_RETRY_MS : -1;
	nfds_t count = WATCH_CONNECTIONS;

	watches[WATCH_POOL] = (struct pollfd){ .fd = server->pool.finished_fd, .events = POLLIN };
	watches[WATCH_LISTENER] =
		(struct pollfd){ .fd = server->accept_failed ? -1 : server->listener.fd, .events = POLLIN };
	weft_list_for_each(connection, &server->connections, struct weft_rpc_connection, link) {
		int patience_ms = weft_rpc_connection_arm(connection, &watches[count++]);

		if (patience_ms >= 0 && (timeout_ms < 0 || patience_ms < timeout_ms))
			timeout_ms = patience_ms;
	}
	if (server->service->sweep)
		server->service->sweep();
	poll(watches, count, timeout_ms);
}

static void turn(struct weft_rpc_server *server)
{
	struct pollfd watches[WATCH_CONNECTIONS + WEFT_RPC_CONNECTIONS_MAX] = { 0 };
	const struct pollfd *watch = &watches[WATCH_CONNECTIONS];

	await_events(server, watches);
	if (watches[WATCH_POOL].revents)
		complete_calls(server);
	weft_list_for_each_safe(connection, &server->connections, struct weft_rpc_connection, link) {
		if (!weft_rpc_connection_advance(connection, watch++->revents))
			close_connection(server, connection);
	}
	if (watches[WATCH_LISTENER].revents || server->accept_failed)
		accept_client(server);
	hold_spare(server);
}

static void serve(void *arg)
{
	struct weft_rpc_server *server = arg;

	while (!server->stopping)
		turn(server);
}

static int open_server(struct weft_rpc_server *server, const char *path, struct weft_error *error)
{
	int rc = weft_rpc_pool_init(&server->pool);

	if (rc < 0)
		return weft_fail(error, rc, "cannot set up the RPC server: %s", strerror(-rc));
	server->pool.after_job = server->service->sweep;
	rc = weft_rpc_socket_claim(&server->listener, path, error);
	if (rc < 0)
		weft_rpc_pool_destroy(&server->pool);
	return rc;
}

struct weft_rpc_server *weft_rpc_server_create(const char *path, const struct weft_rpc_service *service,
					       struct weft_error *error)
{
	struct weft_rpc_server *server = calloc(1, sizeof(*server));

	if (!server) {
		weft_fail(error, -ENOMEM, "there is no memory for the RPC server");
		return NULL;
	}
	server->service = service;
	weft_list_init(&server->connections);
	if (open_server(server, path, error) < 0) {
		free(server);
		return NULL;
	}
	server->spare_fd = -1;
	hold_spare(server);
	return server;
}

int weft_rpc_server_start(struct weft_rpc_server *server, struct weft_error *error)
{
	int rc = weft_thread_start(&server->thread, "weft-rpc", serve, server);

	if (rc < 0)
		return weft_fail(error, rc, "cannot start the RPC thread: %s", strerror(-rc));
	server->started = true;
	return weft_rpc_socket_publish(&server->listener, error);
}

int weft_rpc_server_destroy(struct weft_rpc_server *server, uint64_t timeout_ms, struct weft_error *error)
{
	if (server->started) {
		server->stopping = true;
		eventfd_write(server->pool.finished_fd, 1);
		pthread_join(server->thread, NULL);
	}
	weft_rpc_socket_release(&server->listener);
	weft_list_for_each(connection, &server->connections, struct weft_rpc_connection, link)
		connection->gone = true;
	if (!weft_rpc_pool_drain(&server->pool, timeout_ms))
		return weft_fail(error, -ETIMEDOUT, "an RPC call is still waiting for a disk");
	complete_calls(server);
	weft_list_for_each_safe(connection, &server->connections, struct weft_rpc_connection, link)
		close_connection(server, connection);
	weft_rpc_pool_destroy(&server->pool);
	release_spare(server);
	free(server);
	return 0;
}
