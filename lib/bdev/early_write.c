/*
 * Until its commit, a successor's channels allow no op that changes a disk. The first such op after it, on
 * finding itself forbidden, lifts that for its channel, so no other I/O and no other thread has a part in it.
 */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "bdev/handover.h"
#include "bdev/layer.h"
#include "handover/inheritance.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static char victim[WEFT_BDEV_NAME_MAX + 1]; /* the first */

void weft_bdev_withhold_writes(struct weft_bdev_channel *channel)
{
	if (!weft_is_taking_over())
		return;
	channel->withheld_ops = channel->allowed_ops & (WEFT_BDEV_MODIFYING_OPS | 1 << WEFT_BDEV_FLUSH);
	channel->allowed_ops &= ~channel->withheld_ops;
}

bool weft_bdev_allow_writes(struct weft_bdev_channel *channel)
{
	if (!weft_is_taking_over()) {
		channel->allowed_ops |= channel->withheld_ops;
		return true;
	}
	pthread_mutex_lock(&mutex);
	if (!victim[0])
		snprintf(victim, sizeof(victim), "%s", channel->bdev->info.name);
	pthread_mutex_unlock(&mutex);
	return false;
}

static int check(struct weft_note note, struct weft_error *error)
{
	pthread_mutex_lock(&mutex);

	int rc = victim[0] ? weft_fail(error, -EPERM,
				       "the new process tried to write to bdev %s before it had taken over, "
				       "and was kept from it",
				       victim)
			   : 0;

	pthread_mutex_unlock(&mutex);
	return rc;
}

const struct weft_handover_part weft_early_write_handover = {
	.name = "early_writes",
	.prepare = check,
	.unpack = check,
};
