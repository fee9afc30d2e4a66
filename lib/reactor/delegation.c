#include "reactor/delegation.h"

#include "reactor/loop.h"

static void lapse(struct weft_timer *timer)
{
	weft_delegation_end(weft_container_of(timer, struct weft_delegation, lapse));
}

void weft_delegation_begin(struct weft_delegation *delegation, struct weft_reactor *reactor, unsigned jobs)
{
	delegation->reactor = reactor;
	delegation->jobs = jobs;
	reactor->delegated += jobs;
	weft_timer_start(reactor, &delegation->lapse, WEFT_DELEGATION_LAPSE_NS, lapse);
}

void weft_delegation_end(struct weft_delegation *delegation)
{
	weft_timer_stop(delegation->reactor, &delegation->lapse);
	delegation->reactor->delegated -= delegation->jobs;
	delegation->jobs = 0;
}
