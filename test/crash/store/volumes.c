/* The model's volumes, and how they are compared with the store's. */
#include <inttypes.h>
#include <stdio.h>

#include "story.h"

void crash_new_name(char name[CRASH_NAME_BYTES])
{
	snprintf(name, CRASH_NAME_BYTES, "n%u", ++story.names);
}

struct crash_volume *crash_volume_create(uint64_t size_bytes)
{
	struct crash_volume *volume = sim_allocate(sizeof(*volume));

	crash_new_name(volume->name);
	crash_content_init(&volume->export.content, volume->name, size_bytes / story.sector_bytes);
	volume->export.sector_bytes = story.sector_bytes;
	volume->marks = crash_allocate(volume->export.content.sectors);
	volume->is_thin = true;
	return volume;
}

void crash_volume_free(struct crash_volume *volume)
{
	crash_content_free(&volume->export.content);
	__real_free(volume->marks);
}

uint64_t crash_volume_bytes(const struct crash_volume *volume)
{
	return volume->export.content.sectors * story.sector_bytes;
}

void crash_volume_resize(struct crash_volume *volume, uint64_t size_bytes)
{
	uint64_t sectors = size_bytes / story.sector_bytes;
	uint8_t *marks = crash_allocate(sectors);

	volume->has_shrunk |= sectors < volume->export.content.sectors;
	memcpy(marks, volume->marks, WEFT_MIN(sectors, volume->export.content.sectors));
	__real_free(volume->marks);
	volume->marks = marks;
	crash_content_resize(&volume->export.content, sectors);
}

void crash_volume_mark(struct crash_volume *volume, uint64_t first, uint64_t count, unsigned set,
		       unsigned clear)
{
	for (uint64_t i = first; i < first + count; i++)
		volume->marks[i] = (uint8_t)((volume->marks[i] | set) & ~clear);
}

uint32_t crash_inherited(const struct crash_volume *parent, const struct crash_outside *outside,
			 uint64_t sector)
{
	if (parent && sector < parent->export.content.sectors)
		return crash_content_get(&parent->export.content, sector);
	return outside && sector < outside->disk.size_bytes / story.sector_bytes ? outside->version
										 : CRASH_ZEROES;
}

void crash_volume_inherit(struct crash_volume *volume, struct crash_volume *parent,
			  struct crash_outside *outside)
{
	volume->parent = parent;
	volume->outside = outside;
	volume->has_shrunk = false;
	for (uint64_t i = 0; i < volume->export.content.sectors; i++) {
		uint32_t version = crash_inherited(parent, outside, i);

		crash_content_set(&volume->export.content, i, version, version);
		volume->marks[i] = 0;
	}
}

void crash_volume_skip_parent(struct crash_volume *volume)
{
	const struct crash_volume *parent = volume->parent;
	uint64_t sectors = volume->export.content.sectors;

	for (uint64_t i = 0; i < sectors; i++) {
		if (i < parent->export.content.sectors)
			volume->marks[i] |= parent->marks[i] & CRASH_TOUCHED;
	}
	volume->has_shrunk |= parent->has_shrunk;
	volume->parent = parent->parent;
	volume->outside = parent->outside;
}

void crash_volume_add(struct crash_volume *volume)
{
	story.volumes[story.volume_count++] = volume;
}

void crash_volume_remove(struct crash_volume *volume)
{
	unsigned index = 0;

	while (story.volumes[index] != volume)
		index++;
	story.volumes[index] = story.volumes[--story.volume_count];
	crash_for_each_volume(clone) {
		if (clone->parent == volume)
			crash_volume_skip_parent(clone);
	}
}

struct weft_volume *crash_find(const char *name)
{
	struct weft_volume *volume = weft_volume_next(story.store, NULL);

	while (volume && strcmp(weft_volume_get_info(volume).name, name) != 0)
		volume = weft_volume_next(story.store, volume);
	return volume;
}

static struct weft_volume_info info_of(const struct crash_volume *volume)
{
	const struct weft_volume *real = crash_find(volume->name);

	SIM_REQUIRE(real, "the store has lost %s", volume->name);
	return weft_volume_get_info(real);
}

void crash_volume_serve(struct crash_volume *volume)
{
	struct weft_volume_info info = info_of(volume);

	SIM_REQUIRE(info.bdev, "%s has no bdev", volume->name);
	if (weft_uuid_is_zero(&volume->uuid))
		volume->uuid = info.uuid;
	if (!volume->export.bdev)
		crash_export_open(&volume->export, info.bdev);
	volume->export.is_paused = false;
}

bool crash_volume_fix(struct crash_volume *volume)
{
	if (!volume->export.is_read_only || volume->is_fixed)
		return true;
	crash_export_drain(&volume->export);
	if (!crash_cover(volume, WEFT_BDEV_READ))
		return false;
	crash_content_fix(&volume->export.content);
	volume->is_fixed = true;
	volume->export.is_paused = false;
	return true;
}

bool crash_has_parent(const struct crash_volume *volume, const struct crash_volume *parent,
		      const struct crash_outside *outside)
{
	struct weft_volume_info info = info_of(volume);

	if (!weft_uuid_equal(&info.outside_parent, outside ? &outside->disk.uuid : &(struct weft_uuid){ 0 }))
		return false;
	if (!parent || !info.parent)
		return !parent && !info.parent;

	struct weft_uuid uuid = weft_volume_get_info(info.parent).uuid;

	return weft_uuid_equal(&uuid, &parent->uuid);
}

