/*
 * A store as a kill leaves it, with a checkpoint and a log, is damaged and mostly given the right checksums.
 * Whatever opens is then used. It must read back what is written, and leave a store that opens again.
 */

#include "bdev/volume/format.h"
#include "bdev/volume/volume.h"
#include "support/disk.h"
#include "support/fuzz.h"
#include "support/uuids.h"

enum {
	SAMPLE_UUIDS = 1000,
	STEPS_MAX = 12,
	RANGES_MAX = 8,
	VOLUME_BYTES = 9 << 20,
};

struct sample {
	struct disk disk;
	struct weft_geometry geometry;
	struct weft_super_block super;
	const struct weft_chunk_pair *pairs; /* the log's, and then the pages' */
	uint32_t records;
};

static struct sample samples[2];
static struct weft_error error;
static uint8_t data[WEFT_BDEV_BLOCK_SIZE_MAX], again[sizeof(data)];

#define MUST(call) REQUIRE((call) == 0, "%s", error.text)

/* ---- The samples ---- */

static void scribble(const char *alias, uint64_t offset)
{
	struct weft_bdev *bdev = weft_bdev_find(alias);

	memset(data, 0x5a, sizeof(data));
	REQUIRE(!disk_io(bdev, WEFT_BDEV_WRITE, offset, 20 << 10, data) &&
			!disk_io(bdev, WEFT_BDEV_UNMAP, offset + 4096, 4096, NULL),
		"cannot write to %s", alias);
}

static void snapshot(const char *alias, const char *name)
{
	MUST(weft_volumes_snapshot(&(struct weft_volume_snapshot){ weft_volume_find(alias), name }, 1,
				   &error));
}

static void make_sample(struct sample *sample, uint32_t cluster_bytes)
{
	struct weft_bdev *base = disk_attach(&sample->disk);
	struct weft_store *store =
		weft_store_create(base, &(struct weft_store_opts){ "s", cluster_bytes }, &error);
	struct weft_uuid uuid;

	REQUIRE(store, "%s", error.text);
	MUST(weft_volume_create(store, &(struct weft_volume_opts){ "thin", VOLUME_BYTES, true }, &uuid,
				&error));
	MUST(weft_volume_create(store, &(struct weft_volume_opts){ "thick", 1 << 20 }, &uuid, &error));
	scribble("s/thin", 0);
	scribble("s/thin", 5 << 20);
	snapshot("s/thin", "first");
	scribble("s/thin", 8192);
	scribble("s/thick", 4096);
	REQUIRE(!disk_io(weft_bdev_find("s/thin"), WEFT_BDEV_UNMAP, 4 << 20, 4 << 20, NULL),
		"cannot deallocate");
	disk_detach(base);

	base = disk_attach(&sample->disk);
	store = weft_store_open(base, &(struct weft_store_open_opts){ 0 }, &error);
	REQUIRE(store && !weft_store_settle(store, &error), "%s", error.text);
	snapshot("s/thin", "second");
	MUST(weft_volume_clone(weft_volume_find("s/first"), "clone", &uuid, &error));
	scribble("s/clone", 16384);
	MUST(weft_volume_delete(weft_volume_find("s/second"), &error));
	scribble("s/thin", 1 << 20);
	disk_keep(&sample->disk);
	MUST(weft_geometry_init(&sample->geometry, DISK_BLOCK_SIZE, cluster_bytes, weft_bdev_get_info(base),
				&error));
	disk_detach(base);
}

static uint64_t offset_in(const struct sample *sample, const struct weft_chunk_pair *pairs, unsigned copy,
			  uint64_t offset)
{
	uint64_t chunk_bytes = sample->geometry.chunk_bytes;

	return pairs[offset / chunk_bytes].chunk[copy] * chunk_bytes + offset % chunk_bytes;
}

static uint64_t offset_of_record(const struct sample *sample, unsigned copy, uint64_t sequence)
{
	uint64_t log_bytes = (uint64_t)sample->super.log_chunks * sample->geometry.chunk_bytes;

	return offset_in(sample, sample->pairs, copy, sequence * sizeof(struct weft_log_record) % log_bytes);
}

