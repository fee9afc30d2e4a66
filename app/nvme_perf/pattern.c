#include "pattern.h"

#include <errno.h>
#include <inttypes.h>

#include "random.h"
#include "util/common.h"

struct sector {
	uint64_t offset, stamp;
	uint64_t noise[62];
};

static void fill(struct sector *sector, uint64_t offset, uint64_t stamp)
{
	uint64_t mixed = stamp, state = random_next(&mixed) ^ offset;

	sector->offset = offset;
	sector->stamp = stamp;
	for (size_t i = 0; i < WEFT_COUNT_OF(sector->noise); i++)
		sector->noise[i] = random_next(&state);
}

struct cursor {
	const struct iovec *piece, *end;
	size_t at;
};

static struct cursor first_sector(const struct task *task)
{
	return (struct cursor){ task->iov, task->iov + task->iov_count };
}

static struct sector *next_sector(struct cursor *cursor)
{
	if (cursor->piece == cursor->end)
		return NULL;

	struct sector *sector = (struct sector *)cursor->piece->iov_base + cursor->at++;

	if (cursor->at * sizeof(*sector) == cursor->piece->iov_len) {
		cursor->piece++;
		cursor->at = 0;
	}
	return sector;
}

void pattern_write(const struct task *task, uint64_t stamp)
{
	struct cursor cursor = first_sector(task);
	uint64_t offset = task->offset;

	for (struct sector *sector; (sector = next_sector(&cursor)); offset += sizeof(*sector))
		fill(sector, offset, stamp);
}

void pattern_spoil(const struct task *task)
{
	struct cursor cursor = first_sector(task);

	for (struct sector *sector; (sector = next_sector(&cursor));)
		memset(sector, 0xff, sizeof(*sector));
}

static bool is_sound(const struct sector *sector)
{
	struct sector expected;

	fill(&expected, sector->offset, sector->stamp);
	return memcmp(sector, &expected, sizeof(expected)) == 0;
}

static const char *diagnose(const struct sector *sector, uint64_t offset, uint64_t stamp)
{
	if (!is_sound(sector))
		return stamp == PATTERN_ANY_STAMP
			       ? "are damaged, or were never written by -w write --verify -d 100%"
			       : "are not what was written";
	if (sector->offset != offset)
		return "were written for another offset";
	if (stamp != PATTERN_ANY_STAMP && sector->stamp != stamp)
		return "are not from the last write there";
	return NULL;
}

int pattern_check(const struct task *task, uint64_t stamp, struct weft_error *error)
{
	struct cursor cursor = first_sector(task);
	uint64_t offset = task->offset;

	for (struct sector *sector; (sector = next_sector(&cursor)); offset += sizeof(*sector)) {
		const char *fault = diagnose(sector, offset, stamp);

		if (fault)
			return weft_fail(error, -EILSEQ, "mismatch: the %zu bytes at offset %" PRIu64 " %s",
					 sizeof(*sector), offset, fault);
	}
	return 0;
}
