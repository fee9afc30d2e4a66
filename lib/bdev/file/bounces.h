/*
 * Learns which of a channel's reads, or writes, are not worth offering to the ring. The kernel refuses to
 * start any that it would have to split, and where that begins depends on the device and on the buffers.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/common.h"

enum {
	WEFT_FILE_BOUNCES_TO_LEARN = 32,
	WEFT_FILE_BOUNCES_PER_TRIAL = 64,
	WEFT_FILE_BOUNCES_PER_TRIAL_IN_RUN = 16,
};

/*
 * For the sizes up to each power of two: how many have bounced since the last success, and from
 * WEFT_FILE_BOUNCES_TO_LEARN on, how many have been spared since the last trial.
 */
struct weft_file_bounces {
	uint8_t streaks[64];
	bool in_run;    /* the kernel's last answer, for any size, was a bounce */
	uint8_t spared; /* since the last trial in a run */
};

static inline uint8_t *weft_file_bounces_streak(struct weft_file_bounces *bounces, uint64_t blocks)
{
	return &bounces->streaks[63 - __builtin_clzll(2 * blocks - 1)];
}

static inline void weft_file_bounces_add(struct weft_file_bounces *bounces, uint64_t blocks)
{
	uint8_t *streak = weft_file_bounces_streak(bounces, blocks);

	if (*streak < WEFT_FILE_BOUNCES_TO_LEARN)
		++*streak;
}

static inline void weft_file_bounces_note_success(struct weft_file_bounces *bounces, uint64_t blocks)
{
	*weft_file_bounces_streak(bounces, blocks) = 0;
	bounces->in_run = false;
}

/* Now and then it says no all the same, to find out whether the cause has passed. */
static inline bool weft_file_bounces_expect(struct weft_file_bounces *bounces, uint64_t blocks)
{
	uint8_t *streak = weft_file_bounces_streak(bounces, blocks);

	if (weft_likely(*streak < WEFT_FILE_BOUNCES_TO_LEARN))
		return false;
	if (++*streak < WEFT_FILE_BOUNCES_TO_LEARN + WEFT_FILE_BOUNCES_PER_TRIAL)
		return true;
	*streak = WEFT_FILE_BOUNCES_TO_LEARN;
	return false;
}

/*
 * For the time in which a submitter still has I/O that bounced. Writes to holes come in runs that are
 * too often broken for a streak, and each that is offered costs a search of the file's extents.
 */
static inline bool weft_file_bounces_expect_in_run(struct weft_file_bounces *bounces)
{
	return bounces->in_run && ++bounces->spared % WEFT_FILE_BOUNCES_PER_TRIAL_IN_RUN;
}