static void survey(struct sample *sample)
{
	const uint8_t *bytes = sample->disk.kept;
	const struct weft_super_block *super = memcpy(&sample->super, bytes, sizeof(*super));

	sample->pairs =
		(const void *)(bytes + offset_in(sample, &super->index, 0, sizeof(struct weft_page_header)));
	for (;; sample->records++) {
		uint64_t sequence = super->log_start + sample->records;
		const struct weft_log_record *record =
			(const void *)(bytes + offset_of_record(sample, 0, sequence));

		if (record->check != weft_record_check(record, super->log_stamp, sequence))
			break;
	}
	REQUIRE(sample->records, "a sample has no log to replay");
}

void fuzz_start(void)
{
	static const uint32_t cluster_sizes[WEFT_COUNT_OF(samples)] = { 256 << 10, 12 << 10 };

	disks_start();
	for (unsigned i = 0; i < WEFT_COUNT_OF(samples); i++) {
		disk_fill(&samples[i].disk);
		make_sample(&samples[i], cluster_sizes[i]);
		survey(&samples[i]);
	}
}

/* ---- Damage ---- */

/* Most fields are small numbers, which random bytes would seldom leave plausible. */
static void garble(struct input *input, void *bytes, size_t size)
{
	uint8_t *byte = (uint8_t *)bytes + take_u16(input) % size;

	*byte += take_u8(input);
	spoil(input, bytes, size);
}

static void damage_page(struct input *input, struct weft_page_header *page, size_t size, size_t item_size)
{
	garble(input, page, WEFT_MIN(size, sizeof(*page) + (page->count + (size_t)1) * item_size));
	page->crc = weft_page_crc(page, size);
}

static void damage(struct input *input, struct sample *sample)
{
	const struct weft_super_block *super = &sample->super;
	uint8_t kind = take_u8(input) % 4, which = take_u8(input), how = take_u8(input);
	uint32_t page = which % (super->catalog_pages + super->map_pages);
	uint64_t sequence = super->log_start + which % sample->records, offsets[WEFT_COPIES];
	const size_t sizes[] = { sample->geometry.block_bytes, sizeof(struct weft_log_record), sizeof(*super),
				 sample->geometry.chunk_bytes };

	for (unsigned copy = 0; copy < WEFT_COPIES; copy++)
		offsets[copy] = (uint64_t[]){
			offset_in(sample, sample->pairs + super->log_chunks, copy, page * sizes[0]),
			offset_of_record(sample, copy, sequence), (uint64_t)copy * WEFT_SUPER_STRIDE_BYTES,
			offset_in(sample, &super->index, copy, 0)
		}[kind];

	void *first = disk_change(&sample->disk, offsets[how & 1], sizes[kind]);
	struct weft_log_record *record = first;

	if (kind == 0) {
		damage_page(input, first, sizes[kind],
			    page < super->catalog_pages ? sizeof(struct weft_layer_record)
							: sizeof(struct weft_map_item));
	} else if (kind == 1) {
		garble(input, record, offsetof(struct weft_log_record, check));
		record->check = weft_record_check(record, super->log_stamp, sequence);
	} else if (kind == 2) {
		garble(input, first, offsetof(struct weft_super_block, unused));
		((struct weft_super_block *)first)->crc = weft_super_crc(first);
	} else {
		damage_page(input, first, sizes[kind], sizeof(struct weft_chunk_pair));
	}
	if (how >= 0xc0)
		((uint8_t *)first)[sizes[kind] - 1]++;
	if (!(how & 2))
		memcpy(disk_change(&sample->disk, offsets[!(how & 1)], sizes[kind]), first, sizes[kind]);
}

/* ---- Use ---- */

static struct weft_volume *take_volume(struct input *input, const struct weft_store *store)
{
	struct weft_volume *volume = weft_volume_next(store, NULL);

	for (unsigned skipped = take_u8(input) % 8; volume && skipped; skipped--)
		volume = weft_volume_next(store, volume) ?: weft_volume_next(store, NULL);
	return volume;
}

