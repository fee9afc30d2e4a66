#include "bdev/nvme/path_stats.h"

#include "bdev/handover.h"
#include "bdev/nvme/channel.h"
#include "bdev/nvme/disk.h"
#include "util/counter.h"

struct op_counters {
	struct weft_counter ops, blocks, errors, latency_ns, max_latency_ns;
	struct weft_counter min_latency_ns; /* meaningless while `ops` is 0 */
};

/* One for each reactor, which alone adds to it. */
struct weft_nvme_path_counters {
	_Alignas(WEFT_CACHE_LINE) struct op_counters of[WEFT_NVME_PATHS_MAX][WEFT_BDEV_OP_COUNT];
};

bool weft_nvme_path_stats_init(struct weft_nvme_disk *disk)
{
	if (!weft_nvme_get_options()->count_by_path)
		return true;
	disk->counters = weft_calloc_lines(weft_reactor_count() * sizeof(*disk->counters));
	return disk->counters;
}

void weft_nvme_path_stats_clear(const struct weft_nvme_path *path)
{
	weft_list_for_each(disk, &path->ctrlr->disks, struct weft_nvme_disk, link) {
		for (unsigned i = 0; disk->counters && i < weft_reactor_count(); i++)
			memset(disk->counters[i].of[path->slot], 0, sizeof(disk->counters[i].of[path->slot]));
	}
}

void weft_nvme_path_stats_count(const struct weft_bdev_io *io, unsigned slot, bool has_failed)
{
	const struct weft_nvme_channel *channel = weft_bdev_io_channel(io);
	struct op_counters *counters =
		&channel->disk->counters[weft_reactor_index(channel->reactor)].of[slot][io->op];
	uint64_t latency_ns = weft_reactor_now_ns(channel->reactor) - io->start_ns;

	if (has_failed) {
		weft_counter_add(&counters->errors, 1);
		return;
	}
	if (!weft_counter_get(&counters->ops) || latency_ns < weft_counter_get(&counters->min_latency_ns))
		weft_counter_set(&counters->min_latency_ns, latency_ns);
	if (latency_ns > weft_counter_get(&counters->max_latency_ns))
		weft_counter_set(&counters->max_latency_ns, latency_ns);
	weft_counter_add(&counters->ops, 1);
	weft_counter_add(&counters->blocks, io->blocks);
	weft_counter_add(&counters->latency_ns, latency_ns);
}

static void add(struct weft_bdev_op_stats *sum, const struct op_counters *counters, uint32_t block_size)
{
	uint64_t ops = weft_counter_get(&counters->ops),
		 least_ns = weft_counter_get(&counters->min_latency_ns);
	uint64_t most_ns = weft_counter_get(&counters->max_latency_ns);

	if (ops && (!sum->ops || least_ns < sum->min_latency_ns))
		sum->min_latency_ns = least_ns;
	sum->max_latency_ns = WEFT_MAX(sum->max_latency_ns, most_ns);
	sum->ops += ops;
	sum->bytes += weft_counter_get(&counters->blocks) * block_size;
	sum->errors += weft_counter_get(&counters->errors);
	sum->latency_ns += weft_counter_get(&counters->latency_ns);
}

struct weft_bdev_stats weft_nvme_get_path_stats(const struct weft_bdev *bdev, unsigned slot)
{
	const struct weft_nvme_disk *disk = weft_nvme_disk_of(bdev);
	struct weft_bdev_stats stats = { 0 };

	for (unsigned i = 0; i < weft_reactor_count(); i++) {
		for (unsigned op = 0; op < WEFT_BDEV_OP_COUNT; op++)
			add(&stats.op[op], &disk->counters[i].of[slot][op], disk->ns.block_size);
	}
	return stats;
}

#define OP(name, member) WEFT_NOTE_MEMBER(NUMBER, name, struct weft_bdev_op_stats, member)

static const struct weft_note_member op_members[] = {
	OP("ops", ops),
	OP("bytes", bytes),
	OP("errors", errors),
	OP("latency_ns", latency_ns),
	OP("min_ns", min_latency_ns),
	OP("max_ns", max_latency_ns),
	{ NULL },
};

void weft_nvme_path_stats_pack(struct weft_parcel *out, const struct weft_nvme_disk *disk)
{
	for (unsigned slot = 0; disk->counters && slot < WEFT_NVME_PATHS_MAX; slot++) {
		if (!disk->ctrlr->paths[slot])
			continue;

		const struct weft_bdev_stats stats = weft_nvme_get_path_stats(disk->bdev, slot);

		weft_note_begin(out, "path_stats");
		weft_note_put_number(out, "slot", slot);
		for (unsigned op = 0; op < WEFT_BDEV_OP_COUNT; op++) {
			weft_note_begin(out, weft_bdev_op_notes[op]);
			weft_note_put_members(out, op_members, &stats.op[op]);
			weft_note_end(out);
		}
		weft_note_end(out);
	}
}

/* The first reactor inherits them all. */
void weft_nvme_path_stats_unpack(struct weft_note note, struct weft_nvme_disk *disk)
{
	weft_note_for_each(path, note, "path_stats") {
		unsigned slot = weft_note_number(path, "slot", WEFT_NVME_PATHS_MAX - 1);

		for (unsigned op = 0; disk->counters && op < WEFT_BDEV_OP_COUNT; op++) {
			struct op_counters *counters = &disk->counters[0].of[slot][op];
			struct weft_bdev_op_stats stats;

			weft_note_get_members(weft_note_child(path, weft_bdev_op_notes[op]), op_members,
					      &stats);
			weft_counter_set(&counters->ops, stats.ops);
			weft_counter_set(&counters->blocks, stats.bytes / disk->ns.block_size);
			weft_counter_set(&counters->errors, stats.errors);
			weft_counter_set(&counters->latency_ns, stats.latency_ns);
			weft_counter_set(&counters->min_latency_ns, stats.min_latency_ns);
			weft_counter_set(&counters->max_latency_ns, stats.max_latency_ns);
		}
	}
}
