/* Offloading TLS on a loopback interface that is said to offer it, which no kernel will do. */
#include <netinet/in.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sock/adapter.h"
#include "sock/kernel.h"
#include "sock/tls.h"
#include "sock/tls_state.h"
#include "unit.h"
#include "util/log.h"

enum {
	DEADLINE_MS = 30000
};

enum peer {
	CLOSES,
	RESETS,
	STAYS,
};

bool weft_adapter_has_feature(const struct weft_address *address, const char *feature)
{
	return true;
}

static int accept_from(int peer)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof(address);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	UNIT_REQUIRE(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0 &&
		     getsockname(listener, (struct sockaddr *)&address, &size) == 0 &&
		     connect(peer, (struct sockaddr *)&address, size) == 0);

	int fd = accept(listener, NULL, NULL);

	close(listener);
	return fd;
}

static struct weft_sock *secure(int fd)
{
	const struct weft_tls_state state = {
		.session = { .in.hash = WEFT_SHA256,
			     .out.hash = WEFT_SHA256,
			     .content_max = WEFT_TLS_CONTENT_MAX },
	};
	struct weft_error error;

	return weft_tls_import(&weft_sock_plain(fd)->sock, &state, sizeof(state), &error);
}

static bool offloading_logs(struct weft_sock *sock)
{
	int log = memfd_create("log", 0), saved_stderr = dup(STDERR_FILENO);

	weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_WARNING);
	weft_log_set_level(WEFT_LOG_SYSLOG, WEFT_LOG_DISABLED);
	dup2(log, STDERR_FILENO);
	weft_tls_offload(sock);
	dup2(saved_stderr, STDERR_FILENO);

	bool has_logged = lseek(log, 0, SEEK_END) > 0;

	close(saved_stderr);
	close(log);
	return has_logged;
}

static bool gives_up_when_peer(enum peer does)
{
	int peer = socket(AF_INET, SOCK_STREAM, 0), fd = accept_from(peer);
	struct weft_sock *sock = secure(fd);

	UNIT_REQUIRE(sock);
	if (does == RESETS)
		setsockopt(peer, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 }, sizeof(struct linger));
	if (does != STAYS) {
		close(peer);
		UNIT_REQUIRE(poll(&(struct pollfd){ fd, POLLRDHUP }, 1, DEADLINE_MS) == 1);
	}

	bool gives_up = offloading_logs(sock);

	sock->ops->close(sock);
	if (does == STAYS)
		close(peer);
	return gives_up;
}

static void only_a_connection_that_is_still_up_ends_the_attempts(void)
{
	CU_ASSERT(!gives_up_when_peer(CLOSES));
	CU_ASSERT(!gives_up_when_peer(RESETS));
	CU_ASSERT(gives_up_when_peer(STAYS));
	CU_ASSERT(!gives_up_when_peer(STAYS));
}

UNIT_MAIN(UNIT_TEST(only_a_connection_that_is_still_up_ends_the_attempts))
