#include "mgmt/handover/successor.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "handover/channel.h"
#include "handover/inheritance.h"
#include "mgmt/generated/methods.h"
#include "mgmt/handover/parts.h"
#include "mgmt/handover/process.h"
#include "reactor/reactor.h"
#include "rpc/client.h"
#include "util/common.h"
#include "util/log.h"

/* The predecessor's own deadlines end each of its steps well before this. */
#define PATIENCE_NS (90 * WEFT_NS_PER_SEC)
#define RELEASE_NS (10 * WEFT_NS_PER_SEC)

static struct {
	int channel, token, predecessor;
	struct weft_parcel description, state;
	pthread_mutex_t decision;
	bool has_committed;
} take = { -1, -1, -1, .decision = PTHREAD_MUTEX_INITIALIZER };

static uint64_t deadline(void)
{
	return weft_system_clock_ns() + PATIENCE_NS;
}

static int blame_predecessor(struct weft_error *error)
{
	const struct weft_error cause = *error;

	if (cause.code == -EPIPE)
		return weft_fail(error, cause.code, "the running target ended before it had handed over");
	if (cause.code == -ETIMEDOUT)
		return weft_fail(error, cause.code, "the running target has not answered for 90 s");
	if (cause.code == -ECANCELED)
		return weft_fail(error, -EBUSY, "the running target goes on, because %s", cause.text);
	return cause.code;
}

/* The call is answered only if it fails. */
static int explain_from_reply(int rpc, struct weft_error *error)
{
	struct weft_error reply;

	if (!weft_await_descriptor(rpc, POLLIN, deadline()) || weft_rpc_read_verdict(rpc, &reply) == 0 ||
	    reply.code == -ECONNRESET)
		return blame_predecessor(error);
	if (reply.code == -ENOSYS)
		return weft_fail(error, reply.code,
				 "the running target cannot hand over, as it is of a release before live "
				 "upgrades, or not weft: restart it instead");
	return weft_fail(error, reply.code, "the running target goes on, because %s", reply.text);
}

static int say_hello(struct weft_error *error)
{
	int pidfd = weft_own_pidfd();
	int rc = pidfd < 0 ? pidfd : weft_channel_send(take.channel, WEFT_HANDOVER_HELLO, pidfd, deadline());

	if (pidfd >= 0)
		close(pidfd);
	return rc ? weft_fail(error, rc, "cannot pass on a pidfd: %s", strerror(-rc)) : 0;
}

static int ask(int rpc, struct weft_error *error)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return weft_fail(error, -errno, "cannot make a socket: %s", strerror(errno));
	take.channel = ends[0];

	int rc = say_hello(error)
			 ?: weft_rpc_send_call(rpc, weft_method_framework_hand_over.name, ends[1], error);

	close(ends[1]);
	if (rc)
		return rc;

	/* A target that refuses the call may keep the descriptor, so the channel would not tell. */
	struct pollfd either[] = { { take.channel, POLLIN }, { rpc, POLLIN } };

	poll(either, WEFT_COUNT_OF(either), (int)(PATIENCE_NS / WEFT_NS_PER_MS));
	rc = weft_channel_receive_parcel(take.channel, &take.description, either[0].revents ? deadline() : 0,
					 error);
	if (rc == -EPIPE || (rc == -ETIMEDOUT && either[1].revents))
		return explain_from_reply(rpc, error);
	return rc ? blame_predecessor(error) : 0;
}

int weft_take_over_begin(const char *socket_path, struct weft_error *error)
{
	int rpc = weft_rpc_connect(socket_path, error);

	if (rpc < 0)
		return rpc;

	int rc = weft_become_peer(rpc, error) ?: ask(rpc, error);

	close(rpc);
	if (rc)
		return rc;

	struct weft_note root = weft_parcel_root(&take.description);

	take.token = weft_note_take_descriptor(root, "token");
	take.predecessor = weft_note_take_descriptor(root, "pidfd");
	if (take.token < 0 || take.predecessor < 0)
		return weft_fail(error, -EPROTO, "the handover lacks its token or its pidfd");
	weft_grow_descriptor_table(root);
	return weft_inheritance_begin(root, error);
}

