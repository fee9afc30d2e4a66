#include "target/io/rate_limit.h"

#include "bdev/limits.h"
#include "bdev/rate_limiter.h"
#include "target/io/io.h"
#include "target/io/memory.h"
#include "target/subsystem/tenant.h"

#define SHORTEST_PAUSE_NS (50 * UINT64_C(1000))
#define LONGEST_PAUSE_NS (10 * WEFT_NS_PER_MS) /* the limits may change meanwhile */

enum {
	USUAL_STOPS = 2
};

struct stop {
	struct weft_rate_limiter *limiter; /* held */
	uint64_t bytes;
	bool writes;
};

/* On the heap, so that requests which never wait are the smaller for it, and so that it can outlive one. */
struct weft_rate_wait {
	struct weft_throttled throttled;
	struct weft_request *request; /* NULL if that was cancelled while `msg` was on its way */
	struct weft_rate_timer *timer;
	uint64_t since_ns; /* at that timer's limiter */
	struct weft_msg msg;
	size_t stop_count, next_stop;
	struct stop stops[];
};

static void free_wait(struct weft_rate_wait *wait)
{
	for (size_t i = 0; i < wait->stop_count; i++)
		weft_rate_limiter_release(wait->stops[i].limiter);
	free(wait);
}

static void stop_waiting(struct weft_request *request)
{
	struct weft_rate_timer *timer = request->rate_wait->timer;

	weft_counter_add(&timer->held, 1);
	weft_counter_add(&timer->held_ns, weft_reactor_now_ns(timer->reactor) - request->rate_wait->since_ns);
	weft_counter_sub(&timer->waiting, 1);
	if (weft_counter_get(&timer->waiting) == 0)
		weft_timer_stop(timer->reactor, &timer->timer);
	weft_request_unpin(request);
}

static bool pass_stops(struct weft_rate_wait *wait, struct weft_ns *ns);

static void resume(struct weft_msg *msg)
{
	struct weft_rate_wait *wait = weft_container_of(msg, struct weft_rate_wait, msg);
	struct weft_request *request = wait->request;

	if (request) {
		uint16_t refusal = weft_io_refusal(request);
		struct weft_ns *ns = request->io.channel->ns;

		stop_waiting(request);
		if (refusal)
			weft_request_complete(request, refusal);
		else if (pass_stops(wait, ns))
			weft_request_go_on(request, ns);
		else
			return;
	}
	free_wait(wait);
}

void weft_rate_limit_cancel(struct weft_request *request, uint16_t status)
{
	struct weft_rate_wait *wait = request->rate_wait;

	stop_waiting(request);
	if (weft_throttle_withdraw(wait->timer->throttle, &wait->throttled))
		free_wait(wait);
	else
		wait->request = NULL;
	weft_request_end_cancelled(request, status);
}

static void let_through(struct weft_timer *due)
{
	struct weft_rate_timer *timer = weft_container_of(due, struct weft_rate_timer, timer);
	struct weft_list through = WEFT_LIST_INIT(through);
	uint64_t wait_ns =
		weft_throttle_release(timer->throttle, weft_reactor_now_ns(timer->reactor), &through);

	weft_list_for_each_safe(wait, &through, struct weft_rate_wait, throttled.in_flow)
		weft_reactor_post(wait->timer->reactor, &wait->msg, resume);
	weft_timer_start(timer->reactor, due,
			 WEFT_MIN(WEFT_MAX(wait_ns, SHORTEST_PAUSE_NS), LONGEST_PAUSE_NS), let_through);
}

