/*
 * A fixed set of I/O buffers that belongs to one reactor. Apart from create and destroy, no call blocks or
 * allocates. Buffers are drawn through accounts, which take turns when the pool runs short, and none of which
 * may hold more than a share of it.
 */
#pragma once

#include <sys/uio.h>

#include "weft/memory.h"
#include "weft/reactor.h"

enum {
	WEFT_BUF_CLASSES = 3,
	WEFT_BUF_SMALL = 8 << 10,
	WEFT_BUF_MEDIUM = 32 << 10,
	WEFT_BUF_LARGE = 128 << 10,
	WEFT_BUF_PIECES_MAX = 16,
	WEFT_BUF_REQUEST_MAX = WEFT_BUF_LARGE * WEFT_BUF_PIECES_MAX,
};

struct weft_bufpool;

/* The buffers of one request. Every entry but the last is WEFT_BUF_LARGE long. */
struct weft_buffers {
	struct weft_buffers *next;
	uint8_t size_class;
	uint8_t count;
	struct iovec iov[WEFT_BUF_PIECES_MAX];
};

struct weft_buf_wait {
	struct weft_list link;
	uint32_t length;
};

struct weft_buf_account {
	struct weft_bufpool *pool;
	void (*granted)(struct weft_buf_wait *wait, struct weft_buffers *buffers);
	struct weft_list waits, turn;
	uint32_t held[WEFT_BUF_CLASSES];
};

/* Any thread but a reactor. `counts` is by class, smallest first, and must cover the largest request. */
struct weft_bufpool *weft_bufpool_create(struct weft_reactor *reactor,
					 const uint32_t counts[WEFT_BUF_CLASSES], struct weft_error *error);
void weft_bufpool_destroy(struct weft_bufpool *pool);

struct weft_region *weft_bufpool_region(const struct weft_bufpool *pool);

/* Any thread. */
uint64_t weft_bufpool_in_use(const struct weft_bufpool *pool);
uint64_t weft_bufpool_waiting(const struct weft_bufpool *pool);

void weft_buf_account_init(struct weft_buf_account *account, struct weft_bufpool *pool,
			   void (*granted)(struct weft_buf_wait *, struct weft_buffers *));

/*
 * All of `length` bytes, or NULL if they are not to be had or others are waiting. All or nothing, because a
 * request that waits while it holds buffers can deadlock the pool.
 */
struct weft_buffers *weft_buffers_try(struct weft_buf_account *account, uint32_t length);

/* Joins the queue. The account's `granted` runs later, unless the wait is cancelled first. */
void weft_buffers_wait(struct weft_buf_account *account, struct weft_buf_wait *wait, uint32_t length);
void weft_buffers_cancel(struct weft_buf_account *account, struct weft_buf_wait *wait);

void weft_buffers_release(struct weft_buf_account *account, struct weft_buffers *buffers);
