/*
 * A story of moves: hosts use one base, and an operator keeps moving them to another. A base is *needed*
 * while a crash may leave it as the disk.
 */
#include "bdev/move/move.h"

#include <inttypes.h>

#include "story.h"

static struct {
	struct weft_move_owner owner;
	struct weft_move *move; /* NULL once it has ended */
	struct crash_base *source, *destination;
	struct crash_base *stored; /* the disk, as the next start will find it */
	uint64_t began_ns;
	bool is_aborted, is_bound;

	struct weft_bdev *next; /* that hosts are being switched to */
	struct sim_actor switcher;
	struct weft_msg switched;
} mover;

/* ---- The hosts' side ---- */

static void tell_switched(struct weft_msg *msg)
{
	crash_tempt_fate(30);
	weft_move_switched(mover.move);
}

/* The reactors change over one at a time. */
static void switch_a_reactor(struct sim_actor *actor)
{
	struct weft_bdev **routes = story.export.routes;
	unsigned count = weft_reactor_count(), first = sim_below(count);

	for (unsigned i = 0; mover.next && i < count; i++) {
		if (routes[(first + i) % count] != mover.next) {
			routes[(first + i) % count] = mover.next;
			sim_wake_at(actor, sim.now_ns + SIM_PICK(0, 20, 500) * US);
			return;
		}
	}
	if (mover.next && crash_hosts_use_only(mover.next)) {
		mover.next = NULL;
		weft_reactor_post(weft_admin_reactor(), &mover.switched, tell_switched);
	}
}

static void switch_to(struct weft_move_owner *owner, struct weft_bdev *bdev)
{
	SIM_REQUIRE(!mover.next, "hosts are switched while they are being switched");
	SIM_TRACE("hosts are switched to %s", weft_bdev_get_info(bdev)->name);
	mover.next = bdev;
	sim_wake(&mover.switcher);
}

void crash_move_io_ended(void)
{
	if (mover.next)
		sim_wake(&mover.switcher);
}

static bool is_all_readable(const struct crash_base *base, uint64_t since_ns)
{
	for (uint64_t i = 0; i < story.export.content.sectors; i++) {
		if (!crash_was_readable(base, i, since_ns))
			return false;
	}
	return true;
}

static void release(struct crash_base *base)
{
	base->is_needed = base->has_lost_cache = false;
	base->role_since_ns = sim.now_ns;
}

static void ended(struct weft_move_owner *owner, const char *failure)
{
	SIM_REQUIRE(!failure == mover.is_bound, "a move ends on the wrong side");
	if (!failure)
		SIM_EVENT("move finished", "on %s", mover.destination->name);
	else if (mover.is_aborted)
		SIM_EVENT("move cancelled", "%s", failure);
	else if (!is_all_readable(mover.source, mover.began_ns))
		SIM_EVENT("move failed with blocks that cannot be read", "%s", failure);
	else if (crash_any_trouble(mover.began_ns))
		SIM_EVENT("move failed", "%s", failure);
	else
		sim_fail("a move has failed without cause: %s", failure);
	if (!failure && mover.stored == mover.destination && !story.is_going_down)
		release(mover.source);
	mover.move = NULL;
	memset(story.export.routes, 0, sizeof(story.export.routes));
	crash_export_unpin(&story.export);
}

bool crash_move_could_serve(uint64_t since_ns, const uint64_t *sector)
{
	crash_for_each_base(base)
	{
		if ((base->is_needed || base->role_since_ns >= since_ns) &&
		    (!crash_was_sound(base, since_ns) ||
		     (sector && !crash_was_readable(base, *sector, since_ns))))
			return false;
	}
	return true;
}

/* ---- The operator's side ---- */

static void dawdle(void)
{
	if (story.is_going_down || sim_one_in(4))
		return;
	weft_admin_unlock();
	sim_sleep_steps(sim_between(1, SIM_PICK(10, 100, 500)), SECONDS);
	weft_admin_lock();
}

static bool has_ended(void *unused)
{
	return !mover.move;
}

static bool is_ready_or_over(void *unused)
{
	return !mover.move || story.is_going_down ||
	       weft_move_get_report(mover.move).stage == WEFT_MOVE_READY;
}

