#include "dump.h"

#include "bdev/volume/engine.h"
#include "bdev/volume/lookup.h"
#include "output.h"

static void dump_ranges(const struct weft_volume *volume, uint64_t size_bytes)
{
	static const enum range_source sources[] = {
		[WEFT_PLACE_HOLE] = RANGE_ZEROES,  [WEFT_PLACE_ZERO] = RANGE_ZEROES,
		[WEFT_PLACE_BASE] = RANGE_DISK,    [WEFT_PLACE_OUTSIDE] = RANGE_OUTSIDE,
		[WEFT_PLACE_DAMAGED] = RANGE_LOST,
	};
	const struct weft_geometry *geometry = &volume->store->geometry;
	unsigned shift = geometry->block_shift;

	for (uint64_t block = 0, end = size_bytes >> shift; block < end;) {
		struct weft_place place =
			weft_lookup_above(geometry, volume->layer, NULL, block, end - block);

		output_range((struct range){ .offset = block << shift,
					     .length = (uint64_t)place.count << shift,
					     .disk_offset = place.block << shift,
					     .source = sources[place.kind] });
		block += place.count;
	}
}

void dump_store(const struct weft_store *store)
{
	struct weft_store_info about = weft_store_get_info(store);

	output_store(&(struct shown_store){ .format = "weft",
					    .name = about.name,
					    .uuid = about.uuid,
					    .block_size = about.block_size,
					    .cluster_bytes = about.cluster_bytes,
					    .total_clusters = about.total_clusters,
					    .free_clusters = about.free_clusters });
	for (struct weft_volume *volume = NULL; (volume = weft_volume_next(store, volume));) {
		struct weft_volume_info info = weft_volume_get_info(volume);
		struct weft_volume_info parent = weft_volume_get_info(info.parent ?: volume);

		output_volume(&(struct shown_volume){ .name = info.name,
						      .parent = info.parent ? parent.name : NULL,
						      .uuid = info.uuid,
						      .outside_parent = info.outside_parent,
						      .size_bytes = info.size_bytes,
						      .written_bytes = info.written_bytes,
						      .is_thin = info.is_thin,
						      .is_read_only = info.is_read_only,
						      .is_snapshot = info.is_snapshot });
		dump_ranges(volume, info.size_bytes);
	}
}

static uint64_t count_own_clusters(const struct weft_foreign_volume *volume)
{
	uint64_t count = 0;

	for (uint64_t position = 0; position < volume->cluster_count; position++)
		count += volume->clusters[position] != 0;
	return count;
}

static struct range find_cluster(const struct weft_foreign_store *store,
				 const struct weft_foreign_volume *volume, uint64_t position)
{
	struct range range = { .offset = position * store->cluster_bytes, .length = store->cluster_bytes };

	while (position < volume->cluster_count && !volume->clusters[position] && volume->parent >= 0)
		volume = &store->volumes[volume->parent];
	if (position >= volume->cluster_count)
		return range;
	range.disk_offset = (uint64_t)volume->clusters[position] * store->cluster_bytes;
	if (range.disk_offset)
		range.source = RANGE_DISK;
	else if (!weft_uuid_is_zero(&volume->outside_parent))
		range.source = RANGE_OUTSIDE;
	return range;
}

void dump_spdk_store(const struct weft_foreign_store *store)
{
	uint64_t total = store->cluster_count - store->metadata_clusters, used = 0;

	for (unsigned i = 0; i < store->volume_count; i++)
		used += count_own_clusters(&store->volumes[i]);
	output_store(&(struct shown_store){ .format = "SPDK",
					    .name = store->name,
					    .uuid = store->uuid,
					    .block_size = store->block_size,
					    .cluster_bytes = store->cluster_bytes,
					    .total_clusters = total,
					    .free_clusters = total - used });
	for (unsigned i = 0; i < store->volume_count; i++) {
		const struct weft_foreign_volume *volume = &store->volumes[i];

		output_volume(&(struct shown_volume){
			.name = volume->name,
			.parent = volume->parent >= 0 ? store->volumes[volume->parent].name : NULL,
			.uuid = volume->uuid,
			.outside_parent = volume->outside_parent,
			.size_bytes = volume->cluster_count * store->cluster_bytes,
			.written_bytes = count_own_clusters(volume) * store->cluster_bytes,
			.is_thin = volume->is_thin,
			.is_read_only = volume->is_read_only,
			.is_snapshot = volume->is_snapshot });
		for (uint64_t position = 0; position < volume->cluster_count; position++)
			output_range(find_cluster(store, volume, position));
	}
}
