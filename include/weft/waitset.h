/* The descriptors that one thread waits for. Every call belongs to that thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct weft_waitset;

enum weft_watch_events {
	WEFT_WATCH_READ = 1 << 0,
	WEFT_WATCH_WRITE = 1 << 1,
	WEFT_WATCH_HANGUP = 1 << 2, /* reported whether or not it was asked for */
};

/* Level-triggered: `ready` runs at every poll for as long as the condition holds. */
struct weft_watch {
	int fd;
	void (*ready)(struct weft_watch *watch, unsigned events);
};

struct weft_waitset *weft_waitset_create(void); /* NULL with errno set */
void weft_waitset_destroy(struct weft_waitset *set);

int weft_waitset_add(struct weft_waitset *set, struct weft_watch *watch, unsigned events);
void weft_waitset_change(struct weft_waitset *set, struct weft_watch *watch, unsigned events);

/* `ready` never runs again, even if this is called from another watch's `ready`. */
void weft_waitset_remove(struct weft_waitset *set, struct weft_watch *watch);

/* Runs the watches that are ready, without blocking, and says whether there were any. */
bool weft_waitset_poll(struct weft_waitset *set);

/* Blocks until a watch is ready or the time is up (never, for UINT64_MAX). Runs nothing. */
void weft_waitset_sleep(const struct weft_waitset *set, uint64_t timeout_ns);
