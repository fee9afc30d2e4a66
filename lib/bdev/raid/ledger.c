#include "bdev/raid/ledger.h"

#include <dirent.h>
#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bdev/raid/format.h"
#include "util/common.h"
#include "util/log.h"
#include "util/record_directory.h"
#include "util/replace.h"

#define SUFFIX ".ledger"
#define SIGNATURE "WEFTROLL"

enum {
	VERSION = 1,
	ENTRIES_MAX = 511,
	ROLL_OFFSET = WEFT_MIRROR_LEDGER_BYTES,
};

/* Little-endian. No part crosses a sector, and an entry never moves, so a torn write spoils nothing. */
struct roll {
	char signature[8];
	uint32_t version;
	uint32_t is_released;
	uint32_t has_served; /* so it must have a record */
	uint8_t reserved[12];
	struct place {
		struct weft_ledger_entry entry; /* with a zero UUID if it is free */
		uint64_t turn;                  /* of its latest admission; the lowest gives way */
	} places[ENTRIES_MAX];
};

_Static_assert(sizeof(struct roll) == 16 << 10, "is as documented");
_Static_assert(__BYTE_ORDER == __LITTLE_ENDIAN, "is stored as it is");

struct weft_ledger {
	struct weft_mirror_ledger for_mirror;
	atomic_int fd; /* -1 while it has no file */
	uint64_t changed_ns;
	struct roll roll;
	char path[PATH_MAX];
};

/* ---- The file ---- */

static int read_part(struct weft_mirror_ledger *for_mirror, uint64_t offset, void *data, size_t length)
{
	int fd = weft_container_of(for_mirror, struct weft_ledger, for_mirror)->fd;
	size_t done = 0;

	for (ssize_t count = 1; fd >= 0 && count && done < length; done += (size_t)count) {
		count = pread(fd, (char *)data + done, length - done, (off_t)(offset + done));
		if (count < 0)
			return -errno;
	}
	memset((char *)data + done, 0, length - done);
	return 0;
}

static int write_part(struct weft_mirror_ledger *for_mirror, uint64_t offset, const void *data, size_t length)
{
	int fd = weft_container_of(for_mirror, struct weft_ledger, for_mirror)->fd;

	if (fd < 0)
		return 0;
	for (size_t done = 0; done < length;) {
		ssize_t count = pwrite(fd, (const char *)data + done, length - done, (off_t)(offset + done));

		if (count < 0)
			return -errno;
		done += (size_t)count;
	}
	return fdatasync(fd) ? -errno : 0;
}

static int fail_to(const char *verb, const char *path, int code, struct weft_error *error)
{
	return weft_fail(
		error, -EIO,
		"cannot %s %.400s, which records which bases of a mirror are stale: %s; mend that, or "
		"choose another directory with --record-dir",
		verb, path, strerror(-code));
}

static int write_roll(struct weft_ledger *ledger, struct weft_error *error)
{
	int rc = write_part(&ledger->for_mirror, ROLL_OFFSET, &ledger->roll, sizeof(ledger->roll));

	return rc ? fail_to("write", ledger->path, rc, error) : 0;
}

struct weft_ledger *weft_ledger_create(struct weft_error *error)
{
	struct weft_ledger *ledger = weft_bdev_allocate(sizeof(*ledger), error);

	if (ledger) {
		ledger->for_mirror = (struct weft_mirror_ledger){ read_part, write_part };
		ledger->fd = -1;
		ledger->roll.version = VERSION;
		memcpy(ledger->roll.signature, SIGNATURE, sizeof(ledger->roll.signature));
	}
	return ledger;
}

static void destroy(struct weft_ledger *ledger)
{
	if (ledger && ledger->fd >= 0)
		close(ledger->fd);
	free(ledger);
}

static const struct weft_note_member fields[] = {
	WEFT_NOTE_MEMBER(TEXT, "path", struct weft_ledger, path),
	WEFT_NOTE_MEMBER(BYTES, "roll", struct weft_ledger, roll),
	{ 0 },
};

