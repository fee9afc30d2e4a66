/*
 * Queues are moved between reactors at any step, and all are parked and resumed as in an upgrade that fails.
 * Neither gives anybody cause to fail.
 */
#include "story.h"
#include "target/balance/balancer.h"
#include "target/balance/relocation.h"
#include "target/handover/park.h"
#include "target/handover/queues.h"
#include "target/queue/barrier.h"
#include "target/subsystem/queues.h"

/* ---- One thread runs everything, so touching another reactor's queue would otherwise do no harm. ---- */

static void require_on(const struct weft_reactor *reactor)
{
	SIM_REQUIRE(reactor, "a queue was touched between two reactors");
	SIM_REQUIRE(reactor == sim_running_reactor, "a queue was touched by another than its own reactor");
}

SIM_WRAP(void, weft_queue_close, struct weft_queue *queue, const char *reason)
{
	require_on(queue->reactor);
	__real_weft_queue_close(queue, reason);
}

SIM_WRAP(bool, weft_request_cancel, struct weft_request *request, uint16_t status)
{
	require_on(request->queue->reactor);
	if (request->is_set_aside)
		SIM_EVENT("command cancelled while set aside", "status %#x", status);
	return __real_weft_request_cancel(request, status);
}

SIM_WRAP(void, weft_request_complete, struct weft_request *request, uint16_t status)
{
	require_on(request->queue->reactor);
	__real_weft_request_complete(request, status);
}

SIM_WRAP(void, weft_request_release, struct weft_request *request)
{
	require_on(request->queue->reactor);
	__real_weft_request_release(request);
}

/* ---- Every barrier must meet a moving queue at one end or the other. ---- */

struct journey {
	struct journey *next;
	const struct weft_queue *queue;
	unsigned barriers_met;
};

static unsigned *barriers_seen_here(void)
{
	return &story.barriers_seen[weft_reactor_index(sim_running_reactor)];
}

static void count_barrier(struct weft_msg *msg)
{
	++*barriers_seen_here();
}

SIM_WRAP(void, weft_barrier_start, struct weft_barrier *barrier)
{
	__real_weft_barrier_start(barrier);
	for (unsigned i = 0; i < weft_reactor_count(); i++)
		weft_reactor_post(weft_reactor_at(i), sim_allocate(sizeof(struct weft_msg)), count_barrier);
}

static void begin_journey(const struct weft_queue *queue)
{
	struct journey *journey = sim_allocate(sizeof(*journey));

	*journey = (struct journey){ story.journeys, queue, *barriers_seen_here() };
	story.journeys = journey;
}

SIM_WRAP(void, weft_queue_join, struct weft_queue *queue, struct weft_poll_group *group)
{
	const struct journey *journey = story.journeys;

	while (journey->queue != queue)
		journey = journey->next;
	SIM_REQUIRE(*barriers_seen_here() <= journey->barriers_met, "a queue has slipped past a barrier");
	__real_weft_queue_join(queue, group);
}

/* ---- What a queue takes along ---- */

static void inspect_luggage(const struct weft_request *request)
{
	SIM_REQUIRE(!request->account &&
			    (request->memory == WEFT_MEMORY_NONE || request->memory == WEFT_MEMORY_HEAP),
		    "a command left its reactor with that reactor's memory");
	if (request->waiting_for == WEFT_WAIT_HOST_DATA)
		SIM_EVENT("moved while awaiting data", "command %u", request->cmd.cid);
	else if (request->waiting_for == WEFT_WAIT_SEND && request->partly_sent)
		SIM_EVENT("moved in mid-response", "command %u", request->cmd.cid);
	else if (request->waiting_for == WEFT_WAIT_RESUME && request->cmd.flags & WEFT_NVME_CMD_FUSE_MASK)
		SIM_EVENT("moved with a fused command", "command %u", request->cmd.cid);
	else if (request->waiting_for == WEFT_WAIT_RESUME)
		SIM_EVENT("moved with a waiting command", "command %u", request->cmd.cid);
}

SIM_WRAP(bool, weft_queue_leave, struct weft_queue *queue)
{
	if (!__real_weft_queue_leave(queue))
		return false;
	SIM_EVENT("queue left its reactor", "queue %u of %s", queue->binding.qid,
		  queue->binding.view->hostnqn);
	weft_queue_for_each_request(request, queue)
		inspect_luggage(request);
	SIM_REQUIRE(!queue->answered, "a queue left its reactor with zero-copy sends under way");
	begin_journey(queue);
	queue->reactor = NULL;
	queue->group = NULL;
	/* The admin reactor may do this in the middle of another's turn. */
	if (sim_one_in(8))
		weft_relocation_pin(queue);
	return true;
}

/* ---- The fiber ---- */

static void let_others_run(void)
{
	weft_admin_unlock();
	sim_sleep_steps(sim_below(SIM_PICK(4, 20, 100)), 2 * MS);
	weft_admin_lock();
}

static bool passes_soon(int (*check)(struct weft_error *))
{
	struct weft_error error;

	for (unsigned looks = sim_below(12); looks; looks--) {
		if (check(&error) == 0)
			return true;
		let_others_run();
	}
	return false;
}

static void park_all(void)
{
	const struct weft_handover_part *queues = &weft_queues_handover;
	struct weft_error error;

	story.is_parked = true;
	SIM_REQUIRE(weft_balance_handover.hold(&error) == 0, "%s", error.text);
	passes_soon(queues->check_ready);
	SIM_EVENT("all queues parked", "as for an upgrade");
	queues->pause();
	if (passes_soon(queues->check_still))
		SIM_EVENT("all queues still", "and the upgrade fails");
	queues->resume();
	weft_balance_handover.resume();
	story.is_parked = false;
}

void sim_mover_move_some(void)
{
	uint32_t odds = story.is_parked ? 0 : SIM_PICK(1, 2, 4);

	for (struct weft_queue *queue = NULL; (queue = weft_queue_next(queue));) {
		if (weft_relocation_is_possible(queue) && sim_one_in(odds))
			weft_relocation_ask(queue, weft_poll_group_at(sim_below(weft_reactor_count())),
					    WEFT_BALANCE_HOME);
	}
	weft_relocations_start();
}

void sim_mover_shuffle(struct sim_fiber *fiber)
{
	uint32_t pace = SIM_PICK(10, 40, 150), parking_odds = SIM_PICK(0, 3, 10, 30);

	for (unsigned rounds = SIM_PICK(0, 10, 40, 100); rounds; rounds--) {
		sim_sleep_steps(sim_below(pace), SIM_PICK(MS, 50 * MS, SECONDS));
		if (story.has_moved_enough)
			return;
		weft_admin_lock();
		if (sim_one_in(parking_odds))
			park_all();
		else
			sim_mover_move_some();
		weft_admin_unlock();
	}
}
