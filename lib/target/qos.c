#include "target/qos.h"

#include <errno.h>

#include "target/commands.h"
#include "target/io.h"
#include "target/tenant.h"

#define SHORTEST_PAUSE_NS (50 * UINT64_C(1000))
#define LONGEST_PAUSE_NS (10 * WEFT_NS_PER_MS) /* the limits may change meanwhile */

/* A reactor with requests at a gate keeps its time, and lets through those of any reactor. */
struct weft_gatekeeper {
	_Alignas(WEFT_CACHE_LINE) struct weft_timer timer;
	struct weft_reactor *reactor;
	struct weft_throttle *throttle;
	uint32_t waiting;
};

struct weft_gate {
	struct weft_throttle throttle;
	struct weft_gatekeeper keepers[];
};

static struct weft_gate *make_gate(void)
{
	struct weft_gate *gate =
		weft_calloc_lines(sizeof(*gate) + weft_reactor_count() * sizeof(gate->keepers[0]));

	if (!gate)
		return NULL;
	weft_throttle_init(&gate->throttle);
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		gate->keepers[i].reactor = weft_reactor_at(i);
		gate->keepers[i].throttle = &gate->throttle;
	}
	return gate;
}

int weft_gate_set(_Atomic(struct weft_gate *) *gate, const struct weft_rate_limits *limits,
		  struct weft_error *error)
{
	if (!*gate && weft_is_zero(limits, sizeof(*limits)))
		return 0;
	if (!*gate && !(*gate = make_gate()))
		return weft_fail(error, -ENOMEM, "no memory for a limit");
	weft_throttle_set(&(*gate)->throttle, limits);
	return 0;
}

void weft_gate_free(struct weft_gate *gate)
{
	free(gate);
}

/* Only admin context writes the limits. */
static bool has_limits(const struct weft_gate *gate)
{
	return gate && !weft_is_zero(&gate->throttle.limits, sizeof(gate->throttle.limits));
}

bool weft_qos_applies(const struct weft_ctrlr *ctrlr, const struct weft_ns *ns)
{
	return has_limits(ctrlr->tenant->gate) || has_limits(ns->gate);
}

static void resume(struct weft_msg *msg)
{
	struct weft_request *request = weft_container_of(msg, struct weft_request, io.qos.msg);
	struct weft_gatekeeper *keeper = request->io.qos.keeper;

	if (--keeper->waiting == 0)
		weft_timer_stop(keeper->reactor, &keeper->timer);
	request->io.gates &= ~WEFT_QOS_WAITING;
	request->io.verdict = weft_io_interruption(request);
	weft_ns_unpin(request->io.slot);
	request->io.slot = NULL;
	weft_io_execute(request);
}

static void let_through(struct weft_timer *timer)
{
	struct weft_gatekeeper *keeper = weft_container_of(timer, struct weft_gatekeeper, timer);
	struct weft_list through = WEFT_LIST_INIT(through);
	uint64_t wait_ns =
		weft_throttle_release(keeper->throttle, weft_reactor_now_ns(keeper->reactor), &through);

	weft_list_for_each_safe(request, &through, struct weft_request, io.qos.throttled.in_flow)
		weft_reactor_post(request->queue->reactor, &request->io.qos.msg, resume);
	weft_timer_start(keeper->reactor, timer,
			 WEFT_MIN(WEFT_MAX(wait_ns, SHORTEST_PAUSE_NS), LONGEST_PAUSE_NS), let_through);
}

static bool pass(struct weft_request *request, struct weft_ns *ns, unsigned which, struct weft_gate *gate)
{
	struct weft_reactor *reactor = request->queue->reactor;
	bool is_due = request->io.gates & which;

	request->io.gates &= ~which;
	if (!is_due || !gate ||
	    weft_throttle_enter(&gate->throttle, &request->io.qos.throttled, weft_reactor_now_ns(reactor)))
		return true;

	struct weft_gatekeeper *keeper = request->io.qos.keeper = &gate->keepers[weft_reactor_index(reactor)];

	request->io.gates |= WEFT_QOS_WAITING;
	request->io.slot = weft_ns_pin(weft_ns_slot(ns, reactor));
	/* It may be first in a line that was empty, and due long before the timer is. */
	keeper->waiting++;
	let_through(&keeper->timer);
	return false;
}

bool weft_qos_admit(struct weft_request *request, struct weft_ns *ns)
{
	const struct weft_tenant *tenant = request->queue->binding.ctrlr->tenant;
	struct weft_throttled *throttled = &request->io.qos.throttled;
	unsigned op = request->io.bdev.op;

	throttled->flow = tenant;
	throttled->bytes = op == WEFT_BDEV_UNMAP || op == WEFT_BDEV_WRITE_ZEROES
				   ? 0
				   : request->io.bdev.blocks << ns->block_shift;
	throttled->writes = request->io.barred_by & WEFT_ACCESS_READ_ONLY;
	return pass(request, ns, WEFT_QOS_HOST_GATE, tenant->gate) &&
	       pass(request, ns, WEFT_QOS_NS_GATE, ns->gate);
}

void weft_qos_withdraw(struct weft_request *request)
{
	if (weft_io_is_pinned(request) && (request->io.gates & WEFT_QOS_WAITING) &&
	    weft_throttle_withdraw(request->io.qos.keeper->throttle, &request->io.qos.throttled))
		weft_reactor_post(request->queue->reactor, &request->io.qos.msg, resume);
}
