/* Control calls. Each changes the model only once it is known to have happened, and then wholly. */
#pragma once

#include "story.h"

enum {
	CRASH_HELD_MAX = CRASH_GROUP_MAX,
};

struct crash_call {
	const struct crash_call_kind *kind;
	struct crash_volume
		*held[CRASH_HELD_MAX]; /* no other call has to do with these; the first is its object */
	unsigned held_count;
	struct crash_volume *made[CRASH_GROUP_MAX]; /* not yet in the model */
	unsigned made_count;
	struct crash_window windows[CRASH_GROUP_MAX];
	struct crash_volume *source; /* of a roll back */
	struct crash_volume *parent; /* a new one */
	struct crash_outside *outside;
	char name[CRASH_NAME_BYTES];
	uint64_t size_bytes;
	uint64_t needed_bytes; /* it may fail if less is free; 0 if it must work in a full store */
	uint64_t began_at;
	bool has_crashed;
	bool is_unsure; /* it counts as having happened, but nothing could tell */
};

struct crash_call_kind {
	const char *name;
	unsigned weight;
	/* Chooses the arguments, and may wait. False if there is nothing to do. */
	bool (*prepare)(struct crash_call *call);
	int (*run)(struct crash_call *call, struct weft_error *error);
	/* Asks the store, and may wait. The answer does not count if the store goes down meanwhile. */
	bool (*has_happened)(struct crash_call *call);
	void (*apply)(struct crash_call *call); /* never waits */
	/* Optional: at the first crash that leaves it in doubt, and at its end whatever has come of it. */
	void (*crashed)(struct crash_call *call);
	void (*ended)(struct crash_call *call);
};

const struct crash_call_kind *crash_choose_call(void);

/* Only that one changes the store itself, so that two such calls never meet. */
bool crash_is_first_operator(void);
