#include "bdev/volume/spdk_store.h"

#include <errno.h>
#include <inttypes.h>

#include "bdev/volume/spdk_blob.h"
#include "util/common.h"
#include "util/log.h"

enum {
	BLOBS_MAX = WEFT_STORE_VOLUMES_MAX + 1,
};

struct reading {
	struct weft_spdk_reader reader;
	unsigned count;
	uint32_t first_pages[BLOBS_MAX];
	struct weft_spdk_blob *blobs;
	int indexes[BLOBS_MAX]; /* of each blob among the volumes, or -1 */
};

static int compare_id(const void *id, const void *blob)
{
	uint64_t one = *(const uint64_t *)id, other = ((const struct weft_spdk_blob *)blob)->id;

	return (one > other) - (one < other);
}

static struct weft_spdk_blob *find_blob(const struct reading *reading, uint64_t id)
{
	return bsearch(&id, reading->blobs, reading->count, sizeof(*reading->blobs), compare_id);
}

static int read_blobs(struct reading *reading)
{
	struct weft_spdk_reader *reader = &reading->reader;
	int count = weft_spdk_find_blobs(reader, reading->first_pages, BLOBS_MAX);

	if (count < 0)
		return count;
	reading->blobs = weft_spdk_allocate(reader, (size_t)count, sizeof(*reading->blobs));
	if (!reading->blobs)
		return reader->error->code;
	reading->count = (unsigned)count;
	for (unsigned i = 0; i < reading->count; i++) {
		if (weft_spdk_blob_read(reader, reading->first_pages[i], &reading->blobs[i]) ||
		    weft_spdk_blob_map(reader, &reading->blobs[i]))
			return reader->error->code;
	}

	const struct weft_spdk_blob *own = find_blob(reading, reader->store_blob_id);

	if (!own)
		return weft_spdk_refuse(reader, -EILSEQ, "the blob with its name and UUID is missing");
	memcpy(reader->store->name, own->volume.name, sizeof(own->volume.name));
	reader->store->uuid = own->volume.uuid;
	return 0;
}

/* Says whether a snapshot that was half made or half removed stays. If not, its clone has its clusters. */
static bool settle_snapshot(struct reading *reading, struct weft_spdk_blob *blob)
{
	struct weft_spdk_blob *clone = find_blob(reading, blob->clone_id);
	struct weft_foreign_volume *snapshot = &blob->volume;

	if (clone && clone->parent_id != blob->id)
		return false;
	snapshot->is_read_only = snapshot->is_snapshot = true;
	/* A removal begins by writing the snapshot's clusters into the clone's extent pages. */
	for (uint64_t i = 0; clone && i < WEFT_MIN(snapshot->cluster_count, clone->volume.cluster_count);
	     i++) {
		if (snapshot->clusters[i] && clone->volume.clusters[i] == snapshot->clusters[i])
			clone->volume.clusters[i] = 0;
	}
	return true;
}

static int collect_volumes(struct reading *reading)
{
	struct weft_foreign_store *store = reading->reader.store;

	store->volumes = weft_spdk_allocate(&reading->reader, reading->count, sizeof(*store->volumes));
	if (!store->volumes)
		return reading->reader.error->code;
	for (unsigned i = 0; i < reading->count; i++) {
		struct weft_spdk_blob *blob = &reading->blobs[i];
		bool stays = blob->id != reading->reader.store_blob_id &&
			     (!blob->clone_id || settle_snapshot(reading, blob));

		reading->indexes[i] = stays ? (int)store->volume_count++ : -1;
	}
	for (unsigned i = 0; i < reading->count; i++) {
		if (reading->indexes[i] < 0)
			continue;
		store->volumes[reading->indexes[i]] = reading->blobs[i].volume;
		reading->blobs[i].volume.clusters = NULL;
	}
	return 0;
}

static int link_parents(struct reading *reading)
{
	struct weft_foreign_volume *volumes = reading->reader.store->volumes;

	for (unsigned i = 0; i < reading->count; i++) {
		if (reading->indexes[i] < 0)
			continue;

		const struct weft_spdk_blob *parent = find_blob(reading, reading->blobs[i].parent_id);
		struct weft_foreign_volume *volume = &volumes[reading->indexes[i]];

		volume->parent = parent ? reading->indexes[parent - reading->blobs] : -1;
		if (!reading->blobs[i].parent_id)
			continue;
		if (volume->parent < 0)
			return weft_spdk_refuse(&reading->reader, -EILSEQ,
						"the parent of volume %s is missing", volume->name);
		if (!volumes[volume->parent].is_read_only)
			return weft_spdk_refuse(&reading->reader, -EILSEQ,
						"the parent of volume %s is writable", volume->name);
		volumes[volume->parent].is_snapshot = true;
	}
	return 0;
}

