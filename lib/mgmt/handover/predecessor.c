/* Handing over to a successor, and going on if that fails: see handover/part.h. */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "handover/channel.h"
#include "mgmt/generated/methods.h"
#include "mgmt/handover/parts.h"
#include "mgmt/model/dispatch.h"
#include "reactor/reactor.h"
#include "util/common.h"
#include "util/log.h"

#define MESSAGE_NS WEFT_NS_PER_SEC
#define READY_NS (20 * WEFT_NS_PER_SEC)
/* Together, below the 5 s after which Linux gives up on a Keep Alive. */
#define STILL_NS (1500 * WEFT_NS_PER_MS)
#define UNPACK_NS (3 * WEFT_NS_PER_SEC)
#define EXIT_NS (2 * WEFT_NS_PER_SEC)
#define LOOK_NS (100 * WEFT_NS_PER_MS)

enum {
	READY_POLL_US = 2000,
	STILL_POLL_US = 100,
	NOTIFY_US = 5000000,
	RESUME_MS = 10000,
};

struct handover {
	struct weft_error *error;
	uint64_t prepare_ms;
	int channel, token, pidfd, successor;
	pid_t successor_pid;
	size_t lowest_held;
	uint64_t paused_ns;
	struct weft_parcel parcel;
};

static const struct handover *under_way; /* admin context */

static uint64_t after(uint64_t delay_ns)
{
	return weft_system_clock_ns() + delay_ns;
}

static int blame_successor(int rc, const char *step, struct weft_error *error)
{
	const struct weft_error cause = *error;

	if (rc == -EPIPE)
		return weft_fail(error, rc, "the new process ended before it had %s", step);
	if (rc == -ETIMEDOUT)
		return weft_fail(error, rc, "the new process has not %s in time", step);
	return rc == -ECANCELED ? weft_fail(error, rc, "the new process gave up: %s", cause.text) : rc;
}

static bool is_none_under_way(void *arg)
{
	return !under_way;
}

/* Whoever has seen a new process fail may start the next before we have resumed. */
static bool await_turn(void)
{
	if (under_way && weft_await_descriptor(under_way->successor, POLLIN, 0))
		weft_admin_wait(is_none_under_way, NULL, RESUME_MS);
	return !under_way;
}

