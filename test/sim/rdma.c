/* RDMA: joins a queue pair of the host library to one of the target, each of which sees a fake peer. */
#include <errno.h>

#include "../unit/support/fake_rdma_objects.h"
#include "system.h"

enum {
	REJECTED_NO_LISTENER = 8,
	REJECTED_BY_CONSUMER = 28,
};

enum stage {
	RESOLVING,
	REQUESTED,
	ESTABLISHED,
};

/* What one program's queue pair is connected to. Its actor carries out the work that is posted there. */
struct end {
	struct fake_peer peer;
	struct sim_actor actor;
	struct link *link;
	struct end *other;
};

struct link {
	struct sim_cable cable;
	struct end host, target;
	enum stage stage;
	struct weft_list link;
};

static struct {
	struct fake_device *device; /* NULL in a story without RDMA */
	struct fake_traits traits;
	struct weft_list links;
	unsigned slowness;
	bool verb_will_fail;
} fabric;

static struct end *end_of(struct fake_peer *peer)
{
	return weft_container_of(peer, struct end, peer);
}

static struct fake_qp *qp_of(const struct end *end)
{
	return end->peer.id ? end->peer.id->qp : NULL;
}

static bool is_live(const struct end *end)
{
	const struct fake_qp *qp = qp_of(end);

	return qp && end->peer.state == FAKE_PEER_CONNECTED && !qp->failed && qp->object.device->present;
}

static bool has_left(const struct end *end)
{
	return !end->peer.id || end->peer.state == FAKE_PEER_CLOSED || end->peer.state == FAKE_PEER_REJECTED;
}

static void receive(struct fake_peer *peer, const void *message, size_t size, const uint32_t *invalidated)
{
	SIM_TRACE("a message of %zu bytes crosses", size);
	SIM_REQUIRE(fake_peer_send(&end_of(peer)->other->peer, message, size), "a message found no receive");
}

static void *reach(struct fake_peer *peer, uint32_t key, uint64_t address, uint32_t length, bool writing)
{
	void *memory = fake_peer_reach(&end_of(peer)->other->peer, key, address, length, writing);

	SIM_TRACE("an RDMA %s of %u bytes crosses", writing ? "WRITE" : "READ", length);
	SIM_REQUIRE(memory, "the target reached for memory that its host had not offered");
	return memory;
}

/* Whether the work request that the fake would finish next is a message that has nowhere to go yet. */
static bool lacks_receive(const struct end *end)
{
	struct fake_qp *to = qp_of(end->other);

	if (to->qp.srq ? FAKE_OF(srq, to->qp.srq)->receives.count : to->receives.count)
		return false;
	weft_list_for_each(work, &qp_of(end)->sends, struct fake_work, link) {
		if (work->send.opcode != IBV_WR_RDMA_READ || !fabric.traits.iwarp)
			return work->send.opcode != IBV_WR_RDMA_READ &&
			       work->send.opcode != IBV_WR_RDMA_WRITE;
	}
	return false;
}

static bool can_send(const struct end *end)
{
	if (!is_live(end) || weft_list_empty(&qp_of(end)->sends))
		return false;

	bool must_wait = is_live(end->other) && lacks_receive(end);

	SIM_REQUIRE(!must_wait || end != &end->link->host || !qp_of(end->other)->qp.srq,
		    "a command found the target's shared receive queue empty");
	return !must_wait;
}

static bool owes_flush(const struct end *end)
{
	const struct fake_qp *qp = qp_of(end);

	return qp && qp->failed && !qp->flushed && qp->object.device->present;
}

/* Whether the connection manager has something to tell this end. */
static bool has_news(const struct end *end)
{
	const struct link *link = end->link;

	if (link->stage == RESOLVING)
		return end == &link->target && link->host.peer.reply_size && !has_left(&link->host);
	if (has_left(end))
		return false;
	if (link->stage == REQUESTED && end == &link->host)
		return link->target.peer.state != FAKE_PEER_CONNECTING;
	return has_left(end->other);
}

static void request(struct link *link)
{
	struct fake_peer *host = &link->host.peer;
	struct weft_address address;

	weft_address_set(&address, WEFT_TRTYPE_RDMA, rdma_get_local_addr(&host->id->id));
	link->stage = REQUESTED;
	fake_peer_connect(&link->target.peer, &address, host->reply, host->reply_size, host->read_depth);
}

static void answer(struct link *link)
{
	struct fake_peer *host = &link->host.peer, *target = &link->target.peer;
	bool accepted = target->state != FAKE_PEER_REJECTED;

	if (!host->id->qp)
		return;

	struct fake_event *event =
		fake_id_report(host->id, accepted ? RDMA_CM_EVENT_ESTABLISHED : RDMA_CM_EVENT_REJECTED);

	link->stage = ESTABLISHED;
	host->state = accepted ? FAKE_PEER_CONNECTED : FAKE_PEER_REJECTED;
	host->id->qp->ready = accepted;
	event->cm.status = accepted ? 0 : target->reply_size ? REJECTED_BY_CONSUMER : REJECTED_NO_LISTENER;
	event->cm.param.conn.private_data = memcpy(event->private_data, target->reply, target->reply_size);
	event->cm.param.conn.private_data_len = target->reply_size;
}

