/*
 * A store in SPDK's format is built from the input's choices, damaged, and mostly given the right checksums.
 * What the reader accepts must be sound, and an import of it must leave every cluster where it was.
 */

#include "bdev/volume/spdk_pages.h"
#include "bdev/volume/volume.h"
#include "support/disk.h"
#include "support/fuzz.h"
#include "support/uuids.h"
#include "util/crc32c.h"

enum {
	FIRST_PAGE = 4,
	PAGES = 40,
	BLOBS_MAX = 6,
	EXTENT_PAGE_CLUSTERS = 512,
	IMPORTED_CLUSTERS_MAX = 4096, /* in a volume; more would only take time */
};

static struct disk disk;

static struct {
	uint32_t page_bytes, next_page, next_cluster;
	bool has_hole; /* in the blob at hand */
} plan;

struct draft {
	struct weft_spdk_page page;
	uint32_t number, size;
};

void fuzz_start(void)
{
	disks_start();
	disk_fill(&disk);
}

static void finish(struct input *input, struct weft_spdk_page *page, size_t used, uint64_t offset)
{
	if (spoil(input, page, used))
		spoil(input, &page->next, sizeof(page->next));
	page->crc = weft_crc32c(page, offsetof(struct weft_spdk_page, crc)) + (take_u8(input) == UINT8_MAX);
	memcpy(disk_change(&disk, offset, sizeof(*page)), page, sizeof(*page));
}

static void finish_draft(struct input *input, struct draft *draft, uint32_t next)
{
	draft->page.next = next;
	finish(input, &draft->page, offsetof(struct weft_spdk_page, descriptors) + draft->size,
	       (uint64_t)(FIRST_PAGE + draft->number) * plan.page_bytes);
}

static void put(struct draft *draft, const void *bytes, size_t size)
{
	memcpy(draft->page.descriptors + draft->size, bytes, size);
	draft->size += size;
}

static void put_header(struct draft *draft, uint8_t type, uint32_t length)
{
	put(draft, &type, sizeof(type));
	put(draft, &length, sizeof(length));
}

static void put_attribute(struct draft *draft, bool is_internal, const char *name, const void *value,
			  size_t size)
{
	const uint16_t sizes[] = { (uint16_t)strlen(name), (uint16_t)size };

	put_header(draft, is_internal ? 4 : 2, sizeof(sizes) + sizes[0] + sizes[1]);
	put(draft, sizes, sizeof(sizes));
	put(draft, name, sizes[0]);
	put(draft, value, size);
}