static int meet(struct handover *handover)
{
	struct ucred peer;
	int type = 0;
	socklen_t size = sizeof(peer), type_size = sizeof(type);

	if (getsockopt(handover->channel, SOL_SOCKET, SO_TYPE, &type, &type_size) || type != SOCK_SEQPACKET ||
	    getsockopt(handover->channel, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return weft_fail(handover->error, -EINVAL,
				 "the call brought no socket for a handover: run nvmf_tgt --take-over");
	if (peer.uid != geteuid() && peer.uid != 0)
		return weft_fail(handover->error, -EPERM,
				 "only user %u or root may take over, and the caller is user %u", geteuid(),
				 peer.uid);
	if (!await_turn())
		return weft_fail(handover->error, -EBUSY, "another process is taking over already");
	handover->successor_pid = peer.pid;
	handover->token = weft_token_create();
	handover->pidfd = handover->token < 0 ? -errno : weft_own_pidfd();
	if (handover->pidfd < 0)
		return weft_fail(handover->error, handover->pidfd,
				 "cannot make a descriptor for the handover: %s", strerror(-handover->pidfd));
	/* It was sent before the call. */
	return blame_successor(weft_channel_receive(handover->channel, WEFT_HANDOVER_HELLO,
						    &handover->successor, 0, handover->error),
			       "said hello", handover->error);
}

static int hold(struct handover *handover)
{
	while (handover->lowest_held) {
		const struct weft_handover_part *part = weft_handover_parts[--handover->lowest_held];

		if (part->hold && part->hold(handover->error))
			return handover->error->code;
	}
	return 0;
}

static int send_parcel(struct handover *handover)
{
	if (weft_parcel_seal(&handover->parcel, handover->error))
		return handover->error->code;

	int rc = weft_channel_send_parcel(handover->channel, &handover->parcel, after(MESSAGE_NS));

	if (rc)
		weft_fail(handover->error, rc, "cannot send the handover: %s", strerror(-rc));
	return blame_successor(rc, "read the handover", handover->error);
}

static int describe(struct handover *handover)
{
	struct weft_parcel *out = &handover->parcel;
	int rc = weft_parcel_create(out, handover->error);

	if (rc)
		return rc;
	weft_note_put_descriptor(out, "token", handover->token);
	weft_note_put_descriptor(out, "pidfd", handover->pidfd);
	for (size_t i = 0; i < weft_handover_part_count && rc == 0; i++) {
		const struct weft_handover_part *part = weft_handover_parts[i];

		weft_note_begin(out, part->name);
		rc = part->describe ? part->describe(out, handover->error) : 0;
		weft_note_end(out);
	}
	rc = rc ?: send_parcel(handover);
	weft_parcel_close(out);
	return rc;
}

static int check_running(struct weft_error *error)
{
	return weft_dispatch_is_stopping() ? weft_fail(error, -ESHUTDOWN, "the target is stopping") : 0;
}

static int await_preparation(struct handover *handover)
{
	uint64_t deadline_ns = after(handover->prepare_ms * WEFT_NS_PER_MS);

	weft_admin_unlock();
	while (!weft_dispatch_is_stopping() && weft_system_clock_ns() < deadline_ns &&
	       !weft_await_descriptor(handover->channel, POLLIN, after(LOOK_NS)))
		;
	weft_admin_lock();
	if (check_running(handover->error))
		return handover->error->code;
	return blame_successor(
		weft_channel_receive(handover->channel, WEFT_HANDOVER_PREPARED, NULL, 0, handover->error),
		"prepared", handover->error);
}

typedef int check(struct weft_error *error);

static int check_ready(struct weft_error *error)
{
	for (size_t i = weft_handover_part_count; i--;) {
		if (weft_handover_parts[i]->check_ready && weft_handover_parts[i]->check_ready(error))
			return error->code;
	}
	return 0;
}

static int check_still(struct weft_error *error)
{
	weft_reactors_sync();
	for (size_t i = weft_handover_part_count; i--;) {
		if (weft_handover_parts[i]->check_still && weft_handover_parts[i]->check_still(error))
			return error->code;
	}
	return 0;
}

/* The successor has nothing to say meanwhile, unless it has given up. */
static int check_successor(struct handover *handover)
{
	int rc = weft_channel_receive(handover->channel, WEFT_HANDOVER_REFUSAL, NULL, 0, handover->error);

	return rc == -ETIMEDOUT ? 0 : blame_successor(rc, "taken over", handover->error);
}

static int await(struct handover *handover, check *passes, uint64_t timeout_ns, unsigned poll_us)
{
	for (uint64_t deadline_ns = after(timeout_ns);;) {
		int rc = check_running(handover->error) ?: check_successor(handover) ?: passes(handover->error);

		if (rc != -EAGAIN || weft_system_clock_ns() >= deadline_ns)
			return rc;
		weft_admin_nap(poll_us);
	}
}

static double paused_ms(const struct handover *handover)
{
	return (double)(weft_system_clock_ns() - handover->paused_ns) / WEFT_NS_PER_MS;
}

static int come_to_rest(struct handover *handover)
{
	if (await(handover, check_ready, READY_NS, READY_POLL_US) ||
	    weft_parcel_create(&handover->parcel, handover->error))
		return handover->error->code;
	handover->paused_ns = weft_system_clock_ns();
	for (size_t i = weft_handover_part_count; i--;) {
		if (weft_handover_parts[i]->pause)
			weft_handover_parts[i]->pause();
	}
	return await(handover, check_still, STILL_NS, STILL_POLL_US);
}

static int send_state(struct handover *handover)
{
	struct weft_parcel *out = &handover->parcel;

	weft_log_debug(WEFT_LOG_FLAG_HANDOVER, "still after %.2f ms", paused_ms(handover));
	weft_note_put_number(out, "paused_ns", handover->paused_ns);
	for (size_t i = 0; i < weft_handover_part_count; i++) {
		const struct weft_handover_part *part = weft_handover_parts[i];

		if (!part->pack)
			continue;
		weft_note_begin(out, part->name);
		part->pack(out);
		weft_note_end(out);
		weft_log_debug(WEFT_LOG_FLAG_HANDOVER, "packed \"%s\" after %.2f ms", part->name,
			       paused_ms(handover));
	}
	return send_parcel(handover);
}

static int offer(struct handover *handover)
{
	if (check_running(handover->error) || hold(handover) || describe(handover) ||
	    await_preparation(handover) || come_to_rest(handover) || send_state(handover))
		return handover->error->code;
	return blame_successor(weft_channel_receive(handover->channel, WEFT_HANDOVER_SERVING, NULL,
						    after(UNPACK_NS), handover->error),
			       "taken over", handover->error);
}

static _Noreturn void leave(const struct handover *handover)
{
	/* systemd must have read this while it still knows the sender as the main process. */
	if (sd_notifyf(0, "MAINPID=%d", handover->successor_pid) > 0)
		sd_notify_barrier(0, NOTIFY_US);
	weft_log(WEFT_LOG_NOTICE, "handed over to process %d", handover->successor_pid);
	for (size_t i = 0; i < weft_handover_part_count; i++) {
		if (weft_handover_parts[i]->release)
			weft_handover_parts[i]->release();
	}
	if (weft_dispatch_is_stopping()) {
		weft_log(WEFT_LOG_NOTICE,
			 "the request to stop came too late for this process, so it goes to the new one");
		weft_signal_process(handover->successor, SIGTERM);
	}
	weft_log_stop();
	_exit(EXIT_SUCCESS);
}

static void go_on(struct handover *handover)
{
	weft_channel_refuse(handover->channel, handover->error->text);
	for (size_t i = handover->lowest_held; i < weft_handover_part_count; i++) {
		if (weft_handover_parts[i]->resume)
			weft_handover_parts[i]->resume();
	}
	weft_log(WEFT_LOG_WARNING, "the upgrade has failed, and this process goes on: %s",
		 handover->error->text);
	weft_admin_unlock();
	weft_parcel_close(&handover->parcel);
	/* While it lives, its copies of our descriptors keep connections open and disks locked. */
	if (!weft_await_exit(handover->successor, after(EXIT_NS)))
		weft_log(WEFT_LOG_WARNING, "cannot end process %d, which holds this one's descriptors",
			 handover->successor_pid);
	weft_admin_lock();
}

static int hand_over(struct handover *handover)
{
	under_way = handover;
	weft_log(WEFT_LOG_NOTICE, "process %d is preparing to take over", handover->successor_pid);

	int rc = offer(handover);

	if (!weft_token_take(handover->token))
		leave(handover);
	if (rc == 0)
		rc = weft_fail(handover->error, -EPROTO, "the new process claims to serve without the token");
	go_on(handover);
	under_way = NULL;
	return rc;
}

int weft_handle_framework_hand_over(struct weft_rpc_call *call,
				    const struct weft_params_framework_hand_over *params)
{
	struct handover handover = { .error = &call->error,
				     .prepare_ms = params->timeout_ms,
				     .channel = weft_rpc_call_take_descriptor(call),
				     .token = -1,
				     .pidfd = -1,
				     .successor = -1,
				     .lowest_held = weft_handover_part_count };
	int rc = meet(&handover) ?: hand_over(&handover);
	const int fds[] = { handover.channel, handover.token, handover.pidfd, handover.successor };

	for (size_t i = 0; i < WEFT_COUNT_OF(fds); i++) {
		if (fds[i] >= 0)
			close(fds[i]);
	}
	return rc;
}
