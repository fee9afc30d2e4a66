/* A store of SPDK's, as its reader would describe it. Only the places of its metadata matter to an import. */
#include "bdev/volume/format.h"
#include "bdev/volume/import.h"
#include "story.h"

enum {
	PAGE_BYTES = 4096,
	VOLUMES_MAX = 6,
};

static struct {
	struct weft_foreign_store store;
	struct weft_foreign_volume volumes[VOLUMES_MAX];
	uint8_t *image;
	bool *is_taken;      /* for each cluster */
	uint64_t left_count; /* that may yet be taken */
} foreign;

static uint32_t take_cluster(uint32_t previous)
{
	const struct weft_foreign_store *store = &foreign.store;
	uint32_t cluster =
		previous && !sim_one_in(100) ? previous : sim_below((uint32_t)store->cluster_count);

	while (cluster < store->metadata_clusters || foreign.is_taken[cluster])
		cluster = (cluster + 1) % store->cluster_count;
	foreign.is_taken[cluster] = true;
	foreign.left_count--;
	return cluster;
}

static void fill(struct weft_foreign_volume *theirs, struct crash_volume *ours)
{
	uint32_t sectors = story.cluster_bytes / story.sector_bytes, previous = 0;
	uint32_t hole_odds = theirs->is_thin ? SIM_PICK(0, 1, 2, 5) : 0;

	theirs->clusters = sim_allocate(theirs->cluster_count * sizeof(*theirs->clusters));
	for (uint64_t i = 0; i < theirs->cluster_count && foreign.left_count; i++) {
		uint32_t version = crash_new_version();

		if (sim_one_in(hole_odds))
			continue;
		theirs->clusters[i] = previous = take_cluster(previous);
		crash_stamp(story.base.bytes + (uint64_t)previous * story.cluster_bytes,
			    i * story.cluster_bytes, story.cluster_bytes, version);
		crash_volume_mark(ours, i * sectors, sectors, CRASH_TOUCHED, 0);
		for (uint64_t sector = i * sectors; sector < (i + 1) * sectors; sector++)
			crash_content_set(&ours->export.content, sector, version, version);
	}
}

static void make_volume(unsigned index)
{
	struct weft_foreign_volume *theirs = &foreign.volumes[index];
	struct crash_volume *parent = index ? story.volumes[sim_below(index)] : NULL;
	struct crash_outside *outside = sim_one_in(5) ? &story.outsides[0] : NULL;

	*theirs = (struct weft_foreign_volume){ .parent = -1, .cluster_count = story.volume_clusters };
	if (parent && !parent->is_snapshot)
		parent = NULL;
	for (unsigned i = 0; i < index; i++)
		theirs->parent = story.volumes[i] == parent ? (int)i : theirs->parent;

	struct crash_volume *ours = crash_volume_create(theirs->cluster_count * story.cluster_bytes);

	crash_volume_inherit(ours, parent, parent ? NULL : outside);
	weft_uuid_generate(&ours->uuid);
	ours->is_snapshot = ours->is_fixed = ours->export.is_read_only = sim_one_in(2);
	ours->is_thin =
		ours->parent || ours->outside || foreign.left_count < theirs->cluster_count || sim_one_in(2);
	memcpy(theirs->name, ours->name, sizeof(ours->name));
	theirs->uuid = ours->uuid;
	if (ours->outside)
		theirs->outside_parent = ours->outside->disk.uuid;
	theirs->is_thin = ours->is_thin;
	theirs->is_read_only = theirs->is_snapshot = ours->is_snapshot;
	fill(theirs, ours);
	crash_volume_add(ours);
}

static void make_metadata(void)
{
	struct weft_foreign_store *store = &foreign.store;
	uint64_t pages = store->metadata_clusters * story.cluster_bytes / PAGE_BYTES;
	uint32_t odds = SIM_PICK(1, 4, 40);

	store->metadata_in_use = sim_allocate(pages / 8 + 1);
	for (uint64_t page = 0; page < pages; page++) {
		if (page < 4 || sim_one_in(odds))
			store->metadata_in_use[page / 8] |= (uint8_t)(1U << page % 8);
	}
	memcpy(story.base.bytes, WEFT_SPDK_SIGNATURE, WEFT_SIGNATURE_BYTES);
}

void crash_foreign_make(void)
{
	struct weft_foreign_store *store = &foreign.store;

	*store = (struct weft_foreign_store){ .block_size = story.sector_bytes,
					      .cluster_bytes = story.cluster_bytes,
					      .cluster_count = story.base.size_bytes / story.cluster_bytes,
					      .volumes = foreign.volumes };
	store->metadata_clusters = story.foreign_metadata_bytes / story.cluster_bytes;
	crash_new_name(story.name);
	weft_uuid_generate(&story.uuid);
	memcpy(store->name, story.name, sizeof(story.name));
	store->uuid = story.uuid;
	make_metadata();

	/* Our metadata has to fit beside theirs. */
	uint64_t kept = store->metadata_clusters + story.metadata_bytes / story.cluster_bytes;

	foreign.left_count = store->cluster_count - WEFT_MIN(kept, store->cluster_count);
	foreign.is_taken = sim_allocate(store->cluster_count);
	store->volume_count = sim_below(VOLUMES_MAX + 1);
	for (unsigned i = 0; i < store->volume_count; i++)
		make_volume(i);
	foreign.image =
		memcpy(crash_allocate(story.base.size_bytes), story.base.bytes, story.base.size_bytes);
}

int crash_foreign_import(bool is_dry_run, struct weft_error *error)
{
	return weft_store_import(story.base.bdev, &foreign.store, is_dry_run, error);
}

void crash_foreign_check(void)
{
	const struct weft_foreign_store *store = &foreign.store;

	for (uint64_t page = 0; page < store->cluster_count * story.cluster_bytes / PAGE_BYTES; page++) {
		uint64_t offset = page * PAGE_BYTES, cluster = offset / story.cluster_bytes;
		bool is_needed = cluster < store->metadata_clusters
					 ? store->metadata_in_use[page / 8] >> page % 8 & 1
					 : foreign.is_taken[cluster];

		SIM_REQUIRE(!is_needed || memcmp(story.base.bytes + offset, foreign.image + offset,
						 PAGE_BYTES) == 0,
			    "the disk is still SPDK's, but page %llu has changed", (unsigned long long)page);
	}
}

void crash_foreign_free(void)
{
	__real_free(foreign.image);
	foreign.image = NULL;
}
