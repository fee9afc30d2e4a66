#include "bdev/volume/shallow_copy.h"

#include <errno.h>
#include <inttypes.h>

#include "bdev/backend.h"
#include "bdev/blocking.h"
#include "util/common.h"
#include "util/log.h"
#include "util/thread.h"

enum {
	PIECE_BYTES = 1 << 20,
	PAGE_RANGES = 256,
};

struct run {
	uint64_t first, end; /* clusters */
};

struct copy {
	struct weft_list link;
	uint32_t id, cluster_bytes;
	struct weft_volume *volume;
	struct weft_bdev *source, *destination;
	struct weft_bdev_user user;
	struct run *runs;
	size_t run_count, run_capacity;
	uint64_t next_bytes; /* all that lies before has been copied */
	bool is_waiting;     /* for an upgrade to end */
	struct weft_shallow_copy_status status;
};

static struct {
	struct weft_list all;
	unsigned count;
	uint32_t last_id;
	bool are_paused;
} copies = { WEFT_LIST_INIT(copies.all) };

/* ---- Planning. It is done first, since the volume's parent may be deleted while the copy runs. ---- */

static int check_present(const struct copy *copy, struct weft_error *error)
{
	const struct weft_bdev *const bdevs[] = { copy->source, copy->destination };

	for (size_t i = 0; i < WEFT_COUNT_OF(bdevs); i++) {
		const char *name = weft_bdev_get_info(bdevs[i])->name;

		if (weft_bdev_find(name) != bdevs[i])
			return weft_fail(error, -ENODEV, "bdev %s was removed during the copy", name);
	}
	return 0;
}

/* Ranges come in ascending order. */
static int add_range(struct copy *copy, uint64_t offset_bytes, uint64_t length_bytes,
		     struct weft_error *error)
{
	struct run *last = copy->run_count ? &copy->runs[copy->run_count - 1] : NULL;
	const struct run run = { offset_bytes / copy->cluster_bytes,
				 (offset_bytes + length_bytes + copy->cluster_bytes - 1) /
					 copy->cluster_bytes };

	if (last && run.first <= last->end) {
		copy->status.total_clusters += run.end - last->end;
		last->end = run.end;
		return 0;
	}
	if (!copy->runs || copy->run_count == copy->run_capacity) {
		size_t capacity = 2 * copy->run_capacity + 16;
		struct run *runs = reallocarray(copy->runs, capacity, sizeof(*runs));

		if (!runs)
			return weft_fail(error, -ENOMEM, "there is no memory for the copy");
		copy->runs = runs;
		copy->run_capacity = capacity;
	}
	copy->runs[copy->run_count++] = run;
	copy->status.total_clusters += run.end - run.first;
	return 0;
}

static int plan(struct copy *copy, struct weft_error *error)
{
	const struct weft_volume_info info = weft_volume_get_info(copy->volume);
	struct weft_volume_range ranges[PAGE_RANGES];
	struct weft_volume_changes changes = {
		.older = info.parent, .skips_outside_parent = true, .ranges = ranges, .capacity = PAGE_RANGES
	};

	if (!info.is_thin)
		return add_range(copy, 0, info.size_bytes, error);
	while (changes.offset_bytes < info.size_bytes) {
		if (weft_volume_list_changes(copy->volume, &changes, error) || check_present(copy, error))
			return error->code;
		if (weft_volume_get_info(copy->volume).parent != info.parent)
			return weft_fail(error, -EBUSY,
					 "the volume's parent has just been deleted: try again");
		for (size_t i = 0; i < changes.count; i++) {
			if (add_range(copy, ranges[i].offset_bytes, ranges[i].length_bytes, error))
				return error->code;
		}
		if (copy->run_count)
			changes.offset_bytes =
				WEFT_MAX(changes.offset_bytes,
					 copy->runs[copy->run_count - 1].end * copy->cluster_bytes);
	}
	return 0;
}

/* ---- Copying ---- */

