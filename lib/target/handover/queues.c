#include "target/handover/queues.h"

#include <errno.h>

#include "crypto/psk.h"
#include "target/handover/admission.h"
#include "target/handover/commands.h"
#include "target/handover/park.h"
#include "target/subsystem/ns.h"
#include "target/subsystem/queues.h"

enum {
	REPEATABLE_WAITS = 1U << WEFT_WAIT_EVENT | 1U << WEFT_WAIT_CONNECT | 1U << WEFT_WAIT_NAMESPACE,
	DATA_BYTES_MAX = 256 << 20, /* which the pause copies twice */
};

static uint64_t data_bytes; /* as the visit of check_ready() has found so far */

/* ---- On each reactor, while the admin lock is held ---- */

struct visit {
	void (*visit)(struct weft_queue *queue, struct weft_error *error);
	struct weft_error *error;
};

static void visit_group(struct weft_reactor *reactor, void *arg)
{
	const struct visit *visit = arg;
	struct weft_poll_group *group = weft_poll_group_at(weft_reactor_index(reactor));

	if (!group)
		return;
	weft_list_for_each(queue, &group->queues, struct weft_queue, group_link)
		visit->visit(queue, visit->error);
}

static int visit_queues(void (*visit)(struct weft_queue *, struct weft_error *), struct weft_error *error)
{
	error->code = 0;
	weft_reactors_call(visit_group, &(struct visit){ visit, error });
	return error->code;
}

static void blame_disk(const struct weft_request *request, int code, struct weft_error *error)
{
	const struct weft_ns *ns = request->io.channel->ns;

	if (error->code != -EBUSY)
		weft_fail(error, code,
			  "bdev %s has not finished I/O of namespace %u of %s; check the storage under it",
			  weft_bdev_channel_info(request->io.channel->bdev)->name, request->cmd.nsid,
			  ns->subsystem->nqn);
}

static void blame_host(const struct weft_queue *queue, unsigned waits, struct weft_error *error)
{
	if (!error->code)
		weft_fail(error, -EAGAIN, "the connection from %s still waits for %s",
			  weft_address_format(&queue->peer_address).full,
			  waits == 1U << WEFT_WAIT_COMMAND
				  ? "its input to stop"
				  : weft_waits_format(waits & ~(1U << WEFT_WAIT_COMMAND)).text);
}

static void warn(struct weft_queue *queue, struct weft_error *error)
{
	uint64_t now_ns = weft_reactor_now_ns(queue->reactor);
	unsigned waits = weft_queue_warn(queue);

	if (!queue->in_use)
		return;
	data_bytes += weft_commands_data_bytes(queue);
	weft_queue_for_each_request(request, queue) {
		uint64_t age_ns = request->waiting_for == WEFT_WAIT_BDEV
					  ? now_ns - WEFT_MAX(request->io.bdev.start_ns, request->arrived_ns)
					  : 0;

		if (age_ns >= WEFT_SLOW_IO_NS)
			blame_disk(request, age_ns >= WEFT_STUCK_IO_NS ? -EBUSY : -EAGAIN, error);
	}
	if (waits)
		blame_host(queue, waits, error);
}

static void park(struct weft_queue *queue, struct weft_error *error)
{
	weft_queue_park(queue);
	weft_queue_settle_parked(queue);
}

static void settle(struct weft_queue *queue, struct weft_error *error)
{
	bool has_work = false;

	weft_queue_park(queue);

	unsigned waits = weft_queue_settle_parked(queue) & ~(1U << WEFT_WAIT_ADMIN);

	weft_queue_for_each_request(request, queue) {
		has_work |= weft_request_is_pending(request);
		if (request->waiting_for == WEFT_WAIT_BDEV)
			blame_disk(request, -EAGAIN, error);
		else if (request->waiting_for == WEFT_WAIT_ADMIN &&
			 !(1U << request->admin.kept_for & REPEATABLE_WAITS))
			waits |= 1U << (request->admin.kept_for ?: WEFT_WAIT_ADMIN);
	}
	/* Nobody else is to wait while its host reads its last responses. */
	if (queue->state == WEFT_QUEUE_CLOSING && !has_work)
		weft_queue_break(queue, NULL);
	if (waits)
		blame_host(queue, waits, error);
}

static void resume_queue(struct weft_queue *queue, struct weft_error *error)
{
	weft_queue_resume(queue);
}

/* ---- In the predecessor ---- */

static int check_ready(struct weft_error *error)
{
	data_bytes = 0;
	if (visit_queues(warn, error) || data_bytes <= DATA_BYTES_MAX)
		return error->code;
	return weft_fail(
		error, -EAGAIN,
		"commands that wait for a rate limit, a buffer or their hosts have more than %d MiB of data",
		DATA_BYTES_MAX >> 20);
}

static void pause_queues(void)
{
	visit_queues(park, &(struct weft_error){ 0 });
}

static int check_still(struct weft_error *error)
{
	if (visit_queues(settle, error))
		return error->code;
	/* A queue that has drained has left its reactor, but not yet its controller. */
	for (const struct weft_queue *queue = NULL; (queue = weft_queue_next(queue));) {
		if (queue->admin.closing || queue->state == WEFT_QUEUE_CLOSING ||
		    queue->parking != WEFT_FROZEN)
			return weft_fail(error, -EAGAIN, "the connection from %s is still opening or closing",
					 weft_address_format(&queue->peer_address).full);
		if (weft_admission_check_still(queue, error))
			return error->code;
	}
	return 0;
}

