#include "handover/parcel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/common.h"

#define MAGIC "weft handover"

enum {
	FIRST_ROOM = 4096,
	SEALS = F_SEAL_SHRINK | F_SEAL_GROW,
};

struct parcel_header {
	char magic[16];
	uint32_t format;
	uint32_t size; /* of the whole, which the file may exceed */
};

void weft_parcel_fail(struct weft_parcel *parcel, int code, const char *format, ...)
{
	va_list arguments;

	if (atomic_exchange(&parcel->has_fault, true))
		return;
	va_start(arguments, format);
	vsnprintf(parcel->fault.text, sizeof(parcel->fault.text), format, arguments);
	va_end(arguments);
	parcel->fault.code = code;
}

int weft_parcel_check(const struct weft_parcel *parcel, struct weft_error *error)
{
	return parcel->has_fault ? weft_fail(error, parcel->fault.code, "%s", parcel->fault.text) : 0;
}

static bool map(struct weft_parcel *parcel, size_t room, int protection)
{
	void *bytes = mmap(NULL, room, protection, MAP_SHARED, parcel->fd, 0);

	if (bytes == MAP_FAILED)
		return false;
	madvise(bytes, room, MADV_DONTDUMP);
	if (parcel->bytes)
		munmap(parcel->bytes, parcel->room);
	parcel->bytes = bytes;
	parcel->room = room;
	return true;
}

static bool grow(struct weft_parcel *parcel, size_t needed)
{
	size_t room = WEFT_MAX(needed, 4 * parcel->room);

	if (ftruncate(parcel->fd, (off_t)room) == 0 && map(parcel, room, PROT_READ | PROT_WRITE))
		return true;
	weft_parcel_fail(parcel, -errno, "cannot make room for the handover's %zu bytes: %s", needed,
			 strerror(errno));
	return false;
}

uint8_t *weft_parcel_extend(struct weft_parcel *parcel, size_t size)
{
	if (size > WEFT_PARCEL_BYTES_MAX - parcel->size)
		weft_parcel_fail(parcel, -E2BIG, "there is more than 4 GiB to hand over");
	if (parcel->has_fault || (parcel->size + size > parcel->room && !grow(parcel, parcel->size + size)))
		return NULL;
	parcel->size += size;
	return parcel->bytes + parcel->size - size;
}

int weft_parcel_create(struct weft_parcel *parcel, struct weft_error *error)
{
	*parcel =
		(struct weft_parcel){ .fd = memfd_create("weft handover", MFD_CLOEXEC | MFD_ALLOW_SEALING) };
	if (parcel->fd < 0)
		return weft_fail(error, -errno, "cannot make a memory file: %s", strerror(errno));
	if (grow(parcel, FIRST_ROOM))
		parcel->size = sizeof(struct parcel_header);
	return weft_parcel_check(parcel, error);
}

int weft_parcel_seal(struct weft_parcel *parcel, struct weft_error *error)
{
	const struct parcel_header header = { MAGIC, WEFT_HANDOVER_FORMAT, (uint32_t)parcel->size };

	if (weft_parcel_check(parcel, error))
		return error->code;
	memcpy(parcel->bytes, &header, sizeof(header));
	if (fcntl(parcel->fd, F_ADD_SEALS, SEALS))
		return weft_fail(error, -errno, "cannot seal a memory file: %s", strerror(errno));
	return 0;
}

struct weft_field weft_field_at(const uint8_t *at)
{
	const struct weft_field_header *header = (const void *)at;
	const uint8_t *name = at + sizeof(*header), *value = name + header->name_size;

	return (struct weft_field){ header->type, (const char *)name, header->name_size, value,
				    value + header->value_size };
}

uint64_t weft_field_number(struct weft_field field)
{
	uint64_t value = 0;

	for (const uint8_t *byte = field.end; byte > field.value;)
		value = value << 8 | *--byte;
	return value;
}

static bool fits_before(const uint8_t *at, const uint8_t *end)
{
	const struct weft_field_header *header = (const void *)at;
	size_t left = (size_t)(end - at);

	return left >= sizeof(*header) &&
	       left - sizeof(*header) >= (size_t)header->name_size + header->value_size;
}

