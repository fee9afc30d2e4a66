/* The course of a story: a store is made, and then serves, goes down and is opened again, several times over.
 */
#include "story.h"

#include <errno.h>
#include <inttypes.h>

#include "weft/spec/nvme.h"

/* Work that has failed says so only when its other I/O has ended, and more may have come to wait for it. */
#define FAILURE_LINGERS_NS (10 * MS)

enum {
	STEPS_MAX = 20 * 1000 * 1000,
	LONG_ANSWERS = 22000,
};

struct crash_story story;

static struct {
	struct sim_fiber fiber;
	struct sim_actor faults;
	enum {
		BLANK,
		FOREIGN,
		OURS,
	} holder; /* of the base, if no change of that is in doubt */
	bool is_creating, is_importing, is_deleting;
	enum crash_kind kind; /* of the crash that has come */
	uint64_t wake_step, refused_at_ns;
	uint32_t refusal_odds;
} director;

/* ---- Trouble ---- */

void crash_tempt_fate(uint32_t steps)
{
	if (sim_one_in(story.cut_odds)) {
		uint64_t step = sim.steps + sim_below(steps);

		story.cut_step = WEFT_MIN(story.cut_step, step);
	}
}

static void end_faults(void)
{
	sim_cancel(&director.faults);
	story.base.failure_odds = story.outsides[0].disk.failure_odds = director.refusal_odds = 0;
}

/* Only the reactors' requests, as a call that lacks memory may leave a volume without a bdev. */
static void refuse_memory(bool is_on_reactor)
{
	if (sim.refusals.count)
		director.refused_at_ns = sim.now_ns;
	sim.refusals.count = 0;
	sim.refusals.left = is_on_reactor;
	sim.refusals.odds = director.refusal_odds;
}

static void toggle_faults(struct sim_actor *actor)
{
	struct crash_disk *disk = sim_one_in(8) ? &story.outsides[0].disk : &story.base;
	bool begins =
		!story.base.failure_odds && !story.outsides[0].disk.failure_odds && !director.refusal_odds;

	end_faults();
	if (begins && sim_one_in(4))
		director.refusal_odds = SIM_PICK(2, 10, 40);
	else if (begins)
		disk->failure_odds = SIM_PICK(1, 2, 5, 20);
	story.base.write_failure =
		SIM_PICK(WEFT_NVME_WRITE_FAULT, WEFT_NVME_CAPACITY_EXCEEDED | WEFT_NVME_DNR);
	sim_wake_at(actor, sim.now_ns + (US << sim_between(5, begins ? 10 : 13)));
}

static void begin_going_down(void)
{
	story.is_going_down = true;
	story.store = NULL;
	story.cut_odds = 0;
	story.cut_step = SIM_NEVER;
	end_faults();
	crash_hosts_stop();
}

/* Between any two steps. */
static void crash(void)
{
	director.kind = sim_one_in(director.kind == CRASH_KILL ? 8 : 3) ? CRASH_KILL : CRASH_POWER_CUT;
	if (director.kind == CRASH_KILL)
		SIM_EVENT("kill", "now");
	else
		SIM_EVENT("power cut", "now");
	if (story.store)
		crash_count_circumstances(story.store);
	begin_going_down();
	crash_hosts.are_deaf = true;
	crash_disk_crash(&story.base, director.kind);
	sim_wake(&director.fiber.actor);
}

bool crash_has_excuse(uint64_t since_ns)
{
	uint64_t failed_at_ns = WEFT_MAX(story.base.failed_at_ns, story.outsides[0].disk.failed_at_ns);

	return story.is_going_down || sim.refusals.count ||
	       WEFT_MAX(failed_at_ns, director.refused_at_ns) + FAILURE_LINGERS_NS >= since_ns;
}

bool crash_settle(void)
{
	while (story.store) {
		uint64_t began_ns = sim.now_ns;
		struct weft_error error;

		if (weft_store_settle(story.store, &error) == 0)
			break;
		SIM_REQUIRE(crash_has_excuse(began_ns), "the store does not settle: %s", error.text);
		crash_nap(100 * US);
	}
	return story.store;
}

