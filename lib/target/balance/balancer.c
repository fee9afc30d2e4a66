#include "target/balance/balancer.h"

#include <errno.h>

#include "reactor/runtime.h"
#include "target/balance/relocation.h"
#include "target/queue/placement.h"
#include "target/subsystem/ctrlr.h"
#include "target/subsystem/ns.h"
#include "target/subsystem/queues.h"

#define ROUND_NS (100 * WEFT_NS_PER_MS)
/* A round looks at every queue, so with very many it comes more seldom. */
#define ROUND_PER_QUEUE_NS (25 * WEFT_NS_PER_US)
/* A busy queue would seldom be without such a disk's I/O for long enough to move. */
#define SLOW_DISK_NS (300 * WEFT_NS_PER_US)

enum {
	LAST_MOVES_MS = 5000
};

static struct {
	bool is_started, is_held, never_gathers;
	struct weft_timer timer;
	struct weft_balance policy;
	uint64_t measured_ns;
	uint64_t busy_ns[WEFT_REACTORS_MAX]; /* then */
	struct weft_balance_reactor reactors[WEFT_REACTORS_MAX];
} balancer;

/* ---- Measuring ---- */

static void measure_reactors(uint64_t now_ns)
{
	double elapsed_ns = (double)WEFT_MAX(now_ns - balancer.measured_ns, 1);

	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		const struct weft_reactor_info info = weft_reactor_get_info(weft_reactor_at(i));
		double share = (double)(info.busy_ns - balancer.busy_ns[i]) / elapsed_ns;

		balancer.reactors[i].numa_node = info.numa_node;
		balancer.reactors[i].load = (uint32_t)(WEFT_MIN(share, 1.0) * WEFT_LOAD_FULL);
		balancer.busy_ns[i] = info.busy_ns;
	}
	balancer.measured_ns = now_ns;
}

static struct weft_balance_queue measure_queue(struct weft_queue *queue)
{
	uint64_t before = queue->admin.measured_work;

	queue->admin.measured_work = weft_counter_get(&queue->load.work);
	return (struct weft_balance_queue){
		.reactor = weft_reactor_index(queue->admin.group->reactor),
		.home = weft_reactor_index(queue->admin.home->reactor),
		.numa_node = queue->admin.numa_node,
		.can_travel = weft_relocation_is_possible(queue),
		.work = queue->admin.measured_work - before,
		.history = &queue->admin.history,
	};
}

static size_t count_io_queues(void)
{
	size_t count = 0;

	for (unsigned i = 0; i < weft_reactor_count(); i++)
		count += weft_poll_group_at(i)->admin.current_io_queues;
	return count;
}

/* ---- Queues that would be slow to spread again are not gathered ---- */

static bool has_quick_disks(const struct weft_subsystem *subsystem)
{
	static const enum weft_bdev_op ops[] = { WEFT_BDEV_READ, WEFT_BDEV_WRITE };
	bool is_known = false;

	for (const struct weft_ns *ns = NULL; (ns = weft_ns_after(subsystem, ns ? ns->opts.nsid : 0));) {
		const struct weft_bdev_stats totals = weft_bdev_get_totals(ns->opts.bdev);

		for (size_t i = 0; i < WEFT_COUNT_OF(ops); i++) {
			const struct weft_bdev_op_stats *op = &totals.op[ops[i]];

			if (op->ops && op->latency_ns / op->ops >= SLOW_DISK_NS)
				return false;
			is_known |= op->ops > 0;
		}
	}
	return is_known;
}

static void keep_apart_if_slow(const struct weft_subsystem *subsystem, uint64_t now_ns)
{
	bool is_judged = false;

	weft_list_for_each(ctrlr, &subsystem->ctrlrs, struct weft_ctrlr, link) {
		weft_list_for_each(queue, &ctrlr->queues, struct weft_queue, admin.ctrlr_link) {
			if (!queue->admin.move.destination || queue->admin.move.reason != WEFT_BALANCE_GATHER)
				continue;
			if (!is_judged && has_quick_disks(subsystem))
				return;
			is_judged = true;
			weft_relocation_withdraw(queue);
			weft_balance_note_stayed(&queue->admin.history, WEFT_BALANCE_GATHER, now_ns);
		}
	}
}

/* ---- Rounds ---- */

static void carry_out(const struct weft_balance_queue *plan, size_t count, uint64_t now_ns)
{
	bool gathers = false;

	for (const struct weft_balance_queue *each = plan; each < plan + count; each++) {
		if (each->reason != WEFT_BALANCE_STAY)
			weft_relocation_ask(
				weft_container_of(each->history, struct weft_queue, admin.history),
				weft_poll_group_at(each->destination), each->reason);
		gathers |= each->reason == WEFT_BALANCE_GATHER;
	}
	for (const struct weft_subsystem *each = NULL; gathers && (each = weft_subsystem_next(each));)
		keep_apart_if_slow(each, now_ns);
	weft_relocations_start();
}