static void start(struct crash_base *destination)
{
	struct weft_error error;

	mover.source = mover.stored;
	mover.destination = destination;
	mover.began_ns = sim.now_ns;
	mover.is_aborted = mover.is_bound = false;
	crash_wipe(destination);
	SIM_TRACE("a move from %s to %s begins", mover.source->name, destination->name);
	crash_export_pin(&story.export);
	for (unsigned i = 0; i < weft_reactor_count(); i++)
		story.export.routes[i] = story.export.bdev;
	mover.move = weft_move_start(story.export.bdev, destination->disk.bdev, story.export.content.sectors,
				     &mover.owner, &error);
	SIM_REQUIRE(mover.move, "%s", error.text);
	crash_tempt_fate(300);
}

/* It takes effect at some instant, which a crash may come before or after. */
static void commit(void)
{
	mover.is_bound = mover.destination->is_needed = true;
	story.export.bdev = mover.destination->disk.bdev;
	SIM_TRACE("the move is bound");
	crash_tempt_fate(20);
	crash_tempt_fate(100);
	dawdle();
	if (!story.is_going_down)
		mover.stored = mover.destination;
	else
		SIM_EVENT("crash before a bound move was committed", "now");
	dawdle();
	if (story.is_going_down && mover.stored == mover.destination)
		SIM_EVENT("crash after a move was committed", "now");
	if (story.is_going_down)
		CRASH_AWAIT_FOR(CRASH_LONG_PATIENCE_NS, !crash_hosts.requests, "an I/O never ends");
	weft_move_finish(mover.move);
}

static void see_through(bool may_cancel)
{
	if (may_cancel && sim_one_in(6))
		dawdle();
	else
		SIM_REQUIRE(weft_admin_wait(is_ready_or_over, NULL, CRASH_LONG_PATIENCE_NS / MS),
			    "a move never gets ready");
	dawdle();
	if (mover.move && !story.is_going_down && weft_move_bind(mover.move)) {
		commit();
	} else if (mover.move) {
		mover.is_aborted = true;
		SIM_REQUIRE(weft_move_abort(mover.move, "it was cancelled"), "a move cannot be cancelled");
	}
	SIM_REQUIRE(weft_admin_wait(has_ended, NULL, CRASH_LONG_PATIENCE_NS / MS), "a move never ends");
}

static bool is_free(const struct crash_base *base)
{
	return base != mover.stored && crash_is_plugged(base) && !weft_bdev_is_open(base->disk.bdev) &&
	       weft_list_empty(&base->disk.ios);
}

void crash_keep_moving(void)
{
	while (!story.is_going_down && !story.operators_must_stop) {
		struct crash_base *base = crash_any_base();

		if (story.export.is_removed) {
			SIM_EVENT("the disk that hosts use is lost", "%s", mover.stored->name);
			crash_begin_going_down(CRASH_KILL);
			break;
		}
		crash_plug(base, false);
		if (is_free(base)) {
			start(base);
			see_through(true);
		}
		dawdle();
		crash_nap(10 * US);
	}
}

/* ---- The course ---- */

static void come_up(void)
{
	crash_for_each_base(base)
	{
		crash_plug(base, false);
		base->is_needed = base == mover.stored;
	}
	crash_export_open(&story.export, mover.stored->disk.bdev);
	story.export.is_paused = false;
}

static void live(void)
{
	story.cut_odds = SIM_PICK(0, 3, 10);
	come_up();
	if (sim_one_in(2))
		crash_export_cover(&story.export, WEFT_BDEV_READ);
	crash_operators_start();
	for (unsigned i = sim_between(1, 3); i; i--)
		crash_serve();
	if (!story.is_going_down && !sim_one_in(6))
		crash_now_and_here();
	crash_go_down();
}

static void move_in_peace(void)
{
	struct crash_base *destination = &story.bases[mover.stored == story.bases];

	come_up();
	crash_heal(mover.stored);
	crash_nap(SECONDS);
	start(destination);
	see_through(false);
	SIM_REQUIRE(mover.stored == destination && crash_export_cover(&story.export, WEFT_BDEV_READ),
		    "a move has failed with no trouble about");
	crash_go_down();
}

void crash_moves(void)
{
	struct crash_content *content = &story.export.content;

	memset(&mover, 0, sizeof(mover));
	mover.owner = (struct weft_move_owner){ switch_to, NULL, ended };
	mover.stored = story.bases;
	sim_actor_init(&mover.switcher, "switcher", switch_a_reactor);
	/* A write that has failed may have reached one side and not the other. */
	content->failures_linger = true;
	crash_content_resize(content, story.data_bytes / story.sector_bytes);
	for (uint64_t i = 0; i < content->sectors; i++)
		crash_content_set(content, i, story.first_versions[0], story.first_versions[0]);
	for (unsigned lives = sim_between(2, 6); lives; lives--)
		live();
	move_in_peace();
}
