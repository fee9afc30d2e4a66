/* What is checked all the time: which bases the mirror puts out, and which I/O fails or waits. */
#include <inttypes.h>

#include "story.h"
#include "weft/spec/nvme.h"

static const char *const role_names[] = { "in no slot", "absent", "failed", "rebuilding", "in sync" };

struct crash_base *crash_base_of(const struct weft_uuid *uuid)
{
	crash_for_each_base(base)
	{
		if (weft_uuid_equal(&base->disk.uuid, uuid))
			return base;
	}
	sim_fail("a slot names a base that there has never been");
}

static void set_role(struct crash_base *base, enum weft_mirror_role role)
{
	if (role < WEFT_MIRROR_REBUILDING && base->role >= WEFT_MIRROR_REBUILDING)
		base->role_since = crash_now();
	base->role = role;
	base->role_since_ns = sim.now_ns;
}

void crash_forget_roles(void)
{
	crash_for_each_base(base)
	{
		set_role(base, WEFT_MIRROR_EMPTY);
		base->role_since = crash_now();
	}
}

static void change_role(struct crash_base *base, const struct weft_mirror_slot *slot)
{
	SIM_TRACE("%s is now %s%s%s", base->name, role_names[slot->role], slot->fault ? ", as " : "",
		  slot->fault ?: "");
	if (slot->role == WEFT_MIRROR_FAILED && base->role >= WEFT_MIRROR_REBUILDING) {
		/* A base cannot enter unless the record can be written. */
		SIM_REQUIRE(!crash_was_sound(base, crash_lately_ns()) ||
				    (base->role == WEFT_MIRROR_REBUILDING &&
				     crash_any_trouble(crash_lately_ns())),
			    "%s is sound, but was put out because %s", base->name, slot->fault);
		base->put_out_at = base->disk.clock;
		if (base->role == WEFT_MIRROR_REBUILDING)
			SIM_EVENT("base put out during its rebuild", "%s", base->name);
		if (base->disk.hangs_until_ns > sim.now_ns && !weft_list_empty(&base->disk.ios))
			SIM_EVENT("base put out while it hangs", "%s", base->name);
	}
	if (slot->role == WEFT_MIRROR_REBUILDING && base->role == WEFT_MIRROR_FAILED)
		SIM_EVENT("failed base taken back", "%s", base->name);
	SIM_REQUIRE(slot->role != WEFT_MIRROR_IN_SYNC ||
			    !crash_disk_has_write_from_before(&base->disk, base->put_out_at),
		    "%s is in sync, with a write under way from before it was put out", base->name);
	/* The record has it in sync before the report does. */
	if (slot->role >= WEFT_MIRROR_REBUILDING) {
		base->is_needed = true;
		base->is_stale = false;
	}
	if (slot->role == WEFT_MIRROR_IN_SYNC)
		base->is_impostor = base->is_rival = base->is_blank = base->has_lost_cache = false;
	base->is_sure &= slot->role == WEFT_MIRROR_IN_SYNC;
	set_role(base, slot->role);
	crash_tempt_fate(60);
}

void crash_watch(void)
{
	static const struct weft_mirror_slot none = { WEFT_MIRROR_EMPTY };
	bool is_named[CRASH_BASES_MAX] = { false };
	unsigned in_sync = 0;

	for (unsigned i = 0; i < story.slot_count; i++) {
		struct weft_mirror_slot slot = weft_mirror_get_slot(story.mirror, i);

		if (slot.role == WEFT_MIRROR_EMPTY)
			continue;

		struct crash_base *base = crash_base_of(&slot.uuid);

		SIM_REQUIRE(!is_named[base - story.bases], "%s is in two slots", base->name);
		is_named[base - story.bases] = true;
		in_sync += slot.role == WEFT_MIRROR_IN_SYNC;
		if (slot.role != base->role)
			change_role(base, &slot);
	}
	SIM_REQUIRE(in_sync, "the mirror goes on with no base in sync");
	crash_for_each_base(base)
	{
		if (!is_named[base - story.bases] && base->role != WEFT_MIRROR_EMPTY)
			change_role(base, &none);
	}
}

/* ---- The hosts' I/O ---- */