static void check_volume(const struct crash_volume *volume)
{
	struct weft_volume_info info = info_of(volume);
	char alias[2 * CRASH_NAME_BYTES];

	snprintf(alias, sizeof(alias), "%s/%s", story.name, volume->name);
	SIM_REQUIRE(weft_uuid_equal(&info.uuid, &volume->uuid), "%s has another UUID", volume->name);
	SIM_REQUIRE(info.bdev && info.bdev == weft_bdev_find(alias), "no bdev is called %s", alias);
	SIM_REQUIRE(info.size_bytes == crash_volume_bytes(volume) &&
			    weft_bdev_num_blocks(info.bdev) == volume->export.content.sectors,
		    "%s has %" PRIu64 " bytes, or its bdev has not %" PRIu64, volume->name, info.size_bytes,
		    crash_volume_bytes(volume));
	SIM_REQUIRE(!info.is_damaged, "%s is damaged", volume->name);
	SIM_REQUIRE(info.is_snapshot == volume->is_snapshot, "%s is of another kind", volume->name);
	SIM_REQUIRE(info.is_thin == volume->is_thin, "%s is %s", volume->name,
		    info.is_thin ? "thin" : "thick");
	SIM_REQUIRE(info.is_read_only == volume->export.is_read_only, "%s is %s", volume->name,
		    info.is_read_only ? "read-only" : "writable");
	SIM_REQUIRE(crash_has_parent(volume, volume->parent, volume->outside),
		    "%s has another parent than %s", volume->name,
		    volume->parent    ? volume->parent->name
		    : volume->outside ? volume->outside->disk.name
				      : "none");
}

void crash_check_catalog(void)
{
	struct weft_store_info info = weft_store_get_info(story.store);

	SIM_REQUIRE(strcmp(info.name, story.name) == 0, "the store is called %s, not %s", info.name,
		    story.name);
	SIM_REQUIRE(weft_uuid_equal(&info.uuid, &story.uuid), "the store has another UUID");
	if (story.has_grown) {
		/* An imported store first makes up for the room that its metadata lacks. */
		SIM_REQUIRE(info.total_clusters >= story.total_clusters + !story.is_imported,
			    "the store has not grown");
		story.total_clusters = info.total_clusters;
		story.has_grown = false;
	}
	SIM_REQUIRE(info.total_clusters == story.total_clusters,
		    "the store has %" PRIu64 " clusters, not %" PRIu64, info.total_clusters,
		    story.total_clusters);
	crash_for_each_volume(volume)
		check_volume(volume);
	SIM_REQUIRE(info.volumes == story.volume_count, "the store has %u volumes, not %u", info.volumes,
		    story.volume_count);
}

/* ---- Lists of changes ---- */

static void require_unchanged(const struct crash_volume *newer, const struct crash_volume *older,
			      uint64_t first, uint64_t end)
{
	for (uint64_t i = first; i < end; i++)
		SIM_REQUIRE(crash_content_get(&newer->export.content, i) == crash_inherited(older, NULL, i),
			    "the changes from %s to %s leave out sector %" PRIu64,
			    older ? older->name : "zeroes", newer->name, i);
}

/* Returns the sector after it. */
static uint64_t check_range(const struct crash_volume *newer, const struct crash_volume *older, uint64_t done,
			    struct weft_volume_range range)
{
	uint64_t first = range.offset_bytes / story.sector_bytes;
	uint64_t end = first + range.length_bytes / story.sector_bytes;

	SIM_REQUIRE(first >= done && end > first && end <= newer->export.content.sectors &&
			    (range.offset_bytes | range.length_bytes) % story.block_bytes == 0,
		    "a change of %s at sector %" PRIu64 " is out of order or out of bounds", newer->name,
		    first);
	require_unchanged(newer, older, done, first);
	for (uint64_t i = first; i < end && range.is_zero; i++)
		SIM_REQUIRE(crash_content_get(&newer->export.content, i) == CRASH_ZEROES,
			    "sector %" PRIu64 " of %s is listed as zeroes", i, newer->name);
	return end;
}

void crash_check_changes(const struct crash_volume *newer, const struct crash_volume *older)
{
	struct weft_volume_range ranges[64];
	struct weft_volume_changes changes = { .ranges = ranges,
					       .capacity = SIM_PICK(1, 3, WEFT_COUNT_OF(ranges)) };
	uint64_t done = 0, began_ns = sim.now_ns;
	struct weft_error error;

	while (changes.offset_bytes < crash_volume_bytes(newer)) {
		uint64_t offset_bytes = changes.offset_bytes;

		if (!story.store)
			return;
		changes.older = older ? crash_find(older->name) : NULL;
		if (weft_volume_list_changes(crash_find(newer->name), &changes, &error)) {
			SIM_REQUIRE(crash_has_excuse(began_ns), "%s", error.text);
			return;
		}
		SIM_REQUIRE(changes.offset_bytes > offset_bytes, "the changes of %s make no headway",
			    newer->name);
		for (size_t i = 0; i < changes.count; i++)
			done = check_range(newer, older, done, ranges[i]);
	}
	require_unchanged(newer, older, done, newer->export.content.sectors);
}
