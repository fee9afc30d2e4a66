/*
 * Buffers for a bdev's own I/O, in memory that devices can reach and core dumps leave out. Each reactor has a
 * pool that is apart from the hosts'. It grows to the most that was needed at once, so neither a hung disk
 * nor a layer above can use it up, and it is freed when its last user goes.
 */
#pragma once

#include "reactor/reactor.h"
#include "util/common.h"
#include "weft/memory.h"

enum {
	WEFT_BOUNCE_BYTES_MAX = 2 << 20
};

struct weft_bounce {
	void *data; /* aligned to 4 KiB, and not cleared */
	struct weft_region *region;
	/* The pool's own: */
	struct weft_bounce *next;
	struct weft_bounce_class *class;
};

struct weft_bounce_wait {
	struct weft_list link;
	void (*granted)(struct weft_bounce_wait *wait, struct weft_bounce *bounce);
};

/* Any thread but a reactor. The second may block, and needs the user to have no buffer and no wait. */
void weft_bounces_open(void);
void weft_bounces_close(void);

/* The rest are for that I/O reactor. NULL if none is free, or others are waiting. */
struct weft_bounce *weft_bounce_try(struct weft_reactor *reactor, size_t bytes);

/* After that has failed. `granted` never runs inside this call. It waits for as long as memory is refused. */
void weft_bounce_wait(struct weft_reactor *reactor, size_t bytes, struct weft_bounce_wait *wait,
		      void (*granted)(struct weft_bounce_wait *wait, struct weft_bounce *bounce));

/* Calls nothing back. */
void weft_bounce_put(struct weft_bounce *bounce);