static void pass_news(struct end *end)
{
	struct link *link = end->link;

	if (link->stage == RESOLVING)
		request(link);
	else if (link->stage == REQUESTED && end == &link->host)
		answer(link);
	else
		fake_peer_disconnect(&end->peer);
}

static void carry(struct sim_actor *actor)
{
	struct end *end = weft_container_of(actor, struct end, actor);

	if (owes_flush(end))
		fake_qp_flush(qp_of(end));
	if (!sim_cable_carries(&end->link->cable, actor))
		return;
	if (has_news(end) && (!can_send(end) || sim_one_in(2))) {
		pass_news(end);
	} else if (can_send(end) && !is_live(end->other)) {
		SIM_EVENT("RDMA retries exhausted", "the other end has stopped");
		fake_peer_fail(&end->peer, IBV_WC_RETRY_EXC_ERR);
	} else {
		for (unsigned count = SIM_PICK(1, 2, 8, 64); count && can_send(end) && is_live(end->other);
		     count--)
			fake_peer_take(&end->peer, 1);
	}
	sim_cable_tell_host(&end->link->cable);
}

static void notice(struct end *end)
{
	if (owes_flush(end) || (!end->link->cable.severed && (can_send(end) || has_news(end))))
		sim_wake(&end->actor);
}

void sim_rdma_notice(void)
{
	if (!fabric.device)
		return;
	if (fabric.verb_will_fail && fake_rdma_fault_met()) {
		fabric.verb_will_fail = false;
		SIM_EVENT("verb failed", "%s", fake_rdma_fault_met());
	}
	weft_list_for_each_safe(link, &fabric.links, struct link, link) {
		if (!weft_list_linked(&link->host.actor.link))
			notice(&link->host);
		if (!weft_list_linked(&link->target.actor.link))
			notice(&link->target);
		if (!link->host.peer.id)
			weft_list_remove(&link->cable.link);
		if (!link->host.peer.id && !link->target.peer.id)
			weft_list_remove(&link->link);
	}
}

/* The host library reads no asynchronous events, so only a failed work request can tell it. */
static void reset(struct sim_cable *cable)
{
	struct link *link = weft_container_of(cable, struct link, cable);
	struct end *end = sim_one_in(2) ? &link->host : &link->target;

	if (sim_one_in(4) && is_live(&link->target))
		fake_peer_send_part(&link->target.peer);
	if (end == &link->host && is_live(end) && is_live(end->other))
		fake_peer_fail(&end->peer, IBV_WC_RETRY_EXC_ERR);
	fake_peer_fail(&link->target.peer, IBV_WC_RETRY_EXC_ERR);
}

static void init_end(struct link *link, struct end *end, struct end *other)
{
	end->peer.receive = receive;
	end->peer.access = reach;
	end->peer.slow_flush = sim_one_in(2);
	end->link = link;
	end->other = other;
	sim_actor_init(&end->actor, "fabric", carry);
	end->actor.slowness = fabric.slowness;
}

static struct fake_peer *make_link(void)
{
	struct link *link = sim_allocate(sizeof(*link));

	sim_cable_init(&link->cable, reset);
	init_end(link, &link->host, &link->target);
	init_end(link, &link->target, &link->host);
	weft_list_append(&fabric.links, &link->link);
	return &link->host.peer;
}

void sim_rdma_start(void)
{
	struct fake_traits *traits = &fabric.traits;

	sim_on_reactor = fake_rdma_on_reactor;
	*traits = (struct fake_traits){ .serves_host = true };
	traits->iwarp = sim_one_in(4);
	traits->no_srq = sim_one_in(4);
	traits->no_inline = sim_one_in(4);
	traits->no_last_wqe_event = sim_one_in(4);
	traits->no_receive_flush = sim_one_in(4);
	traits->shuffles_flushes = sim_one_in(4);
	traits->keeps_completions = sim_one_in(4);
	traits->vendor_id = SIM_PICK(0, 0, 0, FAKE_BROADCOM);
	traits->extended = SIM_PICK(FAKE_EXTENDED_ALL, FAKE_EXTENDED_ALL, FAKE_EXTENDED_NONE,
				    FAKE_EXTENDED_REFUSES_INVALIDATE, FAKE_EXTENDED_OMITS_INVALIDATE);
	traits->max_sge = SIM_PICK(0, 1, 2, 4);
	traits->max_sge_rd = SIM_PICK(0, 1);
	traits->max_qp_wr = SIM_PICK(0, 0, 40);
	traits->max_reads = SIM_PICK(0, 1, 2);
	fabric.slowness = SIM_PICK(0, 0, 1, 3);
	fabric.verb_will_fail = false;
	weft_list_init(&fabric.links);
	fabric.device = fake_device_add(1, *traits);
	fake_listener = (struct fake_listener){ .make_peer = make_link, .silent = true };
}

void sim_rdma_finish(void)
{
	fake_rdma_finish();
	fabric.device = NULL;
}

void sim_rdma_fail_a_verb(void)
{
	fabric.verb_will_fail = true;
	fake_rdma_set_fault((struct fake_fault){ .skip = sim_below(40), .error = ENOMEM });
}

void sim_rdma_spare_verbs(void)
{
	fake_rdma_clear_fault();
}

void sim_rdma_replug(void)
{
	SIM_EVENT("RDMA device replugged", "fake1");
	fake_device_remove(fabric.device);
	fabric.device = fake_device_add(1, fabric.traits);
}