static int transfer(struct copy *copy, enum weft_bdev_op op, struct weft_region *buffer,
		    uint64_t offset_bytes, uint64_t length_bytes)
{
	struct weft_bdev *bdev = op == WEFT_BDEV_READ ? copy->source : copy->destination;
	const struct weft_bdev_info *info = weft_bdev_get_info(bdev);
	const struct iovec iov = { buffer->base, length_bytes };
	struct weft_bdev_io io = {
		.op = op,
		.iov = &iov,
		.iov_count = op != WEFT_BDEV_FLUSH,
		.region = buffer,
		.lba = offset_bytes / info->block_size,
		.blocks = length_bytes / info->block_size,
	};
	uint16_t status = weft_bdev_submit_and_wait(bdev, &io, 1);

	if (check_present(copy, &copy->status.failure) || !status)
		return copy->status.failure.code;
	if (op == WEFT_BDEV_FLUSH)
		return weft_fail(&copy->status.failure, -EIO, "bdev %s failed a flush", info->name);
	return weft_fail(&copy->status.failure, -EIO, "bdev %s failed a %s at byte %" PRIu64 " (status %#x)",
			 info->name, op == WEFT_BDEV_READ ? "read" : "write", offset_bytes, status);
}

static bool may_go_on(void *arg)
{
	return !copies.are_paused;
}

static void await_upgrade(struct copy *copy)
{
	copy->is_waiting = true;
	if (copies.are_paused)
		weft_admin_wait_until(may_go_on, NULL);
	copy->is_waiting = false;
}

static int copy_run(struct copy *copy, struct run run, struct weft_region *buffer)
{
	uint64_t start = run.first * copy->cluster_bytes, end = run.end * copy->cluster_bytes;

	for (uint64_t offset = WEFT_MAX(start, copy->next_bytes); offset < end; offset = copy->next_bytes) {
		uint64_t length = WEFT_MIN(end - offset, PIECE_BYTES);

		if (transfer(copy, WEFT_BDEV_READ, buffer, offset, length) ||
		    transfer(copy, WEFT_BDEV_WRITE, buffer, offset, length))
			return copy->status.failure.code;
		copy->next_bytes = offset + length;
		copy->status.copied_clusters +=
			copy->next_bytes / copy->cluster_bytes - offset / copy->cluster_bytes;
		await_upgrade(copy);
	}
	return 0;
}

static void let_go(struct copy *copy)
{
	weft_bdev_close(copy->destination);
	weft_bdev_release(copy->source);
	weft_volume_end_job(copy->volume);
	free(copy->runs);
}

static void run_copy(void *arg)
{
	struct copy *copy = arg;
	struct weft_error failure;
	struct weft_region *buffer =
		weft_region_create(PIECE_BYTES, WEFT_NUMA_ANY, WEFT_REGION_POPULATE, &failure);
	int rc = 0;

	weft_admin_lock();
	await_upgrade(copy);
	if (buffer) {
		for (size_t i = 0; i < copy->run_count && rc == 0; i++)
			rc = copy_run(copy, copy->runs[i], buffer);
		if (rc == 0 && weft_bdev_get_info(copy->destination)->ops & 1 << WEFT_BDEV_FLUSH)
			transfer(copy, WEFT_BDEV_FLUSH, buffer, 0, 0);
		weft_admin_unlock();
		weft_region_destroy(buffer);
		weft_admin_lock();
	} else {
		copy->status.failure = failure;
	}
	if (copy->status.failure.code)
		weft_log_limited(WEFT_LOG_WARNING, "shallow copy %" PRIu32 " failed: %s", copy->id,
				 copy->status.failure.text);
	let_go(copy);
	copy->status.has_ended = true;
	weft_admin_unlock();
}

/* ---- Starting and ending ---- */