void weft_ledger_describe(struct weft_parcel *out, const struct weft_ledger *ledger)
{
	weft_note_put_members(out, fields, ledger);
	weft_note_put_number(out, "has_file", ledger->fd >= 0);
	weft_note_put_descriptor(out, "file", ledger->fd);
}

struct weft_ledger *weft_ledger_inherit(struct weft_note note, struct weft_error *error)
{
	struct weft_ledger *ledger = weft_ledger_create(error);

	if (!ledger)
		return NULL;
	weft_note_get_members(note, fields, ledger);
	ledger->fd = weft_note_take_descriptor(note, "file");
	if (ledger->fd >= 0 || !weft_note_number(note, "has_file", 1))
		return ledger;
	weft_fail(error, -EPROTO, "the handover lacks the ledger %.400s", ledger->path);
	destroy(ledger);
	return NULL;
}

static bool lock(const struct weft_ledger *ledger)
{
	return flock(ledger->fd, LOCK_EX | LOCK_NB) == 0;
}

static int read_roll(struct weft_ledger *ledger)
{
	struct stat about;

	if (fstat(ledger->fd, &about))
		return -errno;
	ledger->changed_ns =
		(uint64_t)about.st_mtim.tv_sec * WEFT_NS_PER_SEC + (uint64_t)about.st_mtim.tv_nsec;
	return read_part(&ledger->for_mirror, ROLL_OFFSET, &ledger->roll, sizeof(ledger->roll));
}

static int sync_directory_of(const char *path)
{
	int fd = weft_open_directory_of(path);
	int rc = fd < 0 || fsync(fd) ? -errno : 0;

	if (fd >= 0)
		close(fd);
	return rc;
}

/* ---- The directory ---- */

/* A visitor takes the ledger by setting the pointer to NULL or to another. */
typedef int visitor(struct weft_ledger **ledger, void *arg, struct weft_error *error);

static int visit_file(const char *directory, const char *name, visitor *visit, void *arg,
		      struct weft_error *error)
{
	struct weft_ledger *ledger = weft_ledger_create(error);

	if (!ledger)
		return error->code;
	snprintf(ledger->path, sizeof(ledger->path), "%s/%.100s", directory, name);
	ledger->fd = open(ledger->path, O_RDWR | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);

	int rc = ledger->fd < 0 ? -errno : read_roll(ledger);

	if (rc == 0)
		rc = visit(&ledger, arg, error);
	else
		rc = rc == -ENOENT ? 0 : fail_to("read", ledger->path, rc, error);
	destroy(ledger);
	return rc;
}

static int visit_all(visitor *visit, void *arg, struct weft_error *error)
{
	struct weft_record_directory directory;

	if (weft_record_directory_find(&directory, WEFT_LEDGER_DIRECTORY, error))
		return error->code;

	DIR *listing = opendir(directory.path);
	int rc = 0;

	if (!listing)
		return errno == ENOENT ? 0 : fail_to("read", directory.path, -errno, error);
	for (const struct dirent *file; rc == 0 && (file = readdir(listing));) {
		if (strcmp(strrchr(file->d_name, '.') ?: "", SUFFIX) == 0)
			rc = visit_file(directory.path, file->d_name, visit, arg, error);
	}
	closedir(listing);
	return rc;
}

/* ---- Finding one ---- */

struct weft_mirror_ledger *weft_ledger_for_mirror(struct weft_ledger *ledger)
{
	return &ledger->for_mirror;
}

static int place_of(const struct weft_ledger *ledger, const struct weft_uuid *uuid)
{
	for (int i = 0; i < ENTRIES_MAX; i++) {
		if (weft_uuid_equal(&ledger->roll.places[i].entry.uuid, uuid))
			return i;
	}
	return -1;
}

const struct weft_ledger_entry *weft_ledger_entry_of(const struct weft_ledger *ledger,
						     const struct weft_uuid *uuid)
{
	int place = place_of(ledger, uuid);

	return place < 0 ? NULL : &ledger->roll.places[place].entry;
}

