#include "rpc/server.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "rpc/carry.h"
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
	pthread_mutex_t lock; /* of what follows; the thread lets go of it only to sleep */
	enum weft_rpc_flow flow;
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
	connection->is_held = server->flow != WEFT_RPC_FLOWING;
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

static void sleep_on(struct weft_rpc_server *server, struct pollfd *watches, nfds_t count, int timeout_ms)
{
	pthread_mutex_unlock(&server->lock);
	if (server->service->sweep)
		server->service->sweep();
	poll(watches, count, timeout_ms);
	pthread_mutex_lock(&server->lock);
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
	sleep_on(server, watches, count, timeout_ms);
}

static void turn(struct weft_rpc_server *server)
{
	struct pollfd watches[WATCH_CONNECTIONS + WEFT_RPC_CONNECTIONS_MAX] = { 0 };
	const struct pollfd *watch = &watches[WATCH_CONNECTIONS];

	await_events(server, watches);
	if (watches[WATCH_POOL].revents)
		complete_calls(server);
	if (server->flow == WEFT_RPC_PAUSED)
		return;
	weft_list_for_each_safe(connection, &server->connections, struct weft_rpc_connection, link) {
		if (!weft_rpc_connection_advance(connection, watch++->revents))
			close_connection(server, connection);
	}
	if (watches[WATCH_LISTENER].revents || server->accept_failed)
		accept_client(server);
	hold_spare(server);
}

static void rest(struct weft_rpc_server *server)
{
	sleep_on(server, &(struct pollfd){ .fd = server->pool.finished_fd, .events = POLLIN }, 1, -1);
	complete_calls(server);
}

static void serve(void *arg)
{
	struct weft_rpc_server *server = arg;

	pthread_mutex_lock(&server->lock);
	while (!server->stopping)
		(server->flow == WEFT_RPC_PAUSED ? rest : turn)(server);
	pthread_mutex_unlock(&server->lock);
}

static struct weft_rpc_server *allocate(const struct weft_rpc_service *service, struct weft_error *error)
{
	struct weft_rpc_server *server = calloc(1, sizeof(*server));
	int rc = server ? weft_rpc_pool_init(&server->pool) : -ENOMEM;

	if (rc < 0) {
		weft_fail(error, rc, "cannot set up the RPC server: %s", strerror(-rc));
		free(server);
		return NULL;
	}
	server->service = service;
	server->pool.after_job = service->sweep;
	pthread_mutex_init(&server->lock, NULL);
	weft_list_init(&server->connections);
	server->spare_fd = -1;
	return server;
}

static void free_server(struct weft_rpc_server *server)
{
	weft_rpc_pool_destroy(&server->pool);
	release_spare(server);
	pthread_mutex_destroy(&server->lock);
	free(server);
}

struct weft_rpc_server *weft_rpc_server_create(const char *path, const struct weft_rpc_service *service,
					       struct weft_error *error)
{
	struct weft_rpc_server *server = allocate(service, error);

	if (!server)
		return NULL;
	if (weft_rpc_socket_claim(&server->listener, path, error) < 0) {
		free_server(server);
		return NULL;
	}
	hold_spare(server);
	return server;
}

static int start_thread(struct weft_rpc_server *server, struct weft_error *error)
{
	int rc = weft_thread_start(&server->thread, "weft-rpc", serve, server);

	server->started = rc == 0;
	return rc ? weft_fail(error, rc, "cannot start the RPC thread: %s", strerror(-rc)) : 0;
}

int weft_rpc_server_start(struct weft_rpc_server *server, struct weft_error *error)
{
	return start_thread(server, error) ?: weft_rpc_socket_publish(&server->listener, error);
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
	free_server(server);
	return 0;
}

/* ---- For a handover ---- */

void weft_rpc_server_set_flow(struct weft_rpc_server *server, enum weft_rpc_flow flow)
{
	pthread_mutex_lock(&server->lock);
	server->flow = flow;
	weft_list_for_each(connection, &server->connections, struct weft_rpc_connection, link)
		connection->is_held = flow != WEFT_RPC_FLOWING;
	pthread_mutex_unlock(&server->lock);
	eventfd_write(server->pool.finished_fd, 1);
}

int weft_rpc_server_check_calls(struct weft_rpc_server *server, struct weft_error *error)
{
	int rc = 0;

	pthread_mutex_lock(&server->lock);
	weft_list_for_each(connection, &server->connections, struct weft_rpc_connection, link)
		rc = rc ?: weft_rpc_connection_check(connection, server->flow == WEFT_RPC_PAUSED, error);
	pthread_mutex_unlock(&server->lock);
	return rc;
}

void weft_rpc_server_describe(const struct weft_rpc_server *server, struct weft_parcel *out)
{
	weft_rpc_socket_describe(&server->listener, out);
}

void weft_rpc_server_pack(struct weft_rpc_server *server, struct weft_parcel *out)
{
	pthread_mutex_lock(&server->lock);
	weft_list_for_each(connection, &server->connections, struct weft_rpc_connection, link) {
		if (weft_rpc_connection_hands_over(connection))
			continue;
		weft_note_begin(out, "connection");
		weft_rpc_connection_pack(connection, out);
		weft_note_end(out);
	}
	pthread_mutex_unlock(&server->lock);
}

struct weft_rpc_server *weft_rpc_server_inherit(struct weft_note description,
						const struct weft_rpc_service *service,
						struct weft_error *error)
{
	struct weft_rpc_server *server = allocate(service, error);

	if (!server)
		return NULL;
	server->flow = WEFT_RPC_PAUSED;
	hold_spare(server);
	if (weft_rpc_socket_inherit(&server->listener, description, error) || start_thread(server, error)) {
		free_server(server);
		return NULL;
	}
	return server;
}

static int unpack_connection(struct weft_rpc_server *server, struct weft_note note, struct weft_error *error)
{
	int fd = weft_note_take_descriptor(note, "socket");

	if (fd < 0)
		return weft_fail(error, -EPROTO, "the handover lacks the socket of an RPC connection");
	return admit(server, fd, error)
		       ?: weft_rpc_connection_unpack(weft_container_of(server->connections.prev,
								       struct weft_rpc_connection, link),
						     note, error);
}

int weft_rpc_server_unpack(struct weft_rpc_server *server, struct weft_note state, struct weft_error *error)
{
	int rc = 0;

	pthread_mutex_lock(&server->lock);
	weft_note_for_each(note, state, "connection")
		rc = rc ?: unpack_connection(server, note, error);
	pthread_mutex_unlock(&server->lock);
	return rc;
}

void weft_rpc_server_sign(const struct weft_rpc_server *server)
{
	listen(server->listener.fd, SOMAXCONN);
}
