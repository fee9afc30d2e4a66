/* The reading half of handover/note.h. Opening the parcel has checked the frames. */
#include <errno.h>

#include "handover/parcel.h"
#include "util/common.h"

static bool is_named(struct weft_field field, const char *name)
{
	return strncmp(name, field.name, field.name_size) == 0 && strlen(name) == field.name_size;
}

static size_t size_of(struct weft_field field)
{
	return (size_t)(field.end - field.value);
}

static void refuse(struct weft_note note, const char *name, const char *fault)
{
	weft_parcel_fail(note.parcel, -EPROTO, "the handover's field \"%s\" %s", name, fault);
}

static bool check_type(struct weft_note note, struct weft_field field, const char *name,
		       enum weft_field_type type)
{
	if (field.type != type)
		refuse(note, name, "is of the wrong type");
	return field.type == type;
}

/* Zeroed if there is none. */
static struct weft_field find(struct weft_note note, const char *name, enum weft_field_type type)
{
	for (const uint8_t *at = note.at; at != note.end;) {
		struct weft_field field = weft_field_at(at);

		if (is_named(field, name) && check_type(note, field, name, type))
			return field;
		at = field.end;
	}
	return (struct weft_field){ 0 };
}

struct weft_note weft_note_child(struct weft_note note, const char *name)
{
	struct weft_field field = find(note, name, WEFT_FIELD_NOTE);

	return (struct weft_note){ field.type ? note.parcel : NULL, field.value, field.end };
}

struct weft_note weft_note_next(struct weft_note note, const char *name, struct weft_note previous)
{
	note.at = previous.end;
	return weft_note_child(note, name);
}

static uint64_t number_of(struct weft_note note, struct weft_field field, const char *name, uint64_t max)
{
	uint64_t value = weft_field_number(field);

	if (value <= max)
		return value;
	refuse(note, name, "is out of range");
	return 0;
}

uint64_t weft_note_number(struct weft_note note, const char *name, uint64_t max)
{
	return number_of(note, find(note, name, WEFT_FIELD_NUMBER), name, max);
}

const char *weft_note_text(struct weft_note note, const char *name)
{
	return (const char *)find(note, name, WEFT_FIELD_TEXT).value ?: "";
}

const void *weft_note_bytes(struct weft_note note, const char *name, size_t *size)
{
	struct weft_field field = find(note, name, WEFT_FIELD_BYTES);

	*size = size_of(field);
	return field.value;
}

void weft_note_copy_bytes(struct weft_note note, const char *name, void *place, size_t size)
{
	struct weft_field field = find(note, name, WEFT_FIELD_BYTES);

	memset(place, 0, size);
	if (field.value && size_of(field) == size)
		memcpy(place, field.value, size);
	else if (field.value)
		refuse(note, name, "has the wrong size");
}

bool weft_note_require(struct weft_note note, const char *name, bool is_sound)
{
	if (!is_sound && note.parcel)
		refuse(note, name, "makes no sense");
	return is_sound;
}

size_t weft_note_copy_up_to(struct weft_note note, const char *name, void *place, size_t room)
{
	size_t size;
	const void *bytes = weft_note_bytes(note, name, &size);

	if (!bytes || !weft_note_require(note, name, size <= room))
		return 0;
	memcpy(place, bytes, size);
	return size;
}

int weft_note_take_descriptor(struct weft_note note, const char *name)
{
	struct weft_field field = find(note, name, WEFT_FIELD_DESCRIPTOR);

	if (!field.type)
		return -1;

	int *place = &note.parcel->descriptors[weft_field_number(field)], fd = *place;

	*place = -1;
	return fd;
}

static void get_member(struct weft_note note, struct weft_field field, const struct weft_note_member *member,
		       char *place)
{
	if (member->kind == WEFT_NOTE_TEXT || member->kind == WEFT_NOTE_BYTES) {
		bool is_text = member->kind == WEFT_NOTE_TEXT;

		if (!check_type(note, field, member->name, is_text ? WEFT_FIELD_TEXT : WEFT_FIELD_BYTES))
			return;
		if (is_text ? size_of(field) > member->size : size_of(field) != member->size)
			refuse(note, member->name, "has the wrong size");
		else
			memcpy(place, field.value, size_of(field));
	} else if (check_type(note, field, member->name, WEFT_FIELD_NUMBER)) {
		uint64_t max = member->kind == WEFT_NOTE_FLAG ? 1 : UINT64_MAX >> (64 - 8 * member->size);
		uint64_t value = number_of(note, field, member->name, max);

		memcpy(place, &value, member->size);
	}
}

static const struct weft_note_member *find_member(const struct weft_note_member *member,
						  const struct weft_note_member *end, struct weft_field field)
{
	for (; member != end && member->name; member++) {
		if (is_named(field, member->name))
			return member;
	}
	return NULL;
}

void weft_note_get_members(struct weft_note note, const struct weft_note_member *members, void *object)
{
	const struct weft_note_member *likely = members; /* fields mostly come in the table's order */

	for (const struct weft_note_member *member = members; member->name; member++)
		memset((char *)object + member->offset, 0, member->size);
	for (const uint8_t *at = note.at; at != note.end;) {
		struct weft_field field = weft_field_at(at);
		const struct weft_note_member *member =
			find_member(likely, NULL, field) ?: find_member(members, likely, field);

		if (member) {
			get_member(note, field, member, (char *)object + member->offset);
			likely = member + 1;
		}
		at = field.end;
	}
}