static bool has_sound_value(const struct weft_parcel *parcel, struct weft_field field)
{
	size_t size = (size_t)(field.end - field.value);

	switch (field.type) {
	case WEFT_FIELD_NUMBER:
		return size <= sizeof(uint64_t);
	case WEFT_FIELD_TEXT:
		return size && memchr(field.value, 0, size) == field.end - 1;
	case WEFT_FIELD_DESCRIPTOR:
		return size <= sizeof(uint64_t) && weft_field_number(field) < parcel->descriptor_count;
	default:
		return field.type == WEFT_FIELD_BYTES;
	}
}

/* The first field that is unsound, or NULL. */
static const uint8_t *find_damage(struct weft_parcel *parcel)
{
	const struct weft_note root = weft_parcel_root(parcel);
	const uint8_t *at = root.at, *ends[WEFT_NOTE_DEPTH_MAX + 1] = { root.end };
	unsigned depth = 0;

	while (at < root.end) {
		while (at == ends[depth])
			depth--;
		if (!fits_before(at, ends[depth]))
			return at;

		struct weft_field field = weft_field_at(at);
		bool is_note = field.type == WEFT_FIELD_NOTE;

		if (is_note ? depth == WEFT_NOTE_DEPTH_MAX : !has_sound_value(parcel, field))
			return at;
		if (is_note)
			ends[++depth] = field.end;
		at = is_note ? field.value : field.end;
	}
	return NULL;
}

static int read_header(struct weft_parcel *parcel, struct weft_error *error)
{
	struct parcel_header header;
	struct stat file;
	int seals = fcntl(parcel->fd, F_GET_SEALS);

	if (seals < 0 || (seals & SEALS) != SEALS || fstat(parcel->fd, &file) ||
	    pread(parcel->fd, &header, sizeof(header), 0) != sizeof(header) ||
	    memcmp(header.magic, MAGIC, sizeof(MAGIC)) != 0)
		return weft_fail(error, -EPROTO, "what the running target has sent is not a handover");
	if (header.format < 1 || header.format > WEFT_HANDOVER_FORMAT)
		return weft_fail(
			error, -EPROTONOSUPPORT,
			"the running target hands over in format %u, and this release reads up to %d: "
			"going back to an older release needs a restart",
			header.format, WEFT_HANDOVER_FORMAT);
	if (header.size < sizeof(header) || header.size > file.st_size)
		return weft_fail(error, -EPROTO, "the handover is cut short");
	parcel->size = header.size;
	return 0;
}

int weft_parcel_open(struct weft_parcel *parcel, int fd, int *descriptors, size_t count,
		     struct weft_error *error)
{
	*parcel = (struct weft_parcel){ .fd = fd, .descriptor_count = count, .owns_descriptors = true };
	parcel->descriptors = descriptors;
	if (read_header(parcel, error))
		return error->code;
	if (!map(parcel, parcel->size, PROT_READ))
		return weft_fail(error, -errno, "cannot map the handover: %s", strerror(errno));

	const uint8_t *damage = find_damage(parcel);

	if (damage)
		return weft_fail(error, -EPROTO, "the handover is damaged at byte %td",
				 damage - parcel->bytes);
	return 0;
}

struct weft_note weft_parcel_root(struct weft_parcel *parcel)
{
	return (struct weft_note){ parcel, parcel->bytes + sizeof(struct parcel_header),
				   parcel->bytes + parcel->size };
}

void weft_parcel_close(struct weft_parcel *parcel)
{
	for (size_t i = 0; parcel->owns_descriptors && i < parcel->descriptor_count; i++) {
		if (parcel->descriptors[i] >= 0)
			close(parcel->descriptors[i]);
	}
	free(parcel->descriptors);
	if (parcel->bytes)
		munmap(parcel->bytes, parcel->room);
	if (parcel->fd > 0)
		close(parcel->fd);
	*parcel = (struct weft_parcel){ 0 };
}