bool crash_cover(struct crash_volume *volume, enum weft_bdev_op op)
{
	while (story.store && !crash_export_cover(&volume->export, op)) {
		SIM_REQUIRE(!story.store || (volume->export.bdev && !volume->export.is_removed),
			    "%s has lost its bdev", volume->name);
		crash_nap(100 * US);
	}
	return story.store;
}

/* Without a crash, this is a stop, which promises as much as a kill. */
static void go_down(void)
{
	bool has_crashed = story.is_going_down;

	if (!has_crashed) {
		SIM_EVENT("stop", "now");
		director.kind = CRASH_KILL;
		begin_going_down();
	}
	crash_disk_unplug(&story.base,
			  has_crashed || sim_one_in(2) ? WEFT_REMOVAL_LOST : WEFT_REMOVAL_STOPPING);
	crash_operators_stop();
	CRASH_AWAIT(!crash_hosts.requests, "an I/O never ends");
	crash_for_each_volume(volume)
		crash_export_close(&volume->export);
	crash_calls_crash(director.kind);
	crash_for_each_volume(volume) {
		crash_content_crash(&volume->export.content, director.kind);
		crash_volume_mark(volume, 0, volume->export.content.sectors, 0, CRASH_OWNED);
	}
	SIM_REQUIRE(!weft_store_next(NULL), "the store has outlived its base");
	story.is_going_down = crash_hosts.are_deaf = story.base.must_not_change = false;
	crash_disk_plug(&story.base);
}

/* ---- Coming up ---- */

static void forget_store(void)
{
	crash_calls_forget();
	while (story.volume_count) {
		struct crash_volume *volume = story.volumes[--story.volume_count];

		crash_export_close(&volume->export);
		crash_volume_free(volume);
	}
	director.holder = BLANK;
}

/* False if a crash has come meanwhile. Nothing else may have made it fail. */
static bool has_worked(bool has_succeeded, const char *what, const struct weft_error *error)
{
	SIM_REQUIRE(has_succeeded || story.is_going_down, "cannot %s: %s", what, error->text);
	return !story.is_going_down;
}

/* What a kill has left of an unanswered call may be only in the cache, and the model follows what it finds.
 */
static bool probe(void)
{
	static const enum weft_store_signature signatures[] = { WEFT_SIGNATURE_NONE, WEFT_SIGNATURE_SPDK,
								WEFT_SIGNATURE_WEFT };
	enum weft_store_signature signature;
	struct weft_error error;

	if (!has_worked(weft_store_probe(story.base.bdev, &signature, &error) == 0, "probe", &error))
		return false;
	if ((director.is_creating || director.is_importing) && signature == WEFT_SIGNATURE_WEFT) {
		SIM_EVENT("unanswered creation or import had happened", "it is ours");
		crash_disk_write_back(&story.base);
		director.holder = OURS;
	} else if (director.is_deleting && signature == WEFT_SIGNATURE_NONE) {
		SIM_EVENT("unanswered deletion of the store had happened", "it is blank");
		crash_disk_write_back(&story.base);
		forget_store();
	}
	SIM_REQUIRE(signature == signatures[director.holder], "the base has signature %u, and not %u",
		    signature, signatures[director.holder]);
	if (director.holder == FOREIGN)
		crash_foreign_check();
	if (director.is_importing && director.holder == FOREIGN)
		SIM_EVENT("unanswered import had not happened", "it is whole");
	director.is_creating = director.is_importing = director.is_deleting = false;
	return true;
}

static struct weft_store *create(void)
{
	const struct weft_store_opts opts = { story.name, story.cluster_bytes,
					      sim_below(WEFT_CLEAR_WRITE_ZEROES + 1) };
	struct weft_error error;