static void do_io(struct input *input, const struct weft_volume_info *info, enum weft_bdev_op op)
{
	if (!info->bdev || !info->size_bytes)
		return;

	uint64_t block_size = weft_bdev_get_info(info->bdev)->block_size;
	uint64_t offset = take_u16(input) * block_size % info->size_bytes;
	uint64_t most = op == WEFT_BDEV_WRITE_ZEROES ? VOLUME_BYTES : sizeof(data);
	size_t size =
		WEFT_MIN((take_u16(input) % (most / block_size) + 1) * block_size, info->size_bytes - offset);
	size_t checked = WEFT_MIN(size, sizeof(data));

	memset(data, op == WEFT_BDEV_WRITE ? take_u8(input) : 0, checked);
	if (disk_io(info->bdev, op, offset, size, op == WEFT_BDEV_WRITE_ZEROES ? NULL : data) ||
	    op == WEFT_BDEV_READ)
		return;
	REQUIRE(!disk_io(info->bdev, WEFT_BDEV_READ, offset, checked, again) && !memcmp(data, again, checked),
		"what was written does not read back");
}

static int take_step(struct input *input, struct weft_store *store, const char *name)
{
	static const enum weft_bdev_op ops[] = { WEFT_BDEV_READ, WEFT_BDEV_WRITE, WEFT_BDEV_WRITE_ZEROES };
	struct weft_volume *volume = take_volume(input, store);
	struct weft_volume_range ranges[RANGES_MAX];
	struct weft_uuid uuid;

	if (!volume)
		return 0;

	struct weft_volume_info info = weft_volume_get_info(volume);

	switch (take_u8(input) % 12) {
	case 3:
		return weft_volumes_snapshot(&(struct weft_volume_snapshot){ volume, name }, 1, &error);
	case 4:
		return weft_volume_clone(volume, name, &uuid, &error);
	case 5:
		return weft_volume_delete(volume, &error);
	case 6:
		return weft_volume_resize(volume, (uint64_t)take_u8(input) << 16, &error);
	case 7:
		return weft_volume_inflate(volume, &error);
	case 8:
		return weft_volume_decouple(volume, &error);
	case 9:
		return weft_volume_roll_back(volume, take_volume(input, store), &error);
	case 10:
		return weft_volume_set_parent(volume, take_volume(input, store), &error);
	case 11:
		return weft_volume_list_changes(volume,
						&(struct weft_volume_changes){ take_volume(input, store),
									       .ranges = ranges, RANGES_MAX },
						&error);
	default:
		do_io(input, &info, TAKE_ONE_OF(input, ops));
		return 0;
	}
}

static void allow_report(void *arg, bool is_lost, const char *text)
{
	REQUIRE(*text, "a report is empty");
}

static void forbid_repairable(void *arg, bool is_lost, const char *text)
{
	REQUIRE(is_lost, "after a repair, %s", text);
}

/* Says whether it opened, and was written anew. */
static bool use(struct input *input, struct weft_bdev *base)
{
	const struct weft_store_open_opts opts = { take_rarely(input), take_u8(input) % 2, allow_report };
	struct weft_store *store = weft_store_open(base, &opts, &error);

	if (!store) {
		require_cause(&error);
		return false;
	}
	for (unsigned step = 0; step < STEPS_MAX && input->left; step++) {
		if (take_step(input, store, (char[]){ (char)('a' + step), 0 }))
			require_cause(&error);
	}
	if (weft_store_settle(store, &error) == 0)
		return !opts.read_only;
	require_cause(&error);
	return false;
}

void fuzz_one(struct input *input)
{
	struct sample *sample = &TAKE_ONE_OF(input, samples);

	uuids_restart(SAMPLE_UUIDS);
	disk_restore(&sample->disk);
	for (unsigned count = take_u8(input) % 4; count; count--)
		damage(input, sample);

	struct weft_bdev *base = disk_attach(&sample->disk);
	bool was_rewritten = use(input, base);

	disk_detach(base);
	if (!was_rewritten)
		return;
	base = disk_attach(&sample->disk);
	sample->disk.writes = 0;
	REQUIRE(weft_store_open(base, &(struct weft_store_open_opts){ true, true, forbid_repairable },
				&error),
		"it does not open again: %s", error.text);
	disk_detach(base);
	REQUIRE(sample->disk.writes == 0, "a read-only store has written");
}