static unsigned count_known(const struct weft_ledger *ledger, const struct weft_ledger_bases *bases,
			    bool by_imprint)
{
	unsigned count = 0;

	for (unsigned i = 0; i < bases->count; i++) {
		const struct weft_ledger_entry *entry = weft_ledger_entry_of(ledger, &bases->entries[i].uuid);

		count += entry &&
			 (!by_imprint || weft_imprints_match(entry->imprint, bases->entries[i].imprint));
	}
	return count;
}

static int read_record(struct weft_ledger *ledger, struct weft_raid_record *record, struct weft_error *error)
{
	void *head = weft_bdev_allocate(WEFT_RAID_HEAD_BYTES, error);
	struct weft_error cause;

	if (!head)
		return error->code;

	int rc = read_roll(ledger) ?: read_part(&ledger->for_mirror, 0, head, WEFT_RAID_HEAD_BYTES);

	if (rc)
		rc = fail_to("read", ledger->path, rc, error);
	else if (ledger->roll.version > VERSION)
		rc = weft_fail(error, -EILSEQ, "its ledger %.300s is of a later release", ledger->path);
	else if ((rc = weft_raid_record_parse(record, head, false, &cause)) &&
		 (rc != -ENOENT || ledger->roll.has_served))
		rc = weft_fail(error, -EILSEQ, "its ledger %.200s bears %.150s", ledger->path, cause.text);
	free(head);
	return rc;
}

static unsigned count_members(const struct weft_raid_record *record, const struct weft_ledger_bases *bases)
{
	unsigned count = 0;

	for (unsigned i = 0; i < bases->count; i++)
		count += weft_raid_record_find(record, &bases->entries[i].uuid) >= 0;
	return count;
}

static bool is_degraded(const struct weft_raid_record *record)
{
	for (unsigned i = 0; i < record->slot_count; i++) {
		if (record->members[i].state != WEFT_MEMBER_IN_SYNC)
			return true;
	}
	return false;
}

struct search {
	const char *name;
	const struct weft_uuid *uuid;
	const struct weft_ledger_bases *bases;
	struct weft_raid_record *record; /* of the one at hand */
	struct weft_ledger *best;
	int best_fit;
	struct weft_error suspicion;
};

/* 0 if it does not apply. Another mirror's former bases are free for any use. */
static int measure_fit(const struct search *search, const struct weft_ledger *ledger, bool is_damaged)
{
	unsigned known = count_known(ledger, search->bases, false);
	bool is_live = !ledger->roll.is_released;
	bool has_name = is_damaged || strcmp(search->record->name, search->name) == 0;
	bool has_uuid = !is_damaged && weft_uuid_equal(&search->record->uuid, search->uuid);

	if (!known)
		return 0;
	if (has_uuid || (has_name && is_live))
		return 2 + 2 * is_live;
	return known > 1 && (is_damaged || count_members(search->record, search->bases)) ? 1 + 2 * is_live
											 : 0;
}

static int consider(struct weft_ledger **ledger, void *arg, struct weft_error *error)
{
	struct search *search = arg;
	struct weft_ledger *each = *ledger;

	if (each->roll.is_released && !count_known(each, search->bases, false))
		return 0;

	int rc = read_record(each, search->record, error);

	/* Without a record, its mirror has never served. */
	if (rc && rc != -EILSEQ)
		return rc == -ENOENT ? 0 : rc;

	int fit = measure_fit(search, each, rc);

	/* A file that has been moved has another UUID. */
	if (!fit && !rc && !each->roll.is_released && strcmp(search->record->name, search->name) == 0 &&
	    is_degraded(search->record) && lock(each))
		weft_fail(&search->suspicion, -ESTALE,
			  "the ledger %.250s has a degraded mirror of its name on bases with other UUIDs, "
			  "which "
			  "these may have had",
			  each->path);
	if (!fit || fit < search->best_fit ||
	    (search->best && fit == search->best_fit && search->best->changed_ns > each->changed_ns))
		return 0;
	/* Another target may have given the same UUIDs to other disks. */
	if (!lock(each))
		return count_known(each, search->bases, true)
			       ? weft_fail(
					 error, -EBUSY,
					 "a mirror that is running, here or in another target, has one of "
					 "these "
					 "bases in its ledger %.400s: remove the base from that mirror first",
					 each->path)
			       : 0;
	*ledger = search->best;
	search->best = each;
	search->best_fit = fit;
	return 0;
}

