#include "stamp.h"

#include <stdio.h>

struct header {
	uint32_t version, position;
};

static int filler(struct header header)
{
	return (int)((header.version * 7 + header.position) % 255 + 1);
}

void crash_stamp(void *data, uint64_t offset, size_t bytes, uint32_t version)
{
	if (version == CRASH_ZEROES) {
		memset(data, 0, bytes);
		return;
	}
	for (size_t at = 0; at < bytes; at += CRASH_STAMP_BYTES) {
		struct header header = { version, (uint32_t)((offset + at) / CRASH_STAMP_BYTES) };

		memset((char *)data + at, filler(header), CRASH_STAMP_BYTES);
		memcpy((char *)data + at, &header, sizeof(header));
	}
}

static uint32_t read_stamp(const uint8_t *data, uint64_t offset)
{
	const uint8_t *rest = data + sizeof(struct header);
	struct header header;

	memcpy(&header, data, sizeof(header));
	if (memcmp(rest, rest + 1, CRASH_STAMP_BYTES - sizeof(header) - 1) != 0)
		return CRASH_GARBAGE;
	if (header.version == CRASH_ZEROES)
		return header.position || *rest ? CRASH_GARBAGE : CRASH_ZEROES;
	if (*rest != filler(header))
		return CRASH_GARBAGE;
	if (header.version != CRASH_OLD_CONTENTS && header.position != offset / CRASH_STAMP_BYTES)
		return CRASH_MISPLACED;
	return header.version;
}

uint32_t crash_version_of(const void *data, uint64_t offset, size_t bytes)
{
	uint32_t version = read_stamp(data, offset);

	for (size_t at = CRASH_STAMP_BYTES; at < bytes; at += CRASH_STAMP_BYTES) {
		if (read_stamp((const uint8_t *)data + at, offset + at) != version)
			return CRASH_GARBAGE;
	}
	return version;
}

const char *crash_version_name(uint32_t version)
{
	static char name[24];

	switch (version) {
	case CRASH_ZEROES:
		return "zeroes";
	case CRASH_OLD_CONTENTS:
		return "the disk's old contents";
	case CRASH_MISPLACED:
		return "data from another address";
	case CRASH_GARBAGE:
		return "garbage";
	default:
		snprintf(name, sizeof(name), "v%u", version);
		return name;
	}
}

void *crash_allocate(size_t size)
{
	void *memory = __real_calloc(1, WEFT_MAX(size, (size_t)1));

	SIM_REQUIRE(memory, "the simulation is out of memory");
	return memory;
}
