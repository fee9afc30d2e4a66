#include "target/balance/policy.h"

#include "util/common.h"
#include "weft/memory.h"

#define AVERAGE_OVER_NS (800 * WEFT_NS_PER_MS)
/* Each of these three doubles when it has proved too short. */
#define QUIET_FOR_NS (5 * WEFT_NS_PER_SEC)
#define REST_NS WEFT_NS_PER_SEC
#define RETRY_NS (400 * WEFT_NS_PER_MS)
/* A move that has lasted this long was right. */
#define LASTING_NS (600 * WEFT_NS_PER_SEC)

enum {
	GAP_MIN = WEFT_LOAD_FULL * 3 / 20,
	RELIEF_MIN = WEFT_LOAD_FULL / 20,
	UNEVEN_ROUNDS = 3,
	DOUBLINGS_MAX = 6,
	RETRY_DOUBLINGS_MAX = 3,
	LIGHT_RATIO = 16,
};

struct round {
	struct weft_balance *balance;
	struct weft_balance_reactor *reactors;
	struct weft_balance_queue *queues, *end;
	uint64_t now_ns;
};

#define for_each_queue(queue, round)                                                                         \
	for (struct weft_balance_queue *queue = (round)->queues; (queue) < (round)->end; (queue)++)
#define for_each_reactor(reactor, round)                                                                     \
	for (struct weft_balance_reactor *reactor = (round)->reactors;                                       \
	     (reactor) < (round)->reactors + (round)->balance->reactor_count; (reactor)++)

/* ---- Measuring ---- */

static bool may_gather(const struct round *round, const struct weft_balance_queue *queue)
{
	return queue->can_travel && round->now_ns >= queue->history->gather_after_ns;
}

static bool tally_queues(const struct round *round)
{
	bool any_work = false;

	for_each_reactor(reactor, round)
		reactor->round = (struct weft_balance_tally){ 0 };
	for_each_queue(queue, round) {
		struct weft_balance_reactor *reactor = &round->reactors[queue->reactor];

		queue->reason = WEFT_BALANCE_STAY;
		if (!queue->history->is_known)
			reactor->loud_ns = round->now_ns;
		queue->history->is_known = true;
		reactor->round.queues++;
		reactor->round.work += queue->work;
		reactor->round.heaviest = WEFT_MAX(reactor->round.heaviest, queue->work);
		reactor->round.has_gatherable |= may_gather(round, queue);
		reactor->round.stays_awake |= queue->work && !may_gather(round, queue);
		any_work |= queue->work > 0;
	}
	return any_work;
}

static void measure(const struct round *round)
{
	uint64_t elapsed_ns = WEFT_MIN(round->now_ns - round->balance->last_round_ns, AVERAGE_OVER_NS);
	/* The past is forgotten when queues have spread, and when no more rounds will follow. */
	uint64_t weight = tally_queues(round) && !round->balance->has_spread ? elapsed_ns : AVERAGE_OVER_NS;

	for_each_reactor(reactor, round) {
		if (reactor->average > WEFT_LOAD_QUIET)
			reactor->loud_ns = round->now_ns;
		reactor->average =
			(uint32_t)((reactor->load * weight + reactor->average * (AVERAGE_OVER_NS - weight)) /
				   AVERAGE_OVER_NS);
		if (reactor->gathered_ns && reactor->load >= WEFT_LOAD_BUSY)
			reactor->average = WEFT_MAX(reactor->average, reactor->load);
		if (reactor->average > WEFT_LOAD_QUIET)
			reactor->loud_ns = round->now_ns;
		reactor->round.expected_load = reactor->average;
	}
	round->balance->last_round_ns = round->now_ns;
	round->balance->has_spread = false;
}

/* ---- Spreading ---- */

static bool may_run_on(const struct weft_balance_queue *queue, const struct weft_balance_reactor *reactor)
{
	return queue->numa_node == WEFT_NUMA_ANY || queue->numa_node == reactor->numa_node;
}

static bool may_spread(const struct round *round, const struct weft_balance_queue *queue)
{
	return queue->can_travel && round->now_ns >= queue->history->spread_after_ns;
}

static uint32_t load_of(const struct round *round, const struct weft_balance_queue *queue)
{
	const struct weft_balance_reactor *reactor = &round->reactors[queue->reactor];

	return (uint32_t)((double)reactor->average * (double)queue->work / (double)reactor->round.work);
}

/*
 * The least loaded reactor, if the queue would fill at most two thirds of the gap to it. What is left of the
 * gap is then a third of what it would take to bring the queue back.
 */
static struct weft_balance_reactor *find_relief(const struct round *round,
						const struct weft_balance_queue *queue)
{
	struct weft_balance_reactor *source = &round->reactors[queue->reactor], *best = source;

	if (WEFT_MIN(source->load, source->average) < WEFT_LOAD_BUSY || !queue->work ||
	    !may_spread(round, queue))
		return NULL;
	for_each_reactor(reactor, round) {
		if (may_run_on(queue, reactor) && reactor->load + GAP_MIN <= source->load &&
		    reactor->average + GAP_MIN <= source->average &&
		    reactor->round.expected_load < best->round.expected_load)
			best = reactor;
	}

	uint32_t gap = source->round.expected_load - best->round.expected_load;

	return best != source && 3 * load_of(round, queue) <= 2 * gap ? best : NULL;
}

/* Gathering took the hosts' cores away, so they get them back without a second look. */
static bool is_spreading(const struct weft_balance_reactor *reactor)
{
	return reactor->uneven_rounds >= (reactor->gathered_ns ? 1 : UNEVEN_ROUNDS);
}