static void doubt_everything(struct weft_raid_record *record)
{
	record->has_bitmap = false;
	for (unsigned i = 0; i < record->slot_count; i++)
		record->members[i].copied_regions = 0;
}

int weft_ledger_find(struct weft_ledger **found, struct weft_raid_record *record, const char *name,
		     const struct weft_uuid *uuid, const struct weft_ledger_bases *bases,
		     struct weft_error *error)
{
	struct search search = { name, uuid, bases, record };

	weft_admin_unlock();

	int rc = visit_all(consider, &search, error);

	/* Again, now that it is locked. */
	if (rc == 0 && search.best && (rc = read_record(search.best, record, error)) == 0 &&
	    search.best->roll.is_released)
		doubt_everything(record);
	if (rc && rc != -EILSEQ) {
		destroy(search.best);
		search.best = NULL;
	}
	weft_admin_lock();
	*found = search.best;
	return rc || search.best || !search.suspicion.code ? rc : (*error = search.suspicion).code;
}

static bool is_about(struct weft_ledger *ledger, const struct weft_ledger_bases *bases)
{
	struct weft_raid_record record;

	return !ledger->roll.is_released && count_known(ledger, bases, true) &&
	       read_record(ledger, &record, &(struct weft_error){ 0 }) == 0 && count_members(&record, bases);
}

static int stop_at_member(struct weft_ledger **ledger, void *bases, struct weft_error *error)
{
	return is_about(*ledger, bases) ? -EEXIST : 0;
}

bool weft_ledgers_have_member(struct weft_bdev *bdev)
{
	struct weft_ledger_bases bases = { 1,
					   true,
					   { { weft_bdev_get_info(bdev)->uuid, weft_imprint_of(bdev) } } };

	weft_admin_unlock();

	int rc = visit_all(stop_at_member, &bases, &(struct weft_error){ 0 });

	weft_admin_lock();
	return rc == -EEXIST;
}

bool weft_ledger_is_released(const struct weft_ledger *ledger)
{
	return ledger->roll.is_released;
}

bool weft_ledger_has_file(const struct weft_ledger *ledger)
{
	return ledger && ledger->fd >= 0;
}

uint32_t weft_ledger_find_clean(struct weft_ledger *ledger, uint32_t from, uint32_t end)
{
	uint8_t *bitmap = malloc(WEFT_RAID_BITMAP_BYTES_MAX);
	uint32_t region = end;

	weft_admin_unlock();
	if (bitmap && end <= WEFT_RAID_REGIONS_MAX &&
	    read_part(&ledger->for_mirror, WEFT_RAID_BITMAP_OFFSET_BYTES, bitmap, (end + 7) / 8) == 0) {
		for (region = from; region < end && bitmap[region / 8] & 1U << region % 8;)
			region++;
	}
	weft_admin_lock();
	free(bitmap);
	return region;
}

/* ---- Changing one ---- */

/* An idle ledger that has one of these bases as a member can no longer vouch for it. */
static int supersede(struct weft_ledger **ledger, void *bases, struct weft_error *error)
{
	struct weft_ledger *each = *ledger;

	if (!is_about(each, bases) || !lock(each))
		return 0;
	each->roll.is_released = true;
	return write_roll(each, error);
}

static int count_file(struct weft_ledger **ledger, void *count, struct weft_error *error)
{
	++*(unsigned *)count;
	return 0;
}

static int keep_oldest(struct weft_ledger **ledger, void *arg, struct weft_error *error)
{
	struct weft_ledger *each = *ledger, **oldest = arg;
	bool is_older = !*oldest || (!each->roll.is_released == !(*oldest)->roll.is_released
					     ? each->changed_ns < (*oldest)->changed_ns
					     : each->roll.is_released);

	if (is_older && lock(each)) {
		*ledger = *oldest;
		*oldest = each;
	}
	return 0;
}