/* Returns when the next round is due even if no command comes, or 0 for the usual time. */
static uint64_t balance(struct weft_balance_queue *plan, uint64_t now_ns)
{
	size_t count = 0;
	bool any_work = false;

	measure_reactors(now_ns);
	for (struct weft_queue *queue = NULL; (queue = weft_queue_next(queue));) {
		if (queue->admin.binding.ctrlr && queue->admin.binding.qid) {
			plan[count] = measure_queue(queue);
			any_work |= plan[count++].work > 0;
		}
	}

	uint64_t due_ns = weft_balance_plan(&balancer.policy, plan, count, now_ns);

	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		uint32_t load = WEFT_MIN(balancer.reactors[i].load, balancer.reactors[i].average);

		weft_poll_group_at(i)->admin.busy_percent =
			any_work && load >= WEFT_LOAD_BUSY ? load / (WEFT_LOAD_FULL / 100) : 0;
	}
	carry_out(plan, count, now_ns);
	return any_work || !weft_relocations_are_over() ? 0 : due_ns;
}

static uint64_t round_ns(void)
{
	return WEFT_MAX(ROUND_NS, count_io_queues() * ROUND_PER_QUEUE_NS);
}

static void run_round(struct weft_timer *timer)
{
	uint64_t now_ns = weft_reactor_now_ns(weft_admin_reactor());
	struct weft_balance_queue *plan =
		weft_relocations_are_over() ? malloc((count_io_queues() + 1) * sizeof(*plan)) : NULL;
	uint64_t due_ns = plan ? balance(plan, now_ns) : 0;

	free(plan);
	weft_load_listen(due_ns);
	if (due_ns != UINT64_MAX)
		weft_timer_start(weft_admin_reactor(), timer, due_ns ? due_ns - now_ns : round_ns(),
				 run_round);
}

void weft_balancer_wake(void)
{
	if (!balancer.is_started || balancer.is_held)
		return;
	balancer.policy.last_round_ns = weft_reactor_now_ns(weft_admin_reactor());
	measure_reactors(balancer.policy.last_round_ns);
	weft_timer_start(weft_admin_reactor(), &balancer.timer, round_ns(), run_round);
}

void weft_balancer_start(void)
{
	memset(balancer.reactors, 0, weft_reactor_count() * sizeof(balancer.reactors[0]));
	balancer.policy = (struct weft_balance){ .reactors = balancer.reactors,
						 .reactor_count = weft_reactor_count(),
						 .never_gathers = balancer.never_gathers };
	balancer.is_started = weft_reactor_count() > 1;
	weft_load_listen(balancer.is_started);
}

void weft_balancer_never_gather(void)
{
	balancer.never_gathers = true;
}

static void halt(void)
{
	weft_timer_stop(weft_admin_reactor(), &balancer.timer);
	weft_relocations_withdraw();
}

void weft_balancer_stop(void)
{
	balancer.is_started = false;
	halt();
}

/* ---- In a live upgrade ---- */

static const struct weft_note_member stats_members[] = {
	WEFT_NOTE_MEMBER(NUMBER, "moved", struct weft_relocation_stats, moved),
	WEFT_NOTE_MEMBER(NUMBER, "abandoned", struct weft_relocation_stats, abandoned),
	WEFT_NOTE_MEMBER(NUMBER, "held_ns", struct weft_relocation_stats, held_ns),
	WEFT_NOTE_MEMBER(NUMBER, "longest_held_ns", struct weft_relocation_stats, longest_held_ns),
	{ 0 },
};

static bool moves_are_over(void *arg)
{
	return weft_relocations_are_over();
}

static int hold(struct weft_error *error)
{
	balancer.is_held = true;
	halt();
	if (weft_admin_wait(moves_are_over, NULL, LAST_MOVES_MS))
		return 0;
	return weft_fail(error, -ETIMEDOUT,
			 "a queue is moving between reactors, and one of them does not answer");
}

static void pack(struct weft_parcel *out)
{
	weft_note_put_members(out, stats_members, &weft_relocation_stats);
}

static int expect(struct weft_note description, struct weft_error *error)
{
	return hold(error);
}

static int unpack(struct weft_note state, struct weft_error *error)
{
	weft_note_get_members(state, stats_members, &weft_relocation_stats);
	return 0;
}

static void go_on(void)
{
	balancer.is_held = false;
	weft_balancer_wake();
}

/* Queues that had gathered are as quick to spread as they were. */
static void follow(void)
{
	for (unsigned i = 0; balancer.is_started && i < weft_reactor_count(); i++) {
		if (weft_poll_group_at(i)->admin.queues_away < 0)
			balancer.reactors[i].gathered_ns = weft_reactor_now_ns(weft_admin_reactor());
	}
	go_on();
}

const struct weft_handover_part weft_balance_handover = {
	.name = "balance",
	.hold = hold,
	.pack = pack,
	.resume = go_on,
	.expect = expect,
	.unpack = unpack,
	.follow = follow,
};