static void put_uuid(struct draft *draft, bool is_internal, const char *name, uint8_t number)
{
	char text[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(&(struct weft_uuid){ { 1, number } }, text);
	put_attribute(draft, is_internal, name, text, sizeof(text));
}

/* Mostly a fresh cluster or a hole, and sometimes the one before. */
static uint32_t take_cluster(struct input *input)
{
	uint8_t choice = take_u8(input);

	return choice == UINT8_MAX           ? plan.next_cluster - 1
	       : choice % 2 && plan.has_hole ? 0
					     : plan.next_cluster++;
}

static void put_table(struct input *input, struct draft *draft)
{
	uint32_t absent = plan.has_hole ? take_u8(input) % 3 : 0, count = take_u8(input) % 4 + 1;
	uint32_t start = absent * EXTENT_PAGE_CLUSTERS;
	struct draft extents = { .page.blob_id = draft->page.blob_id, .number = plan.next_page++ };
	const uint32_t pairs[] = { 0, absent, extents.number, 1 };
	size_t skipped = absent ? 0 : 2, size = sizeof(pairs) - skipped * sizeof(pairs[0]);

	put_header(draft, 5, sizeof(uint64_t) + size);
	put(draft, &(uint64_t){ start + count }, sizeof(uint64_t));
	put(draft, pairs + skipped, size);
	put_header(&extents, 6, (1 + count) * sizeof(start));
	put(&extents, &start, sizeof(start));
	while (count--)
		put(&extents, &(uint32_t){ take_cluster(input) }, sizeof(uint32_t));
	finish_draft(input, &extents, WEFT_SPDK_NO_PAGE);
}

static void put_runs(struct input *input, struct draft *draft)
{
	unsigned count = take_u8(input) % 4;

	put_header(draft, 1, count * sizeof(uint32_t[2]));
	while (count--)
		put(draft, (uint32_t[]){ take_cluster(input), 1 }, sizeof(uint32_t[2]));
}

static void write_blob(struct input *input, uint32_t number)
{
	static const char *const references[] = { "SNAP", "SNAPTMP", "SNAPRM" };
	struct draft draft = { .page.blob_id = weft_spdk_blob_id(number), .number = number };
	uint8_t traits = number ? take_u8(input) : 0;
	const uint64_t flags[] = { traits & 9, traits >> 1 & 1, 0 };

	plan.has_hole = traits & 1;
	put_header(&draft, 3, sizeof(flags));
	put(&draft, flags, sizeof(flags));
	put_attribute(&draft, false, "name", (char[]){ (char)('a' + number), 0 }, 2);
	put_uuid(&draft, false, "uuid", (uint8_t)number);
	if (traits & 8)
		put_uuid(&draft, true, "EXTSNAP", take_u8(input));
	for (unsigned i = 0; i < WEFT_COUNT_OF(references); i++) {
		if (traits & 16 << i)
			put_attribute(&draft, true, references[i],
				      &(uint64_t){ weft_spdk_blob_id(1 + take_u8(input) % BLOBS_MAX) },
				      sizeof(uint64_t));
	}
	if (traits & 128) {
		finish_draft(input, &draft, plan.next_page);
		draft = (struct draft){ .page = { draft.page.blob_id, .place = 1 },
					.number = plan.next_page++ };
	}
	if (number)
		(traits & 4 ? put_runs : put_table)(input, &draft);
	finish_draft(input, &draft, WEFT_SPDK_NO_PAGE);
}

static void write_store(struct input *input)
{
	static const uint32_t cluster_sizes[] = { 64 << 10, 2 << 20, 48 << 10, 20 << 10, 1 << 20, 16 << 10 };
	static const uint32_t page_sizes[] = { 4096, 16384 }, block_sizes[] = { 512, 4096 };
	uint32_t cluster_bytes = TAKE_ONE_OF(input, cluster_sizes), blobs = 1 + take_u8(input) % BLOBS_MAX;
	union {
		struct weft_spdk_page page;
		uint32_t words[24];
	} super = { .page = { 0 } };

	plan.page_bytes = TAKE_ONE_OF(input, page_sizes);
	plan.next_page = BLOBS_MAX;
	plan.next_cluster = (FIRST_PAGE + PAGES - 1) / (cluster_bytes / plan.page_bytes) + 1;

	size_t metadata_bytes = (size_t)(FIRST_PAGE + PAGES) * plan.page_bytes;
	uint8_t *metadata = memset(disk_change(&disk, 0, metadata_bytes), 0, metadata_bytes);
	const uint32_t head[] = { 3, 4096, take_u8(input) % 2, 0,    1, cluster_bytes, 1, 1,
				  2, 1,    FIRST_PAGE,         PAGES };
	const uint32_t tail[] = { 3, 1, DISK_BYTES, 0, TAKE_ONE_OF(input, block_sizes), plan.page_bytes };

	memcpy(&super.words[0], "SPDKBLOB", 8);
	memcpy(&super.words[2], head, sizeof(head));
	memcpy(&super.words[14], "LVOLSTORE", sizeof("LVOLSTORE"));
	memcpy(&super.words[18], tail, sizeof(tail));
	finish(input, &super.page, sizeof(super.words), 0);
	metadata[3 * plan.page_bytes + 5] = take_rarely(input) ? UINT8_MAX : (1 << blobs) - 1;
	for (uint32_t number = 0; number < blobs; number++)
		write_blob(input, number);
}

/* Says whether it is small enough to import. */
static bool require_sound(const struct weft_foreign_store *store)
{
	bool is_owned[DISK_BYTES / DISK_PAGE_BYTES] = { 0 };

	REQUIRE(store->cluster_count * store->cluster_bytes <= DISK_BYTES,
		"the store is larger than its disk");
	for (unsigned i = 0; i < store->volume_count; i++) {
		const struct weft_foreign_volume *volume = &store->volumes[i];
		unsigned depth = 0;

		for (int at = volume->parent; at >= 0; at = store->volumes[at].parent)
			REQUIRE((unsigned)at < store->volume_count && ++depth < store->volume_count,
				"a parent is missing or circular");
		if (volume->cluster_count > IMPORTED_CLUSTERS_MAX)
			return false;
		for (uint64_t position = 0; position < volume->cluster_count; position++) {
			uint32_t cluster = volume->clusters[position];

			REQUIRE(!cluster || (cluster >= store->metadata_clusters &&
					     cluster < store->cluster_count && !is_owned[cluster]),
				"cluster %u is no data, or is owned twice", cluster);
			is_owned[cluster] = true;
		}
	}
	return true;
}

static void require_kept(const struct weft_foreign_store *store, const struct weft_foreign_volume *old,
			 const uint8_t *before)
{
	static uint8_t block[WEFT_BDEV_BLOCK_SIZE_MAX];
	char uuid[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(&old->uuid, uuid);

	const struct weft_volume *volume = weft_volume_find(uuid);

	REQUIRE(volume, "volume %s has not been imported", uuid);

	struct weft_volume_info info = weft_volume_get_info(volume);

	REQUIRE(info.size_bytes == old->cluster_count * store->cluster_bytes,
		"a volume has changed its size");
	for (uint64_t position = 0; info.bdev && position < old->cluster_count; position++) {
		if (!old->clusters[position])
			continue;
		REQUIRE(!disk_io(info.bdev, WEFT_BDEV_READ, position * store->cluster_bytes,
				 store->block_size, block) &&
				!memcmp(block,
					before + (size_t)old->clusters[position] * store->cluster_bytes,
					store->block_size),
			"a cluster has changed");
	}
}

static void import(struct weft_bdev *base, const struct weft_foreign_store *store)
{
	struct weft_error error;
	int foreseen = weft_store_import(base, store, true, &error);

	REQUIRE(disk.writes == 0, "a dry run has written");
	REQUIRE(weft_store_import(base, store, false, &error) == foreseen, "the dry run was wrong: %s",
		error.text);
	if (foreseen) {
		require_cause(&error);
		REQUIRE(disk.writes == 0, "a refused import has written");
		return;
	}
	/* A damaged super block can make data of what was written as metadata. */
	for (unsigned i = 0; i < store->volume_count; i++) {
		if (store->metadata_clusters * store->cluster_bytes >=
		    (FIRST_PAGE + PAGES) * (uint64_t)plan.page_bytes)
			require_kept(store, &store->volumes[i], disk.kept);
	}
}

void fuzz_one(struct input *input)
{
	struct weft_error error;

	uuids_restart(0);
	disk_restore(&disk);
	write_store(input);

	struct weft_bdev *base = disk_attach(&disk);
	struct weft_foreign_store *store = weft_spdk_store_read(base, &error);

	if (!store)
		require_cause(&error);
	else if (require_sound(store))
		import(base, store);
	weft_spdk_store_free(store);
	disk_detach(base);
}
