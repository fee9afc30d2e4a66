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

/*
 * A driver takes over polling and sleeping, for events that do not come through descriptors. It looks after
 * the watches too: it calls weft_waitset_poll_watches() whenever weft_waitset_fd() is readable.
 */
struct weft_waitset_driver {
	bool (*poll)(struct weft_waitset_driver *driver);
	void (*sleep)(struct weft_waitset_driver *driver, uint64_t timeout_ns);
	void (*destroy)(struct weft_waitset_driver *driver); /* with the set, on any thread */
};

void weft_waitset_set_driver(struct weft_waitset *set, struct weft_waitset_driver *driver); /* once */
struct weft_waitset_driver *weft_waitset_get_driver(const struct weft_waitset *set);
int weft_waitset_fd(const struct weft_waitset *set);
bool weft_waitset_poll_watches(struct weft_waitset *set);