/* False if it waits at one. */
static bool pass_stops(struct weft_rate_wait *wait, struct weft_ns *ns)
{
	struct weft_request *request = wait->request;
	struct weft_reactor *reactor = request->queue->reactor;

	while (wait->next_stop < wait->stop_count) {
		const struct stop *stop = &wait->stops[wait->next_stop++];

		wait->throttled.bytes = stop->bytes;
		wait->throttled.writes = stop->writes;
		wait->timer = &stop->limiter->timers[weft_reactor_index(reactor)];
		if (weft_throttle_enter(&stop->limiter->throttle, &wait->throttled,
					weft_reactor_now_ns(reactor)))
			continue;
		request->waiting_for = WEFT_WAIT_RATE_LIMIT;
		request->turn = request->queue->turns++;
		request->rate_wait = wait;
		weft_request_pin(request, weft_ns_channel(ns, reactor));
		wait->since_ns = weft_reactor_now_ns(reactor);
		weft_counter_add(&wait->timer->waiting, 1);
		/* It may be due long before the timer is. */
		let_through(&wait->timer->timer);
		return false;
	}
	return true;
}

struct route {
	struct weft_rate_wait *wait;
	size_t room;
	bool lacks_memory;
	/* For the stops that are added next: */
	uint64_t bytes_per_block;
	bool writes;
};

static void add_stop(struct weft_rate_limiter *limiter, uint64_t blocks, void *arg)
{
	struct route *route = arg;
	struct weft_rate_wait *wait = route->wait;

	/* Two bases may stand on one bdev. */
	for (size_t i = 0; i < wait->stop_count; i++) {
		if (wait->stops[i].limiter != limiter)
			continue;
		if (wait->stops[i].writes == route->writes)
			wait->stops[i].bytes += blocks * route->bytes_per_block;
		return;
	}
	if (wait->stop_count == route->room) {
		wait = realloc(wait, sizeof(*wait) + 2 * route->room * sizeof(wait->stops[0]));
		if (!wait) {
			route->lacks_memory = true;
			return;
		}
		route->wait = wait;
		route->room *= 2;
	}
	limiter->holds++;
	wait->stops[wait->stop_count++] =
		(struct stop){ limiter, blocks * route->bytes_per_block, route->writes };
}

static void plan_route(struct route *route, const struct weft_request *request, struct weft_ns *ns)
{
	struct weft_rate_limiter *hosts = request->queue->binding.ctrlr->tenant->limiter;
	struct weft_bdev_channel *channel = weft_ns_channel(ns, request->queue->reactor)->bdev;
	/* A deallocation's ranges have not arrived yet, so it may reach any bdev. */
	bool deallocates = request->io.bdev.op == WEFT_BDEV_UNMAP;
	uint64_t lba = deallocates ? 0 : weft_cmd_lba(&request->cmd);
	uint64_t blocks = deallocates ? ns->blocks : request->io.bdev.blocks;

	if (!deallocates && request->io.bdev.op != WEFT_BDEV_WRITE_ZEROES)
		route->bytes_per_block = UINT64_C(1) << ns->block_shift;
	route->writes = request->barred_by & WEFT_ACCESS_READ_ONLY;
	if (hosts)
		add_stop(hosts, blocks, route);
	weft_bdev_visit_limiters(channel, lba, blocks, add_stop, route);
	if (request->cmd.opcode != WEFT_NVME_COPY)
		return;
	/* To a bdev that has only its source, a Copy is a read. */
	route->writes = false;
	weft_bdev_visit_limiters(channel, request->io.source_lba, blocks, add_stop, route);
}

uint16_t weft_rate_limit_admit(struct weft_request *request, struct weft_ns *ns)
{
	struct route route = { malloc(sizeof(*route.wait) + USUAL_STOPS * sizeof(struct stop)), USUAL_STOPS };

	request->is_limited = false;
	if (!route.wait)
		return WEFT_NVME_INTERNAL_ERROR;
	*route.wait = (struct weft_rate_wait){ .throttled.flow = request->queue->binding.ctrlr->tenant,
					       .request = request };
	plan_route(&route, request, ns);
	if (!route.lacks_memory && !pass_stops(route.wait, ns))
		return WEFT_REQUEST_KEPT;
	free_wait(route.wait);
	return route.lacks_memory ? WEFT_NVME_INTERNAL_ERROR : WEFT_NVME_SUCCESS;
}
