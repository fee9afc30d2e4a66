/* The course of a story: a mirror comes up, serves through trouble and goes down, several times over. */
#include "story.h"

enum {
	STEPS_MAX = 20 * 1000 * 1000,
};

struct crash_story story;

static struct sim_fiber director;

/* ---- Going down ---- */

void crash_tempt_fate(uint32_t steps)
{
	if (sim_one_in(story.cut_odds)) {
		uint64_t step = sim.steps + sim_below(steps);

		story.cut_step = WEFT_MIN(story.cut_step, step);
	}
}

/* Nobody sees what becomes of the bases from here on. */
static void expect_anything(void)
{
	crash_for_each_base(base)
	{
		if (base->role == WEFT_MIRROR_REBUILDING || base->role == WEFT_MIRROR_FAILED) {
			base->is_needed = true;
			base->is_stale = false;
		}
		base->is_sure &= crash_was_sound(base, crash_lately_ns()) && !base->is_busy;
	}
}

void crash_begin_going_down(enum crash_kind kind)
{
	if (story.mirror && !crash_hosts.are_deaf)
		expect_anything();
	story.kind = kind;
	story.is_going_down = true;
	story.mirror = NULL;
	story.cut_odds = 0;
	story.cut_step = SIM_NEVER;
	crash_hosts_stop();
	sim_wake(&director.actor);
}

void crash_now_and_here(void)
{
	enum crash_kind kind = sim_one_in(story.kind == CRASH_KILL ? 8 : 3) ? CRASH_KILL : CRASH_POWER_CUT;

	if (kind == CRASH_KILL)
		SIM_EVENT("kill", "now");
	else
		SIM_EVENT("power cut", "now");
	if (story.mirror && !story.is_move) {
		crash_watch();
		crash_count_circumstances();
	}
	crash_hosts.are_deaf = true;
	crash_begin_going_down(kind);
	crash_for_each_base(base) crash_disk_crash(&base->disk, kind);
}

static void stop(void)
{
	struct weft_bdev *bdev = story.mirror ? story.bdev : NULL;

	SIM_EVENT("stop", "now");
	crash_begin_going_down(CRASH_KILL);
	if (!bdev || sim_one_in(3))
		return;
	weft_bdev_remove(bdev, SIM_PICK(WEFT_REMOVAL_STOPPING, WEFT_REMOVAL_DELETED));
	if (sim_one_in(2))
		CRASH_AWAIT_FOR(CRASH_LONG_PATIENCE_NS, crash_mirror_is_closed(), "the mirror never closes");
}

/* A base that loses its cache before the others have noted that it is out takes answered writes with it. */
static void reckon_with_lost_caches(void)
{
	bool has_lost = false;

	crash_for_each_base(base)
	{
		has_lost |= base->has_lost_cache;
		base->has_lost_cache = false;
	}
	if (!has_lost || story.kind == CRASH_POWER_CUT)
		return;
	story.kind = CRASH_POWER_CUT;
	crash_for_each_base(base) crash_disk_crash(&base->disk, CRASH_POWER_CUT);
}

/* Without a crash, this is a stop, which promises as much as a kill. */
void crash_go_down(void)
{
	if (!story.is_going_down)
		stop();
	crash_end_troubles();
	crash_for_each_base(base)
	{
		if (base->disk.bdev)
			weft_bdev_remove(base->disk.bdev, WEFT_REMOVAL_STOPPING);
	}
	crash_for_each_base(base) crash_disk_unplug(&base->disk, WEFT_REMOVAL_STOPPING);
	crash_operators_stop();
	crash_export_close(&story.export);
	CRASH_AWAIT(crash_mirror_is_closed() && !weft_bdev_is_leaving("mirror"), "the mirror never closes");
	SIM_REQUIRE(!weft_bdev_next(NULL), "a bdev has outlived its bases");
	crash_hosts_check_buffers();
	crash_check_bounces();
	reckon_with_lost_caches();
	crash_content_crash(&story.export.content, story.kind);
	crash_forget_roles();
	story.is_going_down = crash_hosts.are_deaf = false;
}

/* ---- Serving ---- */

static void pass(uint32_t steps, uint64_t timeout_ns)
{
	if (story.is_going_down)
		return;
	weft_admin_unlock();
	sim_sleep_steps(steps, timeout_ns);
	weft_admin_lock();
}

