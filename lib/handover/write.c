/* The writing half of handover/note.h. */
#include <assert.h>
#include <errno.h>

#include "handover/parcel.h"
#include "util/common.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "numbers are copied as they lie in memory");

/* Returns the place of its value. */
static uint8_t *add_field(struct weft_parcel *out, enum weft_field_type type, const char *name, size_t size)
{
	const struct weft_field_header header = { type, (uint8_t)strlen(name), (uint32_t)size };
	uint8_t *at = weft_parcel_extend(out, sizeof(header) + header.name_size + size);

	return at ? mempcpy(mempcpy(at, &header, sizeof(header)), name, header.name_size) : NULL;
}

static void put(struct weft_parcel *out, enum weft_field_type type, const char *name, const void *value,
		size_t size)
{
	uint8_t *place = add_field(out, type, name, size);

	if (place)
		memcpy(place, value, size);
}

void weft_note_begin(struct weft_parcel *out, const char *name)
{
	assert(out->depth < WEFT_NOTE_DEPTH_MAX);
	out->open_notes[out->depth++] = out->size;
	add_field(out, WEFT_FIELD_NOTE, name, 0);
}

void weft_note_end(struct weft_parcel *out)
{
	size_t offset = out->open_notes[--out->depth];

	if (out->has_fault)
		return;

	struct weft_field_header *header = (void *)(out->bytes + offset);

	header->value_size = (uint32_t)(out->size - offset - sizeof(*header) - header->name_size);
}

static size_t significant_bytes(uint64_t value)
{
	return value ? sizeof(value) - (size_t)__builtin_clzll(value) / 8 : 0;
}

void weft_note_put_number(struct weft_parcel *out, const char *name, uint64_t value)
{
	if (value)
		put(out, WEFT_FIELD_NUMBER, name, &value, significant_bytes(value));
}

void weft_note_put_text(struct weft_parcel *out, const char *name, const char *text)
{
	if (text && *text)
		put(out, WEFT_FIELD_TEXT, name, text, strlen(text) + 1);
}

void weft_note_put_bytes(struct weft_parcel *out, const char *name, const void *bytes, size_t size)
{
	if (bytes && size)
		put(out, WEFT_FIELD_BYTES, name, bytes, size);
}

void *weft_note_put_room(struct weft_parcel *out, const char *name, size_t size)
{
	return size ? add_field(out, WEFT_FIELD_BYTES, name, size) : NULL;
}

static bool make_room_for_descriptor(struct weft_parcel *out)
{
	if (out->descriptor_count < out->descriptor_room)
		return true;

	size_t room = WEFT_MAX(2 * out->descriptor_room, 64);
	int *descriptors = room <= WEFT_PARCEL_DESCRIPTORS_MAX
				   ? reallocarray(out->descriptors, room, sizeof(int))
				   : NULL;

	if (!descriptors) {
		weft_parcel_fail(out, -ENOMEM, "there is no room to hand over more than %zu descriptors",
				 out->descriptor_count);
		return false;
	}
	out->descriptors = descriptors;
	out->descriptor_room = room;
	return true;
}

void weft_note_put_descriptor(struct weft_parcel *out, const char *name, int fd)
{
	uint64_t index = out->descriptor_count;

	if (fd < 0 || !make_room_for_descriptor(out))
		return;
	out->descriptors[out->descriptor_count++] = fd;
	put(out, WEFT_FIELD_DESCRIPTOR, name, &index, significant_bytes(index));
}

void weft_note_put_members(struct weft_parcel *out, const struct weft_note_member *members,
			   const void *object)
{
	for (const struct weft_note_member *member = members; member->name; member++) {
		const char *place = (const char *)object + member->offset;
		uint64_t number = 0;

		if (member->kind == WEFT_NOTE_TEXT) {
			weft_note_put_text(out, member->name, place);
		} else if (member->kind != WEFT_NOTE_BYTES) {
			memcpy(&number, place, member->size);
			weft_note_put_number(out, member->name, number);
		} else if (!weft_is_zero(place, member->size)) {
			weft_note_put_bytes(out, member->name, place, member->size);
		}
	}
}