static int check_pair(const struct weft_volume_info *source, const struct weft_bdev *destination,
		      struct weft_error *error)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(destination);
	uint64_t size_bytes = weft_bdev_size_bytes(destination);

	if (!source->bdev)
		return weft_fail(error, -ENODEV, "volume %s is degraded, and cannot be read", source->name);
	if (!source->is_read_only)
		return weft_fail(error, -EPERM, "volume %s is writable: copy a snapshot of it", source->name);
	if (info->read_only)
		return weft_fail(error, -EPERM, "bdev %s is read-only", info->name);
	if (size_bytes < source->size_bytes)
		return weft_fail(error, -EINVAL, "bdev %s has %" PRIu64 " bytes, and the copy needs %" PRIu64,
				 info->name, size_bytes, source->size_bytes);
	if (weft_store_get_info(source->store).cluster_bytes % info->block_size)
		return weft_fail(error, -EINVAL, "the blocks of bdev %s do not divide the store's clusters",
				 info->name);
	if (copies.count == WEFT_SHALLOW_COPIES_MAX)
		return weft_fail(error, -EBUSY,
				 "there are %d copies, which is the limit: check on those that have ended",
				 WEFT_SHALLOW_COPIES_MAX);
	return 0;
}

/* The thread looks for itself, after each I/O. */
static void ignore_removal(struct weft_bdev_user *user, enum weft_removal reason)
{
}

static void ignore_growth(struct weft_bdev_user *user)
{
}

static void enlist(struct copy *copy)
{
	weft_list_append(&copies.all, &copy->link);
	copies.count++;
}

static int claim(struct copy *copy, struct weft_error *error)
{
	if (weft_volume_begin_job(copy->volume, "a shallow copy", error))
		return error->code;
	if (weft_bdev_open(copy->destination, &copy->user, error)) {
		weft_volume_end_job(copy->volume);
		return error->code;
	}
	weft_bdev_hold(copy->source);
	enlist(copy);
	return 0;
}

static void forget(struct copy *copy)
{
	weft_list_remove(&copy->link);
	copies.count--;
	free(copy);
}

static int launch(struct copy *copy, struct weft_error *error)
{
	int rc = weft_thread_start(NULL, "weft_copy", run_copy, copy);

	return rc ? weft_fail(error, rc, "cannot start a thread: %s", strerror(-rc)) : 0;
}

/* Listed, but with no ID, plan or thread yet. NULL on failure. */
static struct copy *make(struct weft_volume *source, struct weft_bdev *destination, struct weft_error *error)
{
	const struct weft_volume_info info = weft_volume_get_info(source);
	struct copy *copy =
		check_pair(&info, destination, error) ? NULL : weft_bdev_allocate(sizeof(*copy), error);

	if (!copy)
		return NULL;
	*copy = (struct copy){
		.cluster_bytes = weft_store_get_info(info.store).cluster_bytes,
		.volume = source,
		.source = info.bdev,
		.destination = destination,
		.user = { "a shallow copy", ignore_growth, ignore_removal },
	};
	if (claim(copy, error) == 0)
		return copy;
	free(copy);
	return NULL;
}

int weft_shallow_copy_start(struct weft_volume *source, struct weft_bdev *destination, uint32_t *id,
			    struct weft_error *error)
{
	struct copy *copy = make(source, destination, error);

	if (!copy)
		return error->code;
	copy->id = *id = ++copies.last_id;
	if (plan(copy, error) == 0 && launch(copy, error) == 0)
		return 0;
	let_go(copy);
	forget(copy);
	return error->code;
}

bool weft_shallow_copy_check(uint32_t id, struct weft_shallow_copy_status *status)
{
	weft_list_for_each(copy, &copies.all, struct copy, link) {
		if (copy->id != id)
			continue;
		*status = copy->status;
		if (status->has_ended)
			forget(copy);
		return true;
	}
	return false;
}

static bool forget_ended(void *arg)
{
	weft_list_for_each_safe(copy, &copies.all, struct copy, link) {
		if (copy->status.has_ended)
			forget(copy);
	}
	return copies.count == 0;
}

void weft_shallow_copies_stop(uint64_t timeout_ms)
{
	weft_admin_wait(forget_ended, NULL, timeout_ms);
}

/* ---- Live upgrades ---- */

#define COPY(kind, name, member) WEFT_NOTE_MEMBER(kind, name, struct copy, member)

static const struct weft_note_member members[] = {
	COPY(NUMBER, "id", id),
	COPY(NUMBER, "next_bytes", next_bytes),
	COPY(NUMBER, "copied_clusters", status.copied_clusters),
	COPY(NUMBER, "total_clusters", status.total_clusters),
	COPY(NUMBER, "failure_code", status.failure.code),
	COPY(TEXT, "failure", status.failure.text),
	{ 0 },
};

