#include "bdev/mirror/trail.h"

#include "bdev/mirror/op.h"

enum {
	ENTRIES_MIN = 256,
	ENTRIES_MAX = 1 << 17, /* a flush is asked for at half of this */
};

/* A handover has these as they are, little-endian. */
struct weft_trail_entry {
	uint64_t lba;
	uint32_t blocks;
	uint32_t flush_number; /* its low half */
};

static_assert(sizeof(struct weft_trail_entry) == 16, "is as in a handover");

static struct weft_trail_entry *entry_at(const struct weft_trail *trail, uint32_t index)
{
	return &trail->entries[(trail->first + index) & (trail->capacity - 1)];
}

static bool may_lose(const struct weft_member *member, const struct weft_trail_entry *entry)
{
	return member->has_cache && (int32_t)((uint32_t)member->flushed_number - entry->flush_number) <= 0;
}

static void tell(struct weft_member *member, const struct weft_trail_entry *entry)
{
	weft_member_miss(member, member->term, (struct weft_range){ entry->lba, entry->blocks });
}

/* False if a base that is in service may still lose it. */
static bool retire(struct weft_mirror *mirror, const struct weft_trail_entry *entry)
{
	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		struct weft_member *member = &mirror->members[slot];

		if (!may_lose(member, entry))
			continue;
		if (weft_member_phase(member) >= WEFT_PHASE_REBUILDING)
			return false;
		tell(member, entry);
	}
	return true;
}

static void retire_oldest(struct weft_mirror_channel *channel, uint32_t most)
{
	struct weft_trail *trail = &channel->trail;

	for (; most && trail->count && retire(channel->mirror, entry_at(trail, 0)); most--) {
		trail->first++;
		trail->count--;
	}
}

static WEFT_COLD bool grow(struct weft_trail *trail)
{
	uint32_t capacity = trail->capacity ? 2 * trail->capacity : ENTRIES_MIN;
	struct weft_trail_entry *entries =
		capacity <= ENTRIES_MAX ? malloc(capacity * sizeof(*entries)) : NULL;

	if (!entries)
		return false;
	for (uint32_t i = 0; i < trail->count; i++)
		entries[i] = *entry_at(trail, i);
	free(trail->entries);
	*trail = (struct weft_trail){ entries, capacity, 0, trail->count };
	return true;
}

static void raise_to(_Atomic uint64_t *number, uint64_t least)
{
	for (uint64_t seen = *number; seen < least && !atomic_compare_exchange_weak(number, &seen, least);) {
	}
}

static WEFT_COLD void lose_track(struct weft_mirror_op *op, uint64_t flush_number)
{
	for (unsigned slot = 0; slot < op->mirror->slot_count; slot++) {
		if (op->transfers[slot].is_sent)
			raise_to(&op->mirror->members[slot].needed_number, flush_number + 1);
	}
}

static WEFT_COLD void ask_for_flush(struct weft_mirror *mirror)
{
	weft_mirror_lock(mirror);
	mirror->wants_flush = true;
	weft_mirror_nudge(mirror);
	weft_mirror_unlock(mirror);
}

static void append(struct weft_mirror_op *op)
{
	struct weft_trail *trail = &op->channel->trail;
	uint64_t flush_number = op->mirror->flush_number;

	retire_oldest(op->channel, 2);
	if (weft_unlikely(trail->count == trail->capacity) && !grow(trail)) {
		lose_track(op, flush_number);
		return;
	}
	*entry_at(trail, trail->count++) =
		(struct weft_trail_entry){ op->range.lba, (uint32_t)op->range.blocks,
					   (uint32_t)flush_number };
	/* The oldest of a half that no flush has begun to cover. */
	if (weft_unlikely(trail->count >= ENTRIES_MAX / 2) && !op->mirror->wants_flush &&
	    entry_at(trail, trail->count - ENTRIES_MAX / 2)->flush_number == (uint32_t)flush_number)
		ask_for_flush(op->mirror);
}

