/* A live upgrade, in place: the mirror comes to rest, is packed, forgets all that it knew, and is unpacked.
 */
#include "handover/parcel.h"
#include "story.h"

static bool is_anyone_busy(void)
{
	crash_for_each_base(base)
	{
		if (base->is_busy)
			return true;
	}
	return false;
}

static void let_steps_pass(uint32_t most)
{
	weft_admin_unlock();
	sim_sleep_steps(sim_between(1, most), 20 * MS);
	weft_admin_lock();
}

/* False if the upgrade is refused. */
static bool await(int (*check)(struct weft_error *error), bool needs_quiet_hosts)
{
	struct weft_error error;

	for (unsigned tries = 0; tries < 40 && !story.is_going_down; tries++) {
		if (!(needs_quiet_hosts && crash_hosts.requests) && !is_anyone_busy() && check(&error) == 0)
			return !story.is_going_down;
		let_steps_pass(30);
	}
	return false;
}

static void hand_over(struct weft_mirror *mirror, struct weft_note description)
{
	uint32_t refusal_odds = sim.refusals.odds;
	enum weft_mirror_job job = weft_mirror_get_report(mirror).job;
	struct weft_parcel parcel;
	struct weft_error error;

	if (job == WEFT_MIRROR_REBUILD && story.is_move)
		SIM_EVENT("upgrade in a move", "now");
	else if (job == WEFT_MIRROR_REBUILD)
		SIM_EVENT("upgrade in a rebuild", "now");
	else if (job == WEFT_MIRROR_RESYNC)
		SIM_EVENT("upgrade in a resync", "now");
	else if (job == WEFT_MIRROR_SCRUB)
		SIM_EVENT("upgrade in a scrub", "now");
	else
		SIM_EVENT("upgrade with no job", "now");
	sim.refusals.odds = 0;
	SIM_REQUIRE(weft_parcel_create(&parcel, &error) == 0, "%s", error.text);
	weft_mirror_pack(&parcel, mirror);
	crash_make_again(mirror, description);
	SIM_REQUIRE(weft_mirror_unpack(mirror, weft_parcel_root(&parcel), &error) == 0 &&
			    weft_parcel_check(&parcel, &error) == 0,
		    "%s", error.text);
	weft_parcel_close(&parcel);
	sim.refusals.odds = refusal_odds;
}

static uint64_t count_changed_bytes(void)
{
	uint64_t bytes = 0;

	crash_for_each_base(base) bytes += base->changed_bytes;
	return bytes;
}

/* The predecessor keeps the lock for as long as its successor takes. */
static void check_stillness(void)
{
	uint64_t changed_bytes = count_changed_bytes();

	sim_sleep(SIM_PICK(1, 100, 3000) * MS);
	SIM_REQUIRE(story.is_going_down || count_changed_bytes() == changed_bytes,
		    "a mirror that was still has written");
	crash_for_each_base(base) SIM_REQUIRE(story.is_going_down || weft_list_empty(&base->disk.ios),
					      "a mirror that was still has I/O in %s", base->name);
}

void crash_upgrade(void)
{
	struct weft_parcel description;
	struct weft_error error;

	SIM_REQUIRE(weft_parcel_create(&description, &error) == 0, "%s", error.text);
	if (story.mirror && !story.is_move)
		weft_mirror_put_description(&description, story.mirror);
	let_steps_pass(100);
	weft_mirrors_pause();

	bool is_ready = await(weft_mirrors_check_ready, false);

	crash_hosts_stop();

	struct weft_mirror *mirror =
		is_ready && await(weft_mirrors_check_still, true) ? crash_find_paused_mirror() : NULL;

	if (mirror)
		check_stillness();
	if (mirror && !story.is_going_down && !sim_one_in(5))
		hand_over(mirror, weft_parcel_root(&description));
	else
		SIM_EVENT("upgrade failed", "now");
	weft_mirrors_go_on();
	weft_parcel_close(&description);
}