/* They stop while hosts are still served, as their I/O is long. */
static int check_waiting(struct weft_error *error)
{
	copies.are_paused = true;
	weft_list_for_each(copy, &copies.all, struct copy, link) {
		if (!copy->status.has_ended && !copy->is_waiting)
			return weft_fail(error, -EAGAIN,
					 "shallow copy %" PRIu32 " to bdev %s still has I/O under way",
					 copy->id, weft_bdev_get_info(copy->destination)->name);
	}
	return 0;
}

static void pack(struct weft_parcel *out)
{
	weft_note_put_number(out, "last_id", copies.last_id);
	weft_list_for_each(copy, &copies.all, struct copy, link) {
		weft_note_begin(out, "copy");
		weft_note_put_members(out, members, copy);
		if (!copy->status.has_ended) {
			weft_note_put_text(out, "source", weft_bdev_get_info(copy->source)->name);
			weft_note_put_text(out, "destination", weft_bdev_get_info(copy->destination)->name);
			/* Each is a first and an end, as little-endian numbers of 64 bits. */
			weft_note_put_bytes(out, "runs", copy->runs, copy->run_count * sizeof(*copy->runs));
		}
		weft_note_end(out);
	}
}

static int unpack_runs(struct copy *copy, struct weft_note note, struct weft_error *error)
{
	uint64_t clusters = weft_volume_get_info(copy->volume).size_bytes / copy->cluster_bytes, end = 0;
	struct run run;
	size_t size;
	const char *bytes = weft_note_bytes(note, "runs", &size);

	for (size_t at = 0; at + sizeof(run) <= size; at += sizeof(run), end = run.end) {
		memcpy(&run, bytes + at, sizeof(run));
		if (run.first < end || run.end <= run.first || run.end > clusters)
			return weft_fail(error, -EPROTO,
					 "the handover has a shallow copy of impossible ranges");
		if (add_range(copy, run.first * copy->cluster_bytes,
			      (run.end - run.first) * copy->cluster_bytes, error))
			return error->code;
	}
	return 0;
}

static int unpack_running(struct weft_note note, struct weft_error *error)
{
	struct weft_volume *source = weft_volume_find(weft_note_text(note, "source"));
	struct weft_bdev *destination = weft_bdev_find(weft_note_text(note, "destination"));

	if (!source || !destination)
		return weft_fail(error, -ENODEV,
				 "the shallow copy of volume %.64s to bdev %.300s lacks one of the two",
				 weft_note_text(note, "source"), weft_note_text(note, "destination"));

	struct copy *copy = make(source, destination, error);

	if (!copy || unpack_runs(copy, note, error))
		return error->code;
	weft_note_get_members(note, members, copy);
	return launch(copy, error);
}

static int unpack_ended(struct weft_note note, struct weft_error *error)
{
	struct copy *copy = weft_bdev_allocate(sizeof(*copy), error);

	if (!copy)
		return error->code;
	weft_note_get_members(note, members, copy);
	copy->status.has_ended = true;
	enlist(copy);
	return 0;
}

static int unpack(struct weft_note state, struct weft_error *error)
{
	copies.are_paused = true;
	copies.last_id = (uint32_t)weft_note_number(state, "last_id", UINT32_MAX);
	weft_note_for_each(note, state, "copy") {
		if (copies.count == WEFT_SHALLOW_COPIES_MAX)
			return weft_fail(error, -EPROTO, "the handover has more than %d shallow copies",
					 WEFT_SHALLOW_COPIES_MAX);
		if ((*weft_note_text(note, "source") ? unpack_running : unpack_ended)(note, error))
			return error->code;
	}
	return 0;
}

static void go_on(void)
{
	copies.are_paused = false;
}

const struct weft_handover_part weft_shallow_copies_handover = {
	.name = "shallow_copies",
	.check_ready = check_waiting,
	.check_still = check_waiting,
	.pack = pack,
	.resume = go_on,
	.unpack = unpack,
	.wake = go_on,
};