void crash_let_steps_pass(uint32_t steps)
{
	pass(steps, 100 * story.timeout_ns);
}

/* It ends in the thick of whatever the mirror does next. */
static void lull(void)
{
	crash_hosts_stop();
	for (unsigned i = 0; i < 20 && crash_hosts.requests; i++)
		pass(20, story.timeout_ns);
	for (unsigned i = SIM_PICK(1, 1, 3, 10); i; i--)
		pass(sim_between(1, 40), SIM_PICK(1, 6, 30) * SECONDS);
}

void crash_start_hosts(bool are_leisurely)
{
	crash_hosts.workload.pause_odds = are_leisurely ? 1 : SIM_PICK(0, 1, 10, 100);
	crash_hosts.workload.pause_shift = are_leisurely ? 9 : 0;
	crash_hosts_start();
}

void crash_serve(void)
{
	for (unsigned rounds = sim_between(1, 12); rounds && !story.is_going_down; rounds--) {
		if (story.mirror && !story.is_move)
			crash_follow_size();
		if (sim_one_in(3))
			lull();
		if (story.is_going_down)
			break;
		crash_start_hosts(sim_one_in(4));
		if (sim_one_in(story.trouble_odds))
			crash_make_trouble();
		crash_let_steps_pass(sim_between(1, SIM_PICK(30, 200, 600)));
		if (sim_one_in(5))
			crash_upgrade();
	}
}

/* What a crash has left shows best before anything is written over it. */
static void read_all(void)
{
	crash_export_cover(&story.export, WEFT_BDEV_READ);
	/* The answers must stay the same when the base that gave them goes. */
	if (story.mirror && sim_one_in(4)) {
		struct crash_base *base = crash_any_base();

		crash_pull(base, !base->disk.is_memory);
		crash_export_cover(&story.export, WEFT_BDEV_READ);
	}
}

/* From one start to the next. */
static void live(void)
{
	story.cut_odds = SIM_PICK(0, 0, 10, 40);
	if (sim_one_in(story.export.content.sectors ? 8 : 3))
		story.cut_step = sim.steps + sim_below(SIM_PICK(60, 200, 600));
	if (crash_come_up()) {
		if (story.mirror && sim_one_in(2))
			read_all();
		if (story.mirror && sim_one_in(story.is_reckless ? 10 : 3))
			crash_calm_down();
		story.cut_odds = story.is_going_down ? 0 : SIM_PICK(0, 0, 4, 10, 40);
		crash_operators_start();
		crash_serve();
		if (story.mirror && sim_one_in(10))
			crash_calm_down();
		if (!story.is_going_down && !sim_one_in(6))
			crash_now_and_here();
	}
	crash_go_down();
}

static void live_and_recover(void)
{
	for (unsigned lives = sim_between(3, 10); lives; lives--)
		live();
	story.trouble_odds = 0;
	story.is_reckless = false;
	SIM_REQUIRE(crash_come_up(), "the mirror does not come up");
	crash_calm_down();
	crash_go_down();
}

static void direct(struct sim_fiber *fiber)
{
	weft_admin_lock();
	if (story.is_move)
		crash_moves();
	else
		live_and_recover();
	weft_admin_unlock();
}

void sim_story_run(uint64_t seed)
{
	sim_begin(seed);
	sim_reactors_start(sim_between(1, 3));
	crash_plan();
	crash_troubles_init();
	crash_assembly_init();
	director = (struct sim_fiber){ 0 };
	sim_fiber_start(&director, "director", direct);
	while (sim_step()) {
		SIM_REQUIRE(sim.steps < STEPS_MAX && sim.now_ns < 100 * CRASH_LONG_PATIENCE_NS,
			    "the story does not end");
		if (story.mirror && !story.is_move)
			crash_watch();
		if (sim.steps >= story.cut_step)
			crash_now_and_here();
		sim_fibers_count_step();
	}
	SIM_REQUIRE(!director.stack, "everything is waiting for something else");
	sim_reactors_stop();
	sim_descriptors_finish();
	sim_heap_finish();
	crash_content_free(&story.export.content);
	crash_for_each_base(base)
	{
		crash_drop_copy(base);
		crash_disk_free(&base->disk);
	}
}