static bool could_serve(const struct crash_base *base, uint64_t since_ns)
{
	return base->role == WEFT_MIRROR_IN_SYNC && base->role_since_ns <= since_ns &&
	       crash_was_sound(base, since_ns);
}

static bool had_a_base(const struct crash_io *io, const uint64_t *sector)
{
	if (story.is_move)
		return crash_move_could_serve(io->began_ns, sector);
	crash_for_each_base(base)
	{
		if (could_serve(base, io->began_ns) &&
		    (!sector || crash_was_readable(base, *sector, io->began_ns)))
			return true;
	}
	return false;
}

static bool may_fail(const struct crash_io *io)
{
	const struct weft_bdev_io *bdev_io = &io->bdev_io;

	if (crash_shared_trouble(io->began_ns) || !had_a_base(io, NULL))
		return true;
	for (uint64_t i = bdev_io->lba; weft_bdev_io_reads(bdev_io) && i < bdev_io->lba + bdev_io->blocks;
	     i++) {
		if (!had_a_base(io, &i))
			return true;
	}
	return false;
}

/* Each of the other bases may have its turn at hanging. */
static void check_wait(const struct crash_io *io)
{
	uint64_t waited_ns = sim.now_ns - io->began_ns;
	uint64_t allowed_ns = 400 * MS + story.bases->disk.flush_delay_ns;

	if (crash_shared_trouble(io->began_ns) || !had_a_base(io, NULL))
		return;
	crash_for_each_base(base)
	{
		if (base->disk.hangs_until_ns >= io->began_ns)
			allowed_ns += story.timeout_ns * 3 / 2;
	}
	SIM_REQUIRE(waited_ns < allowed_ns, "an I/O waited %" PRIu64 " ms, though a base in sync was sound",
		    waited_ns / MS);
	if (waited_ns >= story.timeout_ns)
		SIM_EVENT("I/O answered after the timeout", "%" PRIu64 " ms", waited_ns / MS);
}

/* That a base is out has to be durable before any write or flush is answered. */
static void note_answer(const struct crash_io *io)
{
	bool modifies = WEFT_BDEV_MODIFYING_OPS & 1U << io->bdev_io.op;

	if (!modifies && io->bdev_io.op != WEFT_BDEV_FLUSH)
		return;
	crash_for_each_base(base)
	{
		if (base->role < WEFT_MIRROR_REBUILDING && base->role_since < io->began_at) {
			base->is_needed = base->has_lost_cache = false;
			base->is_stale |= modifies;
		}
	}
}

void crash_io_ended(struct crash_io *io)
{
	uint16_t status = io->bdev_io.status & WEFT_NVME_STATUS_MASK;

	crash_for_each_base(base) SIM_REQUIRE(!crash_disk_uses(&base->disk, io->buffer, io->buffer_bytes),
					      "an I/O was answered while %s has its buffer", base->name);
	crash_move_io_ended();
	if (story.mirror)
		crash_watch();
	check_wait(io);
	if (status && (status != WEFT_NVME_COMPARE_FAILURE || io->bdev_io.op != WEFT_BDEV_COMPARE)) {
		SIM_REQUIRE(may_fail(io), "an I/O failed with %#x, though a base in sync was sound", status);
		SIM_EVENT("I/O failed with the last base", "%#x", status);
	} else if (story.mirror) {
		note_answer(io);
	}
}

/* ---- The bases' I/O ---- */

/* Most that can go wrong does so just before a flush ends, or as a record or the bitmap changes. */
void crash_disk_used(struct crash_disk *disk, const struct weft_bdev_io *io)
{
	bool modifies = WEFT_BDEV_MODIFYING_OPS & 1U << io->op;

	if (modifies && io->lba * story.sector_bytes >= story.offset_bytes)
		weft_container_of(disk, struct crash_base, disk)->changed_bytes +=
			io->blocks * story.sector_bytes;
	else if (modifies && sim_one_in(4))
		crash_tempt_fate(40);
	else if (io->op == WEFT_BDEV_FLUSH && sim_one_in(8))
		crash_tempt_fate(100);
}

void crash_disk_closed(struct crash_disk *disk)
{
	SIM_REQUIRE(!crash_hosts_borrow(disk->bytes, disk->most_bytes),
		    "%s was closed while a host has its memory", disk->name);
}