static void spread_one(const struct round *round, struct weft_balance_queue *queue)
{
	struct weft_balance_reactor *source = &round->reactors[queue->reactor], *relief;

	if (source->gathered_ns && queue->work < source->round.heaviest / LIGHT_RATIO) {
		if (may_spread(round, queue) && queue->home != queue->reactor &&
		    may_run_on(queue, &round->reactors[queue->home])) {
			queue->reason = WEFT_BALANCE_HOME;
			queue->destination = queue->home;
		}
	} else if ((relief = find_relief(round, queue))) {
		queue->reason = WEFT_BALANCE_SPREAD;
		queue->destination = (unsigned)(relief - round->reactors);
		source->round.expected_load -= load_of(round, queue);
		relief->round.expected_load += load_of(round, queue);
		relief->loud_ns = round->now_ns;
	}
}

static void spread(const struct round *round)
{
	struct weft_balance *balance = round->balance;
	uint64_t undone_ns = 0;

	for_each_queue(queue, round) {
		if (find_relief(round, queue))
			round->reactors[queue->reactor].round.spare_load += load_of(round, queue);
	}
	for_each_reactor(reactor, round)
		reactor->uneven_rounds =
			reactor->round.spare_load >= RELIEF_MIN ? reactor->uneven_rounds + 1 : 0;
	for_each_queue(queue, round) {
		if (is_spreading(&round->reactors[queue->reactor]))
			spread_one(round, queue);
	}
	for_each_reactor(reactor, round) {
		if (!is_spreading(reactor))
			continue;
		balance->has_spread = true;
		undone_ns = WEFT_MAX(undone_ns, reactor->gathered_ns);
		reactor->loud_ns = round->now_ns;
		reactor->uneven_rounds = 0;
		reactor->gathered_ns = 0;
	}
	if (undone_ns)
		balance->regrets = round->now_ns - undone_ns < LASTING_NS
					   ? WEFT_MIN(balance->regrets + 1, DOUBLINGS_MAX)
					   : 0;
}

/* ---- Gathering ---- */

static uint64_t settled_ns(const struct round *round, const struct weft_balance_reactor *reactor)
{
	return reactor->loud_ns + (QUIET_FOR_NS << round->balance->regrets);
}

static bool is_settled(const struct round *round, const struct weft_balance_reactor *reactor)
{
	return reactor->round.queues && reactor->load <= WEFT_LOAD_QUIET &&
	       round->now_ns >= settled_ns(round, reactor);
}

/* The first on its node that keeps its own queues, and would still be quiet. Failing that, itself. */
static unsigned find_company(const struct round *round, unsigned index)
{
	const struct weft_balance_reactor *source = &round->reactors[index];

	if (!is_settled(round, source) || !source->round.has_gatherable || source->round.stays_awake)
		return index;
	for (unsigned i = 0; i < index; i++) {
		const struct weft_balance_reactor *other = &round->reactors[i];

		if (other->round.gather_on == i && other->numa_node == source->numa_node &&
		    is_settled(round, other) && other->average + source->average <= WEFT_LOAD_QUIET)
			return i;
	}
	return index;
}

static void gather(const struct round *round)
{
	for (unsigned i = 0; i < round->balance->reactor_count; i++) {
		struct weft_balance_reactor *source = &round->reactors[i];

		source->round.gather_on = find_company(round, i);
		if (source->round.gather_on == i)
			continue;
		round->reactors[source->round.gather_on].average += source->average;
		round->reactors[source->round.gather_on].gathered_ns = round->now_ns;
		source->average = 0;
		source->gathered_ns = 0;
	}
	for_each_queue(queue, round) {
		unsigned company = round->reactors[queue->reactor].round.gather_on;

		if (company != queue->reactor && may_gather(round, queue)) {
			queue->reason = WEFT_BALANCE_GATHER;
			queue->destination = company;
		}
	}
}

static uint64_t next_gathering_ns(const struct round *round)
{
	uint64_t next_ns = UINT64_MAX;
	unsigned in_use = 0;

	for_each_reactor(reactor, round) {
		in_use += reactor->round.queues > 0;
		if (reactor->round.queues && settled_ns(round, reactor) > round->now_ns)
			next_ns = WEFT_MIN(next_ns, settled_ns(round, reactor));
	}
	return in_use > 1 ? next_ns : UINT64_MAX;
}

uint64_t weft_balance_plan(struct weft_balance *balance, struct weft_balance_queue *queues, size_t count,
			   uint64_t now_ns)
{
	const struct round round = { balance, balance->reactors, queues, queues + count, now_ns };

	measure(&round);
	spread(&round);
	if (balance->never_gathers)
		return UINT64_MAX;
	gather(&round);
	return next_gathering_ns(&round);
}

/* ---- Outcomes ---- */

void weft_balance_note_moved(struct weft_queue_history *history, enum weft_balance_reason reason,
			     uint64_t now_ns)
{
	history->failures = 0;
	if (reason != WEFT_BALANCE_SPREAD)
		return;
	/* However the measurements mislead, a queue that keeps moving does so ever more seldom. */
	if (now_ns > history->spread_after_ns + (REST_NS << DOUBLINGS_MAX))
		history->spreads = 0;
	history->spread_after_ns = now_ns + (REST_NS << history->spreads);
	history->spreads = WEFT_MIN(history->spreads + 1, DOUBLINGS_MAX);
}

void weft_balance_note_stayed(struct weft_queue_history *history, enum weft_balance_reason reason,
			      uint64_t now_ns)
{
	if (reason == WEFT_BALANCE_GATHER) {
		history->gather_after_ns = now_ns + QUIET_FOR_NS;
		return;
	}
	history->spread_after_ns = now_ns + (RETRY_NS << history->failures);
	history->failures = WEFT_MIN(history->failures + 1, RETRY_DOUBLINGS_MAX);
}
