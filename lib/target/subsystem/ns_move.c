/* A reactor finds the I/O that it still has in a former bdev by searching, so no command pays for a count. */
#include "target/subsystem/ns_move.h"

#include <errno.h>

#include "target/subsystem/access.h"

#define FIRST_PAUSE_NS WEFT_NS_PER_MS
#define LONGEST_PAUSE_NS (64 * WEFT_NS_PER_MS)

struct switchover {
	struct weft_msg msg;
	struct weft_timer timer;
	uint64_t pause_ns;
	struct weft_ns_move *ns_move;
	struct weft_poll_group *group;
	struct weft_ns_channel *channel;
	struct weft_bdev_channel *former, *next;
};

struct weft_ns_move {
	struct weft_move_owner owner;
	struct weft_move *move;
	struct weft_ns *ns;
	struct weft_ns_mover *mover;
	struct weft_bdev *destination, *mirror;
	unsigned switchovers_left;
	struct switchover switchovers[];
};

/* ---- On each reactor ---- */

static bool is_in(const struct weft_request *request, const struct weft_bdev_channel *channel)
{
	return request->is_io &&
	       (request->waiting_for == WEFT_WAIT_BDEV || request->memory == WEFT_MEMORY_DIRECT) &&
	       request->io.bdev.channel == channel;
}

static bool still_uses_former(const struct switchover *switchover)
{
	bool uses = switchover->channel->shutdown_flushes;

	weft_list_for_each(queue, &switchover->group->queues, struct weft_queue, group_link) {
		if (queue->binding.subsystem != switchover->channel->ns->subsystem || !queue->in_use)
			continue;
		weft_queue_for_each_request(request, queue) {
			/* A host that is slow to take its data need not hold the move up. */
			if (switchover->pause_ns == LONGEST_PAUSE_NS && is_in(request, switchover->former) &&
			    weft_request_can_go_on_from_copy(request))
				weft_request_go_on_from_copy(request, request->one_piece.iov_base);
			uses |= is_in(request, switchover->former);
		}
	}
	return uses;
}

static void report(struct weft_msg *msg)
{
	struct weft_ns_move *ns_move = weft_container_of(msg, struct switchover, msg)->ns_move;

	if (--ns_move->switchovers_left == 0)
		weft_move_switched(ns_move->move);
}

static void check(struct weft_timer *timer)
{
	struct switchover *switchover = weft_container_of(timer, struct switchover, timer);

	if (weft_counter_get(&switchover->channel->pins) && still_uses_former(switchover)) {
		weft_timer_start(switchover->group->reactor, timer, switchover->pause_ns, check);
		switchover->pause_ns = WEFT_MIN(2 * switchover->pause_ns, LONGEST_PAUSE_NS);
	} else {
		weft_reactor_post(weft_admin_reactor(), &switchover->msg, report);
	}
}

static void switch_channel(struct weft_msg *msg)
{
	struct switchover *switchover = weft_container_of(msg, struct switchover, msg);

	switchover->former = switchover->channel->bdev;
	switchover->channel->bdev = switchover->next;
	check(&switchover->timer);
}

/* ---- In admin context ---- */

static struct weft_ns_move *ns_move_of(struct weft_move_owner *owner)
{
	return weft_container_of(owner, struct weft_ns_move, owner);
}

static void switch_to(struct weft_move_owner *owner, struct weft_bdev *bdev)
{
	struct weft_ns_move *ns_move = ns_move_of(owner);

	if (bdev == ns_move->ns->opts.bdev)
		weft_ns_count_usage_in(ns_move->ns, bdev);
	else
		ns_move->mirror = bdev;
	ns_move->switchovers_left = weft_reactor_count();
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		struct weft_poll_group *group = weft_poll_group_at(i);

		ns_move->switchovers[i] =
			(struct switchover){ .pause_ns = FIRST_PAUSE_NS,
					     .ns_move = ns_move,
					     .group = group,
					     .channel = &ns_move->ns->channels[i],
					     .next = weft_bdev_channel(bdev, group->reactor) };
		weft_reactor_post(group->reactor, &ns_move->switchovers[i].msg, switch_channel);
	}
}

/* The copy is not the hosts' doing. */
static void copying(struct weft_move_owner *owner)
{
	weft_ns_count_usage_in(ns_move_of(owner)->ns, ns_move_of(owner)->mirror);
}

static void ended(struct weft_move_owner *owner, const char *failure)
{
	struct weft_ns_move *ns_move = ns_move_of(owner);
	struct weft_ns *ns = ns_move->ns;

	ns->move = NULL;
	if (ns->has_put_off_growth)
		weft_ns_grow(ns);
	ns_move->mover->ended(ns_move->mover, failure);
	free(ns_move);
	weft_ns_unhold(ns);
}

struct weft_move *weft_ns_start_move(struct weft_ns *ns, struct weft_bdev *destination,
				     struct weft_ns_mover *mover, struct weft_error *error)
{
	struct weft_ns_move *ns_move =
		calloc(1, sizeof(*ns_move) + weft_reactor_count() * sizeof(ns_move->switchovers[0]));

	if (!ns_move) {
		weft_fail(error, -ENOMEM, "no memory for a move");
		return NULL;
	}
	*ns_move = (struct weft_ns_move){
		.owner = { switch_to, copying, ended }, .ns = ns, .mover = mover, .destination = destination
	};
	ns_move->move = weft_move_start(ns->opts.bdev, destination, ns->blocks, &ns_move->owner, error);
	if (!ns_move->move) {
		free(ns_move);
		return NULL;
	}
	ns->move = ns_move;
	ns->holds++;
	return ns_move->move;
}

static bool is_same_appearance(struct weft_ns_appearance a, struct weft_ns_appearance b)
{
	return a.physical_block_size == b.physical_block_size &&
	       a.optimal_io_boundary == b.optimal_io_boundary && a.unmap_reads_zeroes == b.unmap_reads_zeroes;
}

bool weft_ns_bind_move(struct weft_ns *ns)
{
	struct weft_bdev *destination = ns->move->destination;
	const struct weft_ns_appearance seen = weft_ns_appearance_of(&ns->opts);

	if (!weft_move_bind(ns->move->move))
		return false;
	ns->opts.read_only |= weft_bdev_get_info(ns->opts.bdev)->read_only;
	ns->opts.bdev = destination;
	ns->opts.num_blocks = ns->blocks == weft_bdev_num_blocks(destination) ? 0 : ns->blocks;
	ns->opts.appearance = (struct weft_ns_appearance){ 0 };
	if (!is_same_appearance(seen, weft_ns_appearance_of(&ns->opts)))
		ns->opts.appearance = seen;
	weft_access_refresh_ns(ns);
	return true;
}

/* Its barrier gets to each reactor first, so no command takes a further step on one side alone. */
void weft_ns_abandon_move(struct weft_ns *ns)
{
	if (!weft_move_abort(ns->move->move, "the namespace was removed"))
		weft_move_finish(ns->move->move);
}