static const struct weft_note_member members[] = {
	WEFT_NOTE_MEMBER(NUMBER, "sqhd", struct weft_queue, sqhd),
	WEFT_NOTE_MEMBER(NUMBER, "kato_ms", struct weft_queue, kato_ms),
	WEFT_NOTE_MEMBER(NUMBER, "turns", struct weft_queue, turns),
	WEFT_NOTE_MEMBER(NUMBER, "failed_half_status", struct weft_queue, failed_half_status),
	{ NULL },
};

static void pack_queue(struct weft_queue *queue, struct weft_parcel *out)
{
	weft_note_put_number(out, "reactor", weft_reactor_index(queue->reactor));
	weft_note_put_number(out, "home", weft_reactor_index(queue->admin.home->reactor));
	weft_note_put_number(out, "is_connected", queue->state != WEFT_QUEUE_UNCONNECTED);
	weft_note_put_number(out, "is_authenticating", queue->state == WEFT_QUEUE_AUTHENTICATING);
	weft_note_put_members(out, members, queue);
	weft_note_begin(out, "admission");
	weft_admission_pack(queue, out);
	weft_note_end(out);
	weft_note_begin(out, "tcp");
	queue->transport->ops.pack(queue, out);
	weft_note_end(out);
	weft_commands_pack(queue, out);
}

static void pack(struct weft_parcel *out)
{
	weft_note_put_number(out, "reactors", weft_reactor_count());
	for (struct weft_queue *queue = NULL; (queue = weft_queue_next(queue));) {
		if (!weft_queue_can_travel(queue))
			continue;
		weft_note_begin(out, "queue");
		pack_queue(queue, out);
		weft_note_end(out);
	}
}

static void resume(void)
{
	visit_queues(resume_queue, &(struct weft_error){ 0 });
}

/* ---- In the successor ---- */

static int bind_as_before(struct weft_queue *queue, struct weft_note note, struct weft_error *error)
{
	const struct weft_queue_binding *binding = &queue->admin.binding;
	bool is_connected = weft_note_number(note, "is_connected", 1);
	bool is_authenticating = weft_note_number(note, "is_authenticating", 1);

	weft_note_get_members(note, members, queue);
	if (is_connected != (binding->ctrlr != NULL) ||
	    (is_connected &&
	     (!binding->entries || binding->entries > queue->entries_max || queue->sqhd >= binding->entries)))
		return weft_fail(error, -EPROTO, "the handover has a queue that does not fit its controller");
	if (!is_connected)
		return 0;
	queue->binding = *binding;
	if (is_authenticating) {
		queue->binding = weft_binding_without_ctrlr(*binding);
		queue->state = WEFT_QUEUE_AUTHENTICATING;
	} else {
		queue->state = binding->qid ? WEFT_QUEUE_IO : WEFT_QUEUE_ADMIN;
	}
	return 0;
}

static struct weft_poll_group *group_named(struct weft_note note, const char *name)
{
	return weft_poll_group_at((unsigned)weft_note_number(note, name, weft_reactor_count() - 1));
}

static int unpack_queue(struct weft_note note, bool keeps_reactor, struct weft_error *error)
{
	const struct weft_transport *transport = weft_transport_get(WEFT_TRTYPE_TCP);
	const struct weft_note tcp = weft_note_child(note, "tcp"),
			       admission = weft_note_child(note, "admission");
	struct weft_psk_proof proof;

	if (!transport)
		return weft_fail(error, -EPROTO, "the handover has a queue without its transport");

	struct weft_queue *queue = transport->ops.unpack(
		transport, tcp, weft_admission_unpack_proof(admission, &proof) ? &proof : NULL, error);

	if (!queue)
		return error->code;
	weft_queue_init(queue);
	queue->parking = WEFT_FROZEN;
	if (keeps_reactor)
		queue->group = group_named(note, "reactor");
	if (weft_queue_admit(queue, transport))
		return weft_fail(error, -ENOMEM, "there is no memory for the hosts' queues");
	if (keeps_reactor)
		weft_queue_set_home(queue, group_named(note, "home"));
	if (weft_admission_unpack(queue, admission, error) || bind_as_before(queue, note, error) ||
	    weft_commands_unpack(queue, note, error))
		return error->code;
	return transport->ops.unpack_progress(queue, tcp, error);
}

static int unpack(struct weft_note state, struct weft_error *error)
{
	bool keeps_reactors = weft_note_number(state, "reactors", UINT32_MAX) == weft_reactor_count();

	weft_target_hold_hosts(true);
	weft_note_for_each(queue, state, "queue") {
		if (unpack_queue(queue, keeps_reactors, error))
			return error->code;
	}
	return 0;
}

static void wake(void)
{
	weft_target_hold_hosts(false);
}

const struct weft_handover_part weft_queues_handover = {
	.name = "queues",
	.check_ready = check_ready,
	.pause = pause_queues,
	.check_still = check_still,
	.pack = pack,
	.resume = resume,
	.unpack = unpack,
	.wake = wake,
};