	crash_new_name(story.name);
	story.uuid = (struct weft_uuid){ 0 };
	story.total_clusters = 0;
	story.is_imported = false;
	story.has_grown = director.is_creating = true;

	struct weft_store *store = weft_store_create(story.base.bdev, &opts, &error);

	return has_worked(store, "create the store", &error) ? store : NULL;
}

static struct weft_store *import(void)
{
	struct weft_error error;

	story.base.must_not_change = true;
	if (!has_worked(crash_foreign_import(true, &error) == 0, "try the import", &error))
		return NULL;
	story.base.must_not_change = false;
	story.has_grown = director.is_importing = true;
	if (!has_worked(crash_foreign_import(false, &error) == 0, "import", &error))
		return NULL;
	SIM_EVENT("import", "%u volumes", story.volume_count);
	return weft_store_on(story.base.bdev);
}

static void report_damage(void *arg, bool is_lost, const char *text)
{
	SIM_TRACE("opening reports: %s", text);
	SIM_REQUIRE(!is_lost || story.is_going_down, "opening reports a loss: %s", text);
}

static struct weft_store *open_store(bool is_check)
{
	const struct weft_store_open_opts opts = { is_check, is_check || sim_one_in(8), report_damage };
	struct weft_error error;
	struct weft_store *store = weft_store_open(story.base.bdev, &opts, &error);

	if (story.is_going_down)
		SIM_EVENT("crash while opening", "%s", store ? "it was done" : error.text);
	return has_worked(store, "open the store", &error) ? store : NULL;
}

static bool read_all(void)
{
	crash_for_each_volume(volume) {
		if (!crash_cover(volume, WEFT_BDEV_READ))
			return false;
	}
	return story.store;
}

static bool take_up(struct weft_store *store)
{
	if (!store)
		return false;
	story.store = store;
	director.holder = OURS;
	director.is_creating = director.is_importing = false;
	if (weft_uuid_is_zero(&story.uuid))
		story.uuid = weft_store_get_info(store).uuid;
	crash_space_reset();
	if (!crash_calls_resolve())
		return false;
	crash_check_catalog();
	crash_for_each_volume(volume)
		crash_volume_serve(volume);
	return true;
}

/* As the offline checker does. It makes nothing durable, so it cannot tell what has become of a call. */
static bool inspect(void)
{
	const struct weft_store_opts other = { "other" };
	struct weft_error error;

	story.base.must_not_change = true;
	if (weft_store_create(story.base.bdev, &other, &error) || error.code != -EEXIST)
		return has_worked(false, "keep a store from being created over another", &error);

	struct weft_store *store = open_store(true);

	if (store && !crash_calls_are_in_doubt() && sim_one_in(4)) {
		story.store = store;
		crash_for_each_volume(volume)
			crash_volume_serve(volume);
		read_all();
	}
	if (story.is_going_down)
		return false;
	story.store = NULL;

	/* No crash can come while there is no bdev to take away. */
	uint64_t cut_step = story.cut_step;

	story.cut_step = SIM_NEVER;
	crash_disk_unplug(&story.base, WEFT_REMOVAL_DELETED);
	story.base.must_not_change = false;
	crash_disk_plug(&story.base);
	story.cut_step = cut_step;
	return true;
}

/* Its clones get their bdevs only when it is back. */
static struct weft_store *open_without(struct crash_disk *outside)
{
	crash_disk_unplug(outside, WEFT_REMOVAL_LOST);

	struct weft_store *store = open_store(false);

	crash_nap(sim_below(500) * US);
	crash_disk_plug(outside);
	weft_stores_find_parents();
	return story.is_going_down ? NULL : store;
}

static bool come_up(void)
{
	if (!probe())
		return false;
	if (director.holder != OURS)
		return take_up(director.holder == BLANK ? create() : import());
	return inspect() &&
	       take_up(sim_one_in(10) ? open_without(&story.outsides[0].disk) : open_store(false));
}

/* ---- Serving ---- */

