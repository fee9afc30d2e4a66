#include "handover/channel.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/common.h"
#include "util/descriptors.h"

#define DEATH_NS (30 * WEFT_NS_PER_SEC)

enum {
	BATCH_MAX = WEFT_PASSED_DESCRIPTORS_MAX,
	LONGEST_POLL_MS = 60000,
};

/* Little-endian. */
struct message {
	uint32_t kind;
	uint32_t count; /* of a parcel's descriptors */
	char text[sizeof(((struct weft_error *)0)->text)];
};

bool weft_await_descriptor(int fd, short events, uint64_t deadline_ns)
{
	for (;;) {
		uint64_t now_ns = weft_system_clock_ns();
		uint64_t left_ms = deadline_ns > now_ns ? (deadline_ns - now_ns) / WEFT_NS_PER_MS + 1 : 0;

		if (poll(&(struct pollfd){ fd, events }, 1, (int)WEFT_MIN(left_ms, LONGEST_POLL_MS)) > 0)
			return true;
		if (!left_ms)
			return false;
	}
}

static int send_message(int channel, const struct message *message, const int *fds, size_t count,
			uint64_t deadline_ns)
{
	size_t size = offsetof(struct message, text) + strlen(message->text);

	while (weft_send_descriptors(channel, message, size, fds, count, MSG_DONTWAIT) < 0) {
		if (errno != EAGAIN)
			return errno == ECONNRESET ? -EPIPE : -errno;
		if (!weft_await_descriptor(channel, POLLOUT, deadline_ns))
			return -ETIMEDOUT;
	}
	return 0;
}

int weft_channel_send(int channel, enum weft_handover_message kind, int fd, uint64_t deadline_ns)
{
	return send_message(channel, &(struct message){ kind }, &fd, fd >= 0, deadline_ns);
}

int weft_channel_send_parcel(int channel, const struct weft_parcel *parcel, uint64_t deadline_ns)
{
	size_t total = parcel->descriptor_count;
	int rc = send_message(channel, &(struct message){ WEFT_HANDOVER_PARCEL, (uint32_t)total },
			      &parcel->fd, 1, deadline_ns);

	for (size_t sent = 0; sent < total && rc == 0; sent += BATCH_MAX)
		rc = send_message(channel, &(struct message){ WEFT_HANDOVER_DESCRIPTORS },
				  parcel->descriptors + sent, WEFT_MIN(total - sent, BATCH_MAX), deadline_ns);
	return rc;
}

void weft_channel_refuse(int channel, const char *reason)
{
	struct message message = { WEFT_HANDOVER_REFUSAL };

	memcpy(message.text, reason, strnlen(reason, sizeof(message.text) - 1));
	send_message(channel, &message, NULL, 0, 0);
}

struct arrival {
	struct message message;
	int fds[BATCH_MAX];
	size_t count;
};

static void close_all(const int *fds, size_t count)
{
	for (size_t i = 0; i < count; i++)
		close(fds[i]);
}

static int receive_any(int channel, struct arrival *arrival, uint64_t deadline_ns, struct weft_error *error)
{
	union weft_descriptor_control control;
	struct iovec iov = { &arrival->message, sizeof(arrival->message) - 1 };
	struct msghdr header = {
		.msg_iov = &iov, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof(control)
	};
	ssize_t size;

	*arrival = (struct arrival){ 0 };
	/* A peer that leaves some of ours unread causes one ECONNRESET, behind which its last words wait. */
	while ((size = recvmsg(channel, &header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC)) < 0) {
		if (errno != EAGAIN && errno != ECONNRESET)
			return weft_fail(error, -errno, "cannot read the handover: %s", strerror(errno));
		if (!weft_await_descriptor(channel, POLLIN, deadline_ns))
			return weft_fail(error, -ETIMEDOUT, "the other process is silent");
	}

	const struct cmsghdr *rights = CMSG_FIRSTHDR(&header);

	if (rights && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
		arrival->count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
		memcpy(arrival->fds, CMSG_DATA(rights), arrival->count * sizeof(int));
	}
	if (header.msg_flags & MSG_CTRUNC)
		return weft_fail(
			error, -EMFILE,
			"the limit on open files is too low to take over the descriptors: raise it with "
			"`ulimit -Hn` or LimitNOFILE");
	return size ? 0 : weft_fail(error, -EPIPE, "the other process has ended");
}