static int make_room(struct weft_error *error)
{
	struct weft_ledger *oldest = NULL;
	unsigned count = 0;
	int rc = visit_all(count_file, &count, error);

	if (rc == 0 && count >= WEFT_LEDGERS_MAX)
		rc = visit_all(keep_oldest, &oldest, error);
	if (rc == 0 && oldest && unlink(oldest->path))
		rc = fail_to("delete", oldest->path, -errno, error);
	destroy(oldest);
	return rc;
}

static int make_file(struct weft_ledger *ledger, struct weft_error *error)
{
	struct weft_record_directory directory;
	char name[WEFT_UUID_TEXT_SIZE];
	struct weft_uuid uuid;

	if (weft_record_directory_make(&directory, WEFT_LEDGER_DIRECTORY, error) || make_room(error))
		return error->code = -EIO;
	weft_uuid_generate(&uuid);
	weft_uuid_format(&uuid, name);
	snprintf(ledger->path, sizeof(ledger->path), "%s/%s" SUFFIX, directory.path, name);

	int fd = open(ledger->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	int rc = fd < 0 || flock(fd, LOCK_EX) ? -errno : sync_directory_of(ledger->path);

	if (rc == 0) {
		ledger->fd = fd;
		return 0;
	}
	if (fd >= 0) {
		unlink(ledger->path);
		close(fd);
	}
	return fail_to("make", ledger->path, rc, error);
}

static void enter(struct weft_ledger *ledger, const struct weft_ledger_entry *entry, bool replaces)
{
	struct place *places = ledger->roll.places, *oldest = places;
	int known = place_of(ledger, &entry->uuid);
	uint64_t last_turn = 0;

	for (struct place *place = places; place < places + ENTRIES_MAX; place++) {
		last_turn = WEFT_MAX(last_turn, place->turn);
		oldest = place->turn < oldest->turn ? place : oldest;
	}
	if (known < 0 || replaces)
		*(known < 0 ? oldest : &places[known]) = (struct place){ *entry, last_turn + 1 };
}

int weft_ledger_admit(struct weft_ledger *ledger, const struct weft_ledger_bases *bases,
		      struct weft_error *error)
{
	for (unsigned i = 0; i < bases->count; i++)
		enter(ledger, &bases->entries[i], false);
	weft_admin_unlock();

	int rc = bases->lasts && ledger->fd < 0 ? make_file(ledger, error) : 0;

	if (rc == 0 && bases->lasts)
		rc = visit_all(supersede, (void *)bases, error);
	rc = rc ?: write_roll(ledger, error);
	weft_admin_lock();
	return rc;
}

/* If this fails, the next start only copies more. */
void weft_ledger_confirm(struct weft_ledger *ledger, const struct weft_ledger_bases *bases)
{
	struct weft_error error;

	for (unsigned i = 0; i < bases->count; i++)
		enter(ledger, &bases->entries[i], true);
	ledger->roll.is_released = false;
	ledger->roll.has_served = true;
	weft_admin_unlock();
	if (write_roll(ledger, &error))
		weft_log(WEFT_LOG_WARNING, "%s", error.text);
	weft_admin_lock();
}

int weft_ledger_close(struct weft_ledger *ledger, enum weft_ledger_fate fate, struct weft_error *error)
{
	int rc = 0;

	if (!ledger)
		return 0;
	weft_admin_unlock();
	if (fate == WEFT_LEDGER_RELEASED && ledger->roll.version <= VERSION) {
		ledger->roll.is_released = true;
		rc = write_roll(ledger, error);
	} else if (fate == WEFT_LEDGER_ERASED && ledger->fd >= 0) {
		rc = unlink(ledger->path) ? -errno : sync_directory_of(ledger->path);
		rc = rc ? fail_to("delete", ledger->path, rc, error) : 0;
	}
	destroy(ledger);
	weft_admin_lock();
	return rc;
}
