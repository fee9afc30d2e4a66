/*
 * A live upgrade, within one process. The predecessor is killed once it has packed its state, and the model
 * is not told: so all that was answered must still be there, and a later power cut may take only what it
 * could anyway.
 */
#include <errno.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "bdev/volume/handover.h"
#include "handover/inheritance.h"
#include "handover/parcel.h"
#include "story.h"

static const struct weft_handover_part *const part = &weft_stores_handover;
static off_t described_bytes; /* of the journal */

static void dawdle(void)
{
	if (!sim_one_in(3))
		crash_nap(sim_below((uint32_t)SIM_PICK(10, 300, 5000)) * US);
}

/* False if a failure has refused the upgrade. */
static bool await(int (*check)(struct weft_error *error), uint64_t began_ns)
{
	struct weft_error error;
	int rc;

	CRASH_AWAIT((weft_reactors_sync(), rc = check(&error)) != -EAGAIN, "%s", error.text);
	SIM_REQUIRE(rc == 0 || (rc == -ENOMEM && crash_has_excuse(began_ns)), "%s", error.text);
	return rc == 0;
}

static bool offer(struct weft_parcel *description, struct weft_parcel *state)
{
	struct weft_error error;

	if (!await(part->hold, sim.now_ns))
		return false;
	weft_note_begin(description, part->name);
	SIM_REQUIRE(part->describe(description, &error) == 0, "%s", error.text);
	weft_note_end(description);
	described_bytes = lseek(description->descriptors[0], 0, SEEK_END);
	dawdle();
	if (sim_one_in(10) || !await(part->check_ready, sim.now_ns))
		return false;
	dawdle();
	crash_hosts_stop();
	part->pause();
	CRASH_AWAIT(!crash_hosts.requests, "an I/O never ends in a paused store");
	if (!await(part->check_still, sim.now_ns))
		return false;
	story.base.must_not_change = true;
	part->pack(state);
	/* Long enough, at times, for the store's tick. */
	crash_nap(sim_one_in(8) ? 1100 * MS : 0);
	return !sim_one_in(5);
}

static void receive(struct weft_parcel *parcel, int descriptor)
{
	struct weft_error error;
	int *descriptors = descriptor < 0 ? NULL : malloc(sizeof(int));
	int fd = dup(parcel->fd);

	if (descriptors)
		*descriptors = descriptor;
	SIM_REQUIRE(weft_parcel_seal(parcel, &error) == 0, "%s", error.text);
	weft_parcel_close(parcel);
	SIM_REQUIRE(weft_parcel_open(parcel, fd, descriptors, descriptors != NULL, &error) == 0, "%s",
		    error.text);
}

static void end_predecessor(void)
{
	crash_count_upgrade(story.store);
	story.store = NULL;
	crash_disk_crash(&story.base, CRASH_KILL);
	story.base.must_not_change = false;
	part->resume();
	crash_disk_unplug(&story.base, WEFT_REMOVAL_LOST);
	crash_for_each_volume(volume)
		crash_export_close(&volume->export);
	crash_disk_plug(&story.base);
	story.base.must_not_change = true;
}

/* The successor gets the journal in parts, as if it were still being written. */
static void pass_on(int journal, int copy, bool is_last)
{
	off_t at = lseek(copy, 0, SEEK_END), left = lseek(journal, 0, SEEK_END) - at;
	off_t some = is_last ? left : sim_below((uint32_t)left + 1),
	      size = WEFT_MAX(some, described_bytes - at);

	SIM_REQUIRE(sendfile(copy, journal, &at, (size_t)size) == size, "cannot copy the journal");
}

static void succeed(struct weft_parcel *description, struct weft_parcel *state, int journal)
{
	int copy = memfd_create("journal", 0);
	struct weft_error error;

	receive(description, dup(copy));
	receive(state, -1);
	SIM_REQUIRE(weft_inheritance_begin(weft_parcel_root(description), &error) == 0, "%s", error.text);
	pass_on(journal, copy, false);
	SIM_REQUIRE(weft_store_inherit(story.base.bdev, &error) == 0, "%s", error.text);
	pass_on(journal, copy, false);
	SIM_REQUIRE(part->prepare(weft_note_child(weft_parcel_root(description), part->name), &error) == 0,
		    "%s", error.text);
	pass_on(journal, copy, true);
	SIM_REQUIRE(part->unpack(weft_parcel_root(state), &error) == 0 &&
			    weft_parcel_check(description, &error) == 0 &&
			    weft_parcel_check(state, &error) == 0,
		    "%s", error.text);
	dawdle();
	weft_inheritance_commit();
	story.base.must_not_change = false;
	part->wake();
	weft_inheritance_end();
	close(copy);
	story.store = weft_store_on(story.base.bdev);
	crash_check_catalog();
	crash_for_each_volume(volume)
		crash_volume_serve(volume);
}

void crash_upgrade(void (*end_faults)(void))
{
	struct weft_parcel description, state;
	struct weft_error error;

	SIM_REQUIRE(weft_parcel_create(&description, &error) == 0 && weft_parcel_create(&state, &error) == 0,
		    "%s", error.text);
	if (offer(&description, &state)) {
		int journal = dup(description.descriptors[0]);

		end_faults();
		end_predecessor();
		succeed(&description, &state, journal);
		close(journal);
	} else {
		SIM_EVENT("failed upgrade", "the store goes on");
		story.base.must_not_change = false;
		part->resume();
	}
	weft_parcel_close(&description);
	weft_parcel_close(&state);
}