static void shift_load(void)
{
	crash_hosts.favourite = NULL;
	crash_for_each_volume(volume) {
		if (sim_one_in(4))
			volume->export.is_cold = false;
		if (story.plot != CRASH_PLOT_MIXED && !volume->export.is_read_only &&
		    (!crash_hosts.favourite || volume->parent))
			crash_hosts.favourite = &volume->export;
	}
}

static void let_steps_pass(uint32_t steps)
{
	director.wake_step = sim.steps + steps;
	weft_admin_unlock();
	while (story.store && sim.steps < director.wake_step)
		sim_park(SIM_NEVER);
	weft_admin_lock();
}

/* Around it, a crash is one of either process's. */
static void upgrade(void)
{
	/* A call that has failed waits for the store to settle, which it never does under load. */
	crash_hosts_stop();
	crash_operators_stop();
	if (!story.store)
		return;
	if (!sim_one_in(4))
		crash_hosts_start();

	uint32_t cut_odds = story.cut_odds;

	story.cut_odds = 0;
	story.cut_step = SIM_NEVER;
	crash_upgrade(end_faults);
	story.cut_odds = cut_odds;
	if (cut_odds && sim_one_in(2))
		story.cut_step = sim.steps + sim_below(SIM_PICK(3, 100, 1000));
	crash_hosts_start();
}

/* Hosts begin at once, while the store may still be busy with its recovery. */
static bool serve(bool is_long)
{
	uint64_t enough = crash_hosts.answers + LONG_ANSWERS;
	uint32_t cut_odds = story.cut_odds;

	shift_load();
	if (story.has_faults)
		sim_wake_at(&director.faults, sim.now_ns + (US << sim_below(12)));
	if (sim_one_in(6))
		upgrade();
	else if (sim_one_in(2))
		crash_hosts_start();
	crash_for_each_volume(volume) {
		if (!crash_volume_fix(volume))
			return false;
	}
	if (!sim_one_in(4) && !read_all())
		return false;
	crash_hosts_start();
	crash_operators_start();
	story.cut_odds = 0;
	while (is_long && story.store && crash_hosts.answers < enough)
		let_steps_pass(1000);
	if (story.store)
		story.cut_odds = cut_odds;
	for (unsigned i = story.plot == CRASH_PLOT_CHAIN ? 6 : 2; i && story.store; i--) {
		let_steps_pass(sim_below(is_long ? 40000 : SIM_PICK(200, 1000, 3000)));
		shift_load();
		while (story.store && sim_one_in(3)) {
			upgrade();
			crash_operators_start();
		}
	}
	return story.store;
}

/* Whatever hangs shows here, where no crash comes to its rescue. */
static void calm_down(void)
{
	story.cut_odds = 0;
	story.cut_step = SIM_NEVER;
	end_faults();
	crash_hosts_stop();
	crash_operators_stop();
	CRASH_AWAIT(!crash_hosts.requests, "an I/O never ends");
	if (sim_one_in(3))
		crash_nap(sim_below(10000) * MS);
	crash_settle();
	crash_check_catalog();
	crash_check_space();
	read_all();
}

static void delete_store(void)
{
	struct weft_store *store = story.store;
	struct weft_error error;

	story.store = NULL;
	director.is_deleting = true;
	if (!has_worked(weft_store_delete(store, &error) == 0, "delete the store", &error))
		return;
	SIM_EVENT("delete the store", "%s", story.name);
	director.is_deleting = false;
	forget_store();
}

/* From one opening to the next. */
static void live(bool is_long)
{
	story.cut_odds = is_long ? 0 : SIM_PICK(0, 8, 40);
	if (!is_long && director.holder != OURS && sim_one_in(2))
		story.cut_step = sim.steps + sim_below(150);
	else if (!is_long && sim_one_in(director.kind == CRASH_KILL ? 2 : 6))
		story.cut_step = sim.steps + sim_below(SIM_PICK(100, 400, 1000));
	if (come_up() && serve(is_long)) {
		if (sim_one_in(5))
			calm_down();
		if (sim_one_in(20)) {
			calm_down();
			story.cut_odds = 2;
			delete_store();
		}
		if (!story.is_going_down && !sim_one_in(10))
			crash();
	}
	go_down();
}

