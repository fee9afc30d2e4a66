/* How work on a store's home reactor waits for something. */
#pragma once

#include <stdint.h>

#include "weft/list.h"

struct weft_waiter;

/* `status` is an enum weft_nvme_status. Never called inside the call that began the wait. */
typedef void weft_wake(struct weft_waiter *waiter, uint16_t status);

struct weft_waiter {
	struct weft_list link;
	uint64_t sequence;
	weft_wake *wake;
};

static inline void weft_waiter_add(struct weft_list *waiters, struct weft_waiter *waiter, weft_wake *wake)
{
	waiter->wake = wake;
	weft_list_append(waiters, &waiter->link);
}

static inline void weft_waiters_wake_first(struct weft_list *waiters, uint16_t status)
{
	struct weft_waiter *waiter = weft_list_first(waiters, struct weft_waiter, link);

	weft_list_remove(&waiter->link);
	waiter->wake(waiter, status);
}

/* Only those that wait now, so one may wait again. */
static inline void weft_waiters_wake(struct weft_list *waiters, uint16_t status)
{
	struct weft_list batch = WEFT_LIST_INIT(batch);

	weft_list_splice(&batch, waiters);
	while (!weft_list_empty(&batch))
		weft_waiters_wake_first(&batch, status);
}
