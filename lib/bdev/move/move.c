/*
 * The mirror may linger for as long as I/O hangs in the destination, and nothing else must wait for that. So
 * its claim on a side that the user has, or may get back, only holds that bdev, and is not its user.
 */
#include "bdev/move/move.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "bdev/layer.h"
#include "bdev/mirror/mirror.h"
#include "bdev/stacked/bases.h"

#define REVIEW_PERIOD_NS (100 * WEFT_NS_PER_MS)
#define FIRST_PAUSE_NS WEFT_NS_PER_MS

enum {
	SOURCE,
	DESTINATION
};

struct weft_move {
	struct weft_move_owner *owner; /* NULL once it has ended */
	enum weft_move_stage stage;
	bool is_bound, has_mirror_closed;
	struct weft_error failure;
	uint64_t num_blocks, blocks_done;

	struct weft_bdev *source, *destination, *mirror;
	struct weft_claim *claims[2];
	struct weft_bdev_user *user;
	struct weft_bdev_user stand_in; /* the source's user meanwhile */
	char description[sizeof("the move of ") + WEFT_BDEV_NAME_MAX];
	struct weft_mirror_owner mirror_owner;
	struct weft_timer timer;
	uint64_t pause_ns;
};

static const char *name_of(const struct weft_bdev *bdev)
{
	return weft_bdev_alias(bdev) ?: bdev->info.name;
}

static bool can_go_back(const struct weft_move *move)
{
	return !move->is_bound && !move->failure.code;
}

static void release_claim(struct weft_move *move, unsigned side)
{
	if (move->claims[side])
		weft_claim_release(move->claims[side]);
	move->claims[side] = NULL;
}

static void leave(struct weft_move *move)
{
	move->stage = WEFT_MOVE_LEAVING;
	move->owner->switch_to(move->owner, move->is_bound ? move->destination : move->source);
}

/* `failure` has just been set. */
static void go_back(struct weft_move *move)
{
	release_claim(move, DESTINATION);
	move->destination = NULL;
	if (move->stage != WEFT_MOVE_ENTERING)
		leave(move);
}

bool weft_move_abort(struct weft_move *move, const char *reason)
{
	if (can_go_back(move)) {
		weft_fail(&move->failure, -ECANCELED, "%s", reason);
		/* The copy ends now, even if I/O that is stuck in the source keeps the mirror. */
		weft_claim_revoke(move->claims[DESTINATION], WEFT_REMOVAL_DELETED);
		go_back(move);
	}
	return !move->is_bound;
}

/* ---- Following the mirror ---- */

static void review(struct weft_move *move)
{
	if (!can_go_back(move))
		return;

	struct weft_mirror *mirror = weft_mirror_of(move->mirror);
	const struct weft_mirror_slot slot = weft_mirror_get_slot(mirror, DESTINATION);
	const struct weft_mirror_report report = weft_mirror_get_report(mirror);
	struct weft_error unlisted;

	if (weft_bdev_check_listed(move->destination, &unlisted))
		weft_fail(&move->failure, -ENODEV, "bdev %s was deleted or lost", name_of(move->destination));
	else if (move->stage == WEFT_MOVE_ENTERING)
		return;
	else if (slot.role == WEFT_MIRROR_FAILED || slot.role == WEFT_MIRROR_ABSENT)
		weft_fail(&move->failure, -EIO, "bdev %s was given up, as %s", name_of(move->destination),
			  slot.fault ?: "it failed");
	else if (report.is_stuck)
		weft_fail(&move->failure, -EIO, "block %" PRIu64 " of bdev %s cannot be read",
			  report.stuck_lba, name_of(move->source));
	else if (slot.role == WEFT_MIRROR_IN_SYNC)
		move->stage = WEFT_MOVE_READY;
	if (move->stage == WEFT_MOVE_READY)
		move->blocks_done = move->num_blocks;
	else if (report.job_blocks)
		move->blocks_done = move->num_blocks -
				    WEFT_MIN(report.job_blocks - report.job_blocks_done, move->num_blocks);
	if (move->failure.code)
		go_back(move);
}

/* The mirror does not say when it makes progress, or is stuck. */
static void review_regularly(struct weft_timer *timer)
{
	weft_timer_start(weft_admin_reactor(), timer, REVIEW_PERIOD_NS, review_regularly);
	review(weft_container_of(timer, struct weft_move, timer));
}

static void mirror_changed(struct weft_mirror_owner *owner)
{
	review(weft_container_of(owner, struct weft_move, mirror_owner));
}