/* ---- The end ---- */

static void delete_volume(struct crash_volume *volume)
{
	struct weft_error error;

	SIM_REQUIRE(weft_volume_delete(crash_find(volume->name), &error) == 0, "%s", error.text);
	crash_volume_remove(volume);
	crash_export_close(&volume->export);
	crash_volume_free(volume);
}

static void require_nothing_written(const char *after)
{
	crash_settle();
	crash_check_space();
	SIM_REQUIRE(!weft_store_get_info(story.store).written_bytes, "space is still taken after %s", after);
}

/* The figures may say that all space is back while some of it cannot be had. */
static void fill_up(void)
{
	struct crash_volume *volume = crash_volume_create(story.total_clusters * story.cluster_bytes);
	const struct weft_volume_opts opts = { volume->name, crash_volume_bytes(volume) };
	struct weft_error error;

	SIM_REQUIRE(weft_volume_create(story.store, &opts, &volume->uuid, &error) == 0, "%s", error.text);
	volume->is_thin = false;
	crash_volume_add(volume);
	crash_volume_serve(volume);
	crash_cover(volume, WEFT_BDEV_WRITE);
	read_all();
}

static void give_all_back(void)
{
	for (unsigned i = story.volume_count; i--;) {
		if (story.volumes[i]->export.is_read_only || sim_one_in(3))
			delete_volume(story.volumes[i]);
	}
	read_all();
	crash_for_each_volume(volume)
		crash_cover(volume, WEFT_BDEV_UNMAP);
	read_all();
	require_nothing_written("all has been deallocated");
	while (story.volume_count)
		delete_volume(story.volumes[0]);
	require_nothing_written("all has been deleted");
	if (!story.is_imported && sim_one_in(3))
		fill_up();
}

static void direct(struct sim_fiber *fiber)
{
	weft_admin_lock();
	if (story.is_imported) {
		director.holder = FOREIGN;
		crash_foreign_make();
	}
	crash_disk_plug(&story.base);
	for (unsigned i = 0; i < CRASH_OUTSIDES; i++)
		crash_disk_plug(&story.outsides[i].disk);
	for (unsigned lives = sim_between(3, 10); lives; lives--)
		live(story.plot == CRASH_PLOT_LONG && lives == 2);
	come_up();
	calm_down();
	give_all_back();
	delete_store();
	probe();
	crash_disk_unplug(&story.base, WEFT_REMOVAL_DELETED);
	for (unsigned i = 0; i < CRASH_OUTSIDES; i++)
		crash_disk_unplug(&story.outsides[i].disk, WEFT_REMOVAL_DELETED);
	weft_admin_unlock();
}

void sim_story_run(uint64_t seed)
{
	sim_begin(seed);
	sim_reactors_start(sim_between(1, 3));
	crash_plan();
	memset(&director, 0, sizeof(director));
	sim_on_reactor = refuse_memory;
	sim_actor_init(&director.faults, "faults", toggle_faults);
	sim_fiber_start(&director.fiber, "director", direct);
	while (sim_step()) {
		SIM_REQUIRE(sim.steps < STEPS_MAX && sim.now_ns < 3600 * SECONDS, "the story does not end");
		if (story.store)
			crash_space_watch();
		if (sim.steps >= story.cut_step)
			crash();
		if (sim.steps == director.wake_step)
			sim_wake(&director.fiber.actor);
	}
	SIM_REQUIRE(!director.fiber.stack, "everything is waiting for something else");
	sim_reactors_stop();
	sim_descriptors_finish();
	sim_heap_finish();
	crash_foreign_free();
	crash_disk_free(&story.base);
	for (unsigned i = 0; i < CRASH_OUTSIDES; i++)
		crash_disk_free(&story.outsides[i].disk);
}