typedef int reader(struct weft_note note, struct weft_error *error);

/* `hook` is the offset of a reader in each part. A fault in the parcel explains whatever followed from it. */
static int read_parts(struct weft_parcel *parcel, size_t hook, struct weft_error *error)
{
	int rc = 0;

	for (size_t i = 0; i < weft_handover_part_count && rc == 0; i++) {
		const struct weft_handover_part *part = weft_handover_parts[i];
		reader *read_part = *(reader *const *)((const char *)part + hook);
		uint64_t began_ns = weft_system_clock_ns();

		if (!read_part)
			continue;
		rc = read_part(weft_note_child(weft_parcel_root(parcel), part->name), error);
		rc = weft_parcel_check(parcel, error) ?: rc;
		weft_log_debug(WEFT_LOG_FLAG_HANDOVER, "read \"%s\" in %.2f ms", part->name,
			       (double)(weft_system_clock_ns() - began_ns) / WEFT_NS_PER_MS);
	}
	return rc;
}

int weft_take_over_expect(struct weft_error *error)
{
	return read_parts(&take.description, offsetof(struct weft_handover_part, expect), error);
}

static int receive_state(struct weft_error *error)
{
	weft_admin_unlock();
	/* If that fails, what can be read says why. */
	weft_channel_send(take.channel, WEFT_HANDOVER_PREPARED, -1, deadline());

	int rc = weft_channel_receive_parcel(take.channel, &take.state, deadline(), error);

	weft_admin_lock();
	return rc ? blame_predecessor(error) : 0;
}

static int commit(struct weft_error *error)
{
	pthread_mutex_lock(&take.decision);

	bool has_token = take.has_committed = weft_token_take(take.token);

	pthread_mutex_unlock(&take.decision);
	if (!has_token)
		return weft_fail(
			error, -ETIMEDOUT,
			"the running target goes on, because this process kept its hosts waiting too long");
	weft_inheritance_commit();
	return 0;
}

static void await_predecessor(void)
{
	weft_admin_unlock();
	weft_channel_send(take.channel, WEFT_HANDOVER_SERVING, -1, 0);
	if (!weft_await_exit(take.predecessor, weft_system_clock_ns() + RELEASE_NS))
		weft_log(WEFT_LOG_WARNING, "the earlier process has not ended, so drives and ports that it "
					   "holds will be late");
	weft_admin_lock();
}

int weft_take_over_finish(struct weft_error *error)
{
	if (read_parts(&take.description, offsetof(struct weft_handover_part, prepare), error) ||
	    receive_state(error) ||
	    read_parts(&take.state, offsetof(struct weft_handover_part, unpack), error) ||
	    weft_parcel_check(&take.description, error) || commit(error))
		return error->code;
	for (size_t i = 0; i < weft_handover_part_count; i++) {
		if (weft_handover_parts[i]->wake)
			weft_handover_parts[i]->wake();
	}
	weft_log(WEFT_LOG_NOTICE, "took over, after a pause of %.1f ms",
		 (double)(weft_system_clock_ns() -
			  weft_note_number(weft_parcel_root(&take.state), "paused_ns", UINT64_MAX)) /
			 WEFT_NS_PER_MS);
	await_predecessor();
	for (size_t i = 0; i < weft_handover_part_count; i++) {
		if (weft_handover_parts[i]->follow)
			weft_handover_parts[i]->follow();
	}
	weft_inheritance_end();
	weft_parcel_close(&take.description);
	weft_parcel_close(&take.state);
	close(take.channel);
	close(take.token);
	close(take.predecessor);
	return 0;
}

void weft_take_over_give_up(const char *reason)
{
	pthread_mutex_lock(&take.decision);
	if (take.has_committed) {
		pthread_mutex_unlock(&take.decision);
		return;
	}
	weft_channel_refuse(take.channel, reason);
	weft_log(WEFT_LOG_ERROR, "cannot take over: %s", reason);
	weft_log_stop();
	_exit(EXIT_FAILURE);
}