/* It hears of no loss that would take it along, so only the move's end does this. */
static void mirror_removed(struct weft_mirror_owner *owner, enum weft_removal reason)
{
}

static void free_if_unused(struct weft_move *move)
{
	if (!move->owner && move->has_mirror_closed)
		free(move);
}

static void mirror_closed(struct weft_mirror_owner *owner)
{
	struct weft_move *move = weft_container_of(owner, struct weft_move, mirror_owner);

	move->has_mirror_closed = true;
	free_if_unused(move);
}

/* ---- Standing in as the source's user ---- */

static struct weft_move *move_of(struct weft_bdev_user *stand_in)
{
	return weft_container_of(stand_in, struct weft_move, stand_in);
}

static void abort_for_source(struct weft_move *move, const char *event)
{
	struct weft_error reason;

	weft_fail(&reason, -ECANCELED, "bdev %s %s", name_of(move->source), event);
	weft_move_abort(move, reason.text);
}

static void source_resized(struct weft_bdev_user *stand_in)
{
	struct weft_move *move = move_of(stand_in);

	abort_for_source(move, "was resized");
	if (!move->is_bound && move->user->resized)
		move->user->resized(move->user);
}

static void source_removed(struct weft_bdev_user *stand_in, enum weft_removal reason)
{
	struct weft_move *move = move_of(stand_in);

	abort_for_source(move, reason == WEFT_REMOVAL_LOST ? "was lost" : "was deleted");
	if (!move->is_bound && move->user->removed)
		move->user->removed(move->user, reason);
}

static void source_limited(struct weft_bdev_user *stand_in)
{
	struct weft_move *move = move_of(stand_in);

	if (move->mirror)
		weft_bdev_review_limits(move->mirror);
	if (!move->is_bound && move->user->limited)
		move->user->limited(move->user);
}

/* ---- The steps ---- */

int weft_move_check(struct weft_bdev *source, struct weft_bdev *destination, uint64_t num_blocks,
		    struct weft_error *error)
{
	const struct weft_bdev_info *from = &source->info, *to = &destination->info;

	if (from->shared || to->shared)
		return weft_fail(
			error, -ENOTSUP,
			"bdev %s is shared with other gateways, which would know nothing of the move",
			name_of(from->shared ? source : destination));
	if (num_blocks == 0)
		return weft_fail(error, -EINVAL, "bdev %s has no blocks to move", name_of(source));
	if (to->read_only)
		return weft_fail(error, -EINVAL, "bdev %s is read-only", name_of(destination));
	if (to->block_size != from->block_size)
		return weft_fail(error, -EINVAL,
				 "bdev %s has a block size of %" PRIu32 ", but must have %" PRIu32
				 ", as bdev %s does",
				 name_of(destination), to->block_size, from->block_size, name_of(source));
	if (weft_bdev_num_blocks(destination) < num_blocks)
		return weft_fail(error, -ENOSPC,
				 "bdev %s is too small: it has %" PRIu64 " bytes, and needs %" PRIu64,
				 name_of(destination), weft_bdev_size_bytes(destination),
				 num_blocks * from->block_size);
	return 0;
}

static struct weft_claim *hold_source(struct weft_bdev *source, struct weft_error *error)
{
	struct weft_claim *claim = weft_bdev_allocate(sizeof(*claim), error);

	if (claim) {
		*claim = (struct weft_claim){
			.bdev = source, .holds = 1, .uses = WEFT_LIST_INIT(claim->uses), .only_holds = true
		};
		weft_bdev_hold(source);
	}
	return claim;
}

static struct weft_bdev *create_mirror(struct weft_move *move, struct weft_error *error)
{
	struct weft_bdev_info info;

	if (weft_stacked_describe(&info, (struct weft_bdev *[]){ move->source, move->destination }, 2, error))
		return NULL;
	snprintf(info.name, sizeof(info.name), "%.120s moving to %.120s", name_of(move->source),
		 name_of(move->destination));
	info.product_name = "Move";
	info.is_unlisted = true;
	/* Otherwise the sides would differ. */
	if (!info.unmap_reads_zeroes)
		info.ops &= ~(1U << WEFT_BDEV_UNMAP);
	move->claims[DESTINATION] =
		weft_claim_create(move->destination, "the move of", move->user->description, error);
	move->claims[SOURCE] = move->claims[DESTINATION] ? hold_source(move->source, error) : NULL;
	move->mirror_owner = (struct weft_mirror_owner){ mirror_changed, mirror_removed, mirror_closed };
	return move->claims[SOURCE] ? weft_mirror_create_for_move(&info, move->num_blocks, move->claims,
								  &move->mirror_owner, error)
				    : NULL;
}