void weft_trail_note_change(struct weft_mirror_op *op)
{
	struct weft_mirror *mirror = op->mirror;
	bool any_failed = false, any_caches = false;
	unsigned sent = 0;

	for (unsigned slot = 0; slot < mirror->slot_count; slot++) {
		if (!op->transfers[slot].is_sent)
			continue;
		sent++;
		any_failed |= op->transfers[slot].status != WEFT_NVME_SUCCESS;
		any_caches |= mirror->members[slot].has_cache;
	}
	/* A base that is alone cannot go before another is rebuilt, which ends with a flush. */
	if (sent < 2 || mirror->is_move)
		return;
	for (unsigned slot = 0; weft_unlikely(any_failed) && slot < mirror->slot_count; slot++)
		weft_member_miss(&mirror->members[slot], mirror->members[slot].term, op->range);
	if (any_caches)
		append(op);
}

void weft_trail_note_flush(struct weft_mirror_op *op)
{
	for (unsigned slot = 0; slot < op->mirror->slot_count; slot++) {
		const struct weft_transfer *transfer = &op->transfers[slot];
		struct weft_member *member = &op->mirror->members[slot];

		/* It may have lost writes that the trails will forget, or have forgotten. */
		if (op->status ||
		    (transfer->is_sent && transfer->status && member->flushed_number > op->flush_number))
			member->has_lost_track = true;
		else if (transfer->is_sent && !transfer->status && weft_member_holds(member, transfer->term))
			raise_to(&member->flushed_number, op->flush_number);
	}
}

void weft_trail_free(struct weft_trail *trail)
{
	free(trail->entries);
	*trail = (struct weft_trail){ 0 };
}

void weft_trail_settle(struct weft_mirror_channel *channel, struct weft_member *entrant)
{
	struct weft_trail *trail = &channel->trail;

	retire_oldest(channel, UINT32_MAX);
	for (uint32_t i = 0; entrant && i < trail->count; i++) {
		if (may_lose(entrant, entry_at(trail, i)))
			tell(entrant, entry_at(trail, i));
	}
	if (!trail->count)
		weft_trail_free(trail);
}

bool weft_trail_has_kept_track(const struct weft_member *member)
{
	return !member->has_lost_track &&
	       (!member->has_cache || member->flushed_number >= member->needed_number);
}

void weft_trails_pack(struct weft_parcel *out, const struct weft_mirror *mirror)
{
	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		const struct weft_trail *trail = &weft_mirror_channel(mirror, weft_reactor_at(i))->trail;
		const size_t size = sizeof(struct weft_trail_entry);

		weft_note_begin(out, "trail");

		char *room = weft_note_put_room(out, "writes", trail->count * size);

		for (uint32_t index = 0; room && index < trail->count; index++)
			memcpy(room + index * size, entry_at(trail, index), size);
		weft_note_end(out);
	}
}

/* False if there is no room for them all. */
static bool adopt(struct weft_mirror_channel *channel, struct weft_note note)
{
	struct weft_trail *trail = &channel->trail;
	struct weft_trail_entry entry;
	size_t size;
	const char *writes = weft_note_bytes(note, "writes", &size);

	for (size_t offset = 0; offset + sizeof(entry) <= size; offset += sizeof(entry)) {
		memcpy(&entry, writes + offset, sizeof(entry));
		if (retire(channel->mirror, &entry))
			continue;
		if (trail->count == trail->capacity && !grow(trail))
			return false;
		*entry_at(trail, trail->count++) = entry;
	}
	return size % sizeof(entry) == 0;
}

/* Any reactor may keep any write, and one that is behind newer ones is only kept for longer. */
void weft_trails_unpack(struct weft_mirror *mirror, struct weft_note state)
{
	bool has_all = true;
	unsigned turn = 0;

	weft_note_for_each(note, state, "trail")
		has_all &= adopt(weft_mirror_channel(mirror, weft_reactor_at(turn++ % weft_reactor_count())),
				 note);
	for (unsigned slot = 0; slot < mirror->slot_count && !has_all; slot++)
		raise_to(&mirror->members[slot].needed_number, mirror->flush_number + 1);
}