static int receive(int channel, enum weft_handover_message kind, size_t count, struct arrival *arrival,
		   uint64_t deadline_ns, struct weft_error *error)
{
	int rc = receive_any(channel, arrival, deadline_ns, error);

	if (rc == 0 && arrival->message.kind == WEFT_HANDOVER_REFUSAL)
		rc = weft_fail(error, -ECANCELED, "%s", arrival->message.text);
	else if (rc == 0 && (arrival->message.kind != kind || arrival->count != count))
		rc = weft_fail(error, -EPROTO,
			       "the handover has message %u with %zu descriptors, in place of %u with %zu",
			       arrival->message.kind, arrival->count, kind, count);
	if (rc)
		close_all(arrival->fds, arrival->count);
	return rc;
}

int weft_channel_receive(int channel, enum weft_handover_message kind, int *fd, uint64_t deadline_ns,
			 struct weft_error *error)
{
	struct arrival arrival;
	int rc = receive(channel, kind, fd != NULL, &arrival, deadline_ns, error);

	if (rc == 0 && fd)
		*fd = arrival.fds[0];
	return rc;
}

static int receive_descriptors(int channel, int *fds, size_t total, uint64_t deadline_ns,
			       struct weft_error *error)
{
	struct arrival arrival;

	for (size_t count = 0; count < total; count += arrival.count) {
		if (receive(channel, WEFT_HANDOVER_DESCRIPTORS, WEFT_MIN(total - count, BATCH_MAX), &arrival,
			    deadline_ns, error)) {
			close_all(fds, count);
			return error->code;
		}
		memcpy(fds + count, arrival.fds, arrival.count * sizeof(int));
	}
	return 0;
}

int weft_channel_receive_parcel(int channel, struct weft_parcel *parcel, uint64_t deadline_ns,
				struct weft_error *error)
{
	struct arrival first;

	*parcel = (struct weft_parcel){ 0 };
	if (receive(channel, WEFT_HANDOVER_PARCEL, 1, &first, deadline_ns, error))
		return error->code;

	size_t total = first.message.count;
	int *fds = total <= WEFT_PARCEL_DESCRIPTORS_MAX ? calloc(total + 1, sizeof(int)) : NULL;
	int rc =
		fds ? receive_descriptors(channel, fds, total, deadline_ns, error)
		    : weft_fail(error, -ENOMEM, "there is no room for the handover's %zu descriptors", total);

	if (rc == 0)
		return weft_parcel_open(parcel, first.fds[0], fds, total, error);
	close(first.fds[0]);
	free(fds);
	return rc;
}

bool weft_signal_process(int pidfd, int number)
{
	return syscall(SYS_pidfd_send_signal, pidfd, number, NULL, 0) == 0 || errno == ESRCH;
}

bool weft_await_exit(int pidfd, uint64_t deadline_ns)
{
	return weft_await_descriptor(pidfd, POLLIN, deadline_ns) ||
	       (weft_signal_process(pidfd, SIGKILL) &&
		weft_await_descriptor(pidfd, POLLIN, weft_system_clock_ns() + DEATH_NS));
}

int weft_token_create(void)
{
	return eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
}

bool weft_token_take(int token)
{
	eventfd_t value;

	return eventfd_read(token, &value) == 0;
}

int weft_own_pidfd(void)
{
	int fd = (int)syscall(SYS_pidfd_open, getpid(), 0);

	return fd < 0 ? -errno : fd;
}
