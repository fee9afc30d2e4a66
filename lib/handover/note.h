/*
 * What one process tells its successor: a tree of named fields, which doc/handover-format.md defines. A note
 * is a field that holds others. Readers skip names that they do not know, and take a missing field for zero,
 * so a release can add a field without a new version. A name never changes its meaning.
 *
 * All of it lies in a parcel, whose memory core dumps leave out, so it may hold secrets and hosts' data.
 * Neither writing nor reading fails call by call: the parcel keeps the first fault, which ends the handover.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct weft_parcel;

/* ---- Writing. Zero, and what is empty or NULL, is left out. ---- */

/* A name may repeat among notes, which makes a list. */
void weft_note_begin(struct weft_parcel *out, const char *name);
void weft_note_end(struct weft_parcel *out);

void weft_note_put_number(struct weft_parcel *out, const char *name, uint64_t value);
void weft_note_put_text(struct weft_parcel *out, const char *name, const char *text);
void weft_note_put_bytes(struct weft_parcel *out, const char *name, const void *bytes, size_t size);

/* For the caller to fill before it writes anything else. NULL if `size` is 0, and after a fault. */
void *weft_note_put_room(struct weft_parcel *out, const char *name, size_t size);

/* It stays the caller's, and must be open until the admin lock is let go. A negative one is left out. */
void weft_note_put_descriptor(struct weft_parcel *out, const char *name, int fd);

/* ---- Reading. What these return lasts until the handover has ended. ---- */

/* Zeroed, it stands for one that is missing, and reads as empty. */
struct weft_note {
	struct weft_parcel *parcel;
	const uint8_t *at, *end;
};

static inline bool weft_note_exists(struct weft_note note)
{
	return note.parcel;
}

/* The first with that name, or the one after `previous`. */
struct weft_note weft_note_child(struct weft_note note, const char *name);
struct weft_note weft_note_next(struct weft_note note, const char *name, struct weft_note previous);

#define weft_note_for_each(child, note, name)                                                                \
	for (struct weft_note child = weft_note_child(note, name); weft_note_exists(child);                  \
	     (child) = weft_note_next(note, name, child))

/* One above `max` is a fault, and reads as zero. */
uint64_t weft_note_number(struct weft_note note, const char *name, uint64_t max);

/* "" if it is missing. */
const char *weft_note_text(struct weft_note note, const char *name);

/* Not aligned. NULL, with a size of 0, if it is missing. */
const void *weft_note_bytes(struct weft_note note, const char *name, size_t *size);

/* Any other size is a fault. Zeroes `place` if it is missing. */
void weft_note_copy_bytes(struct weft_note note, const char *name, void *place, size_t size);

/* Bytes that may be fewer than there is room for. Returns their number. More is a fault. */
size_t weft_note_copy_up_to(struct weft_note note, const char *name, void *place, size_t room);

/* Makes that a fault of the parcel's unless `is_sound`, which it returns. */
bool weft_note_require(struct weft_note note, const char *name, bool is_sound);

/* The caller's from now on. -1 if it is missing or taken. Those that nobody takes are closed at the end. */
int weft_note_take_descriptor(struct weft_note note, const char *name);

/* ---- A struct's plain members, with one table for both directions ---- */

enum weft_note_member_kind {
	WEFT_NOTE_NUMBER, /* of 1, 2, 4 or 8 bytes; a signed one crosses as its bits */
	WEFT_NOTE_FLAG,   /* a bool */
	WEFT_NOTE_TEXT,   /* an array of char */
	WEFT_NOTE_BYTES,  /* whose layout a specification or a stored format fixes, and never the compiler */
};

struct weft_note_member {
	const char *name; /* NULL ends the table */
	uint32_t offset, size;
	enum weft_note_member_kind kind;
};

#define WEFT_NOTE_MEMBER(kind, name, type, member)                                                           \
	{                                                                                                    \
		name, offsetof(type, member), sizeof(((type *)0)->member), WEFT_NOTE_##kind                  \
	}

/* No other thread may be writing them. The second sets every member, and takes time in step with the note. */
void weft_note_put_members(struct weft_parcel *out, const struct weft_note_member *members,
			   const void *object);
void weft_note_get_members(struct weft_note note, const struct weft_note_member *members, void *object);