static int check_ancestry(struct weft_spdk_reader *reader)
{
	const struct weft_foreign_store *store = reader->store;
	unsigned *walks = weft_spdk_allocate(reader, store->volume_count, sizeof(*walks));
	int status = 0;

	if (!walks)
		return reader->error->code;
	for (unsigned walk = 1; status == 0 && walk <= store->volume_count; walk++) {
		int at = (int)walk - 1;

		for (; at >= 0 && !walks[at]; at = store->volumes[at].parent)
			walks[at] = walk;
		if (at >= 0 && walks[at] == walk)
			status = weft_spdk_refuse(reader, -EILSEQ, "volume %s is its own ancestor",
						  store->volumes[at].name);
	}
	free(walks);
	return status;
}

static int compare_names(const void *one, const void *other)
{
	return strcmp(((const struct weft_foreign_volume *)one)->name,
		      ((const struct weft_foreign_volume *)other)->name);
}

static int compare_uuids(const void *one, const void *other)
{
	return memcmp(&((const struct weft_foreign_volume *)one)->uuid,
		      &((const struct weft_foreign_volume *)other)->uuid, sizeof(struct weft_uuid));
}

static int check_unique(struct weft_spdk_reader *reader, int (*compare)(const void *, const void *),
			const char *what)
{
	unsigned count = reader->store->volume_count;
	struct weft_foreign_volume *sorted = weft_spdk_allocate(reader, count, sizeof(*sorted));
	int status = 0;

	if (!sorted)
		return reader->error->code;
	qsort(memcpy(sorted, reader->store->volumes, count * sizeof(*sorted)), count, sizeof(*sorted),
	      compare);
	for (unsigned i = 1; status == 0 && i < count; i++) {
		if (compare(&sorted[i - 1], &sorted[i]) == 0)
			status = weft_spdk_refuse(reader, -EILSEQ, "volume %s has the %s of another",
						  sorted[i].name, what);
	}
	free(sorted);
	return status;
}

static int check_owners(struct weft_spdk_reader *reader)
{
	const struct weft_foreign_store *store = reader->store;
	uint8_t *owned = weft_spdk_allocate(reader, (store->cluster_count + 7) / 8, 1);
	int status = 0;

	if (!owned)
		return reader->error->code;
	for (unsigned i = 0; status == 0 && i < store->volume_count; i++) {
		const struct weft_foreign_volume *volume = &store->volumes[i];

		for (uint64_t position = 0; status == 0 && position < volume->cluster_count; position++) {
			uint32_t cluster = volume->clusters[position];

			if (cluster && owned[cluster / 8] & 1 << cluster % 8)
				status = weft_spdk_refuse(reader, -EILSEQ,
							  "cluster %" PRIu32 " of volume %s is owned twice",
							  cluster, volume->name);
			owned[cluster / 8] |= 1 << cluster % 8;
		}
	}
	free(owned);
	return status;
}

static void warn_of_attributes(const struct reading *reading)
{
	unsigned count = 0;

	for (unsigned i = 0; i < reading->count; i++)
		count += reading->blobs[i].has_other_attributes;
	if (count)
		weft_log(WEFT_LOG_WARNING,
			 "SPDK's store %s has attributes besides names and UUIDs on %u of its blobs, "
			 "which an import does not keep",
			 reading->reader.store->name, count);
}

static bool read_store(struct reading *reading)
{
	struct weft_spdk_reader *reader = &reading->reader;

	reader->store = weft_spdk_allocate(reader, 1, sizeof(*reader->store));
	if (!reader->store || weft_spdk_reader_open(reader) || read_blobs(reading) ||
	    collect_volumes(reading) || link_parents(reading) || check_ancestry(reader) ||
	    check_unique(reader, compare_names, "name") || check_unique(reader, compare_uuids, "UUID") ||
	    check_owners(reader))
		return false;
	warn_of_attributes(reading);
	return true;
}

struct weft_foreign_store *weft_spdk_store_read(struct weft_bdev *base, struct weft_error *error)
{
	struct reading *reading = calloc(1, sizeof(*reading));

	if (!reading) {
		weft_fail(error, -ENOMEM, "out of memory");
		return NULL;
	}
	reading->reader = (struct weft_spdk_reader){ .base = base, .error = error };

	bool is_sound = read_store(reading);
	struct weft_foreign_store *store = reading->reader.store;

	weft_spdk_reader_close(&reading->reader);
	for (unsigned i = 0; i < reading->count; i++) {
		free(reading->blobs[i].runs);
		free(reading->blobs[i].volume.clusters);
	}
	free(reading->blobs);
	free(reading);
	if (is_sound)
		return store;
	weft_spdk_store_free(store);
	return NULL;
}

void weft_spdk_store_free(struct weft_foreign_store *store)
{
	if (!store)
		return;
	for (unsigned i = 0; i < store->volume_count; i++)
		free(store->volumes[i].clusters);
	free(store->volumes);
	free(store->metadata_in_use);
	free(store);
}