struct weft_move *weft_move_start(struct weft_bdev *source, struct weft_bdev *destination,
				  uint64_t num_blocks, struct weft_move_owner *owner,
				  struct weft_error *error)
{
	if (weft_bdev_check_listed(source, error) || weft_move_check(source, destination, num_blocks, error))
		return NULL;

	struct weft_move *move = weft_bdev_allocate(sizeof(*move), error);

	if (!move)
		return NULL;
	*move = (struct weft_move){
		.owner = owner,
		.num_blocks = num_blocks,
		.source = source,
		.destination = destination,
		.user = source->user,
		.stand_in = { source->user->description, source_resized, source_removed, source_limited },
	};
	snprintf(move->description, sizeof(move->description), "the move of %s", move->user->description);
	move->mirror = create_mirror(move, error);
	if (!move->mirror) {
		release_claim(move, SOURCE);
		release_claim(move, DESTINATION);
		free(move);
		return NULL;
	}
	weft_bdev_hold(move->mirror);
	source->user = &move->stand_in;
	owner->switch_to(owner, move->mirror);
	return move;
}

static void end(struct weft_move *move)
{
	struct weft_move_owner *owner = move->owner;

	if (move->is_bound)
		weft_bdev_close(move->source);
	else
		move->source->user = move->user;
	release_claim(move, SOURCE);
	release_claim(move, DESTINATION);
	owner->ended(owner, move->is_bound ? NULL : move->failure.text);
	move->owner = NULL;
	free_if_unused(move);
}

static bool mirror_has(const struct weft_move *move, unsigned side)
{
	return move->claims[side] && move->claims[side]->holds > 1;
}

/* The user's bdev may be closed straight afterwards, so the mirror's own I/O there must have ended too. */
static void end_when_alone(struct weft_timer *timer)
{
	struct weft_move *move = weft_container_of(timer, struct weft_move, timer);

	if (mirror_has(move, SOURCE) || mirror_has(move, DESTINATION)) {
		move->pause_ns = WEFT_MIN(2 * move->pause_ns, REVIEW_PERIOD_NS);
		weft_timer_start(weft_admin_reactor(), timer, move->pause_ns, end_when_alone);
	} else {
		end(move);
	}
}

void weft_move_switched(struct weft_move *move)
{
	if (move->stage == WEFT_MOVE_LEAVING) {
		weft_bdev_remove(move->mirror, WEFT_REMOVAL_DELETED);
		weft_bdev_release(move->mirror);
		move->mirror = NULL;
		move->pause_ns = FIRST_PAUSE_NS;
		weft_timer_start(weft_admin_reactor(), &move->timer, move->pause_ns, end_when_alone);
	} else if (move->failure.code) {
		leave(move);
	} else {
		move->stage = WEFT_MOVE_COPYING;
		if (move->owner->copying)
			move->owner->copying(move->owner);
		weft_mirror_begin_move(weft_mirror_of(move->mirror));
		review_regularly(&move->timer);
	}
}

bool weft_move_bind(struct weft_move *move)
{
	if (move->stage != WEFT_MOVE_READY)
		return false;
	if (!weft_mirror_bind(weft_mirror_of(move->mirror))) {
		move->stage = WEFT_MOVE_COPYING;
		return false;
	}
	move->stage = WEFT_MOVE_BOUND;
	move->is_bound = true;
	move->stand_in.description = move->description;
	move->claims[DESTINATION]->only_holds = true;
	move->destination->user = move->user;
	weft_bdev_hold(move->destination);
	return true;
}

void weft_move_finish(struct weft_move *move)
{
	if (move->stage == WEFT_MOVE_BOUND)
		leave(move);
}

struct weft_move_report weft_move_get_report(const struct weft_move *move)
{
	struct weft_move_report report = { move->stage, move->blocks_done, -1 };

	if (move->stage == WEFT_MOVE_COPYING)
		report.seconds_left = weft_mirror_get_report(weft_mirror_of(move->mirror)).seconds_left;
	return report;
}

void weft_move_pack(struct weft_parcel *out, const struct weft_move *move)
{
	weft_mirror_pack(out, weft_mirror_of(move->mirror));
}

int weft_move_unpack(struct weft_move *move, struct weft_note state, struct weft_error *error)
{
	return weft_mirror_unpack(weft_mirror_of(move->mirror), state, error);
}
