/* A tree of notes in a memory file, and the descriptors that it names. One thread at a time may write it. */
#pragma once

#include <stdatomic.h>

#include "handover/note.h"
#include "weft/error.h"

enum {
	WEFT_HANDOVER_FORMAT = 1,
	WEFT_NOTE_DEPTH_MAX = 16,
	WEFT_PARCEL_DESCRIPTORS_MAX = 1 << 20,
};

#define WEFT_PARCEL_BYTES_MAX ((size_t)UINT32_MAX)

enum weft_field_type {
	WEFT_FIELD_NOTE = 1,
	WEFT_FIELD_NUMBER,
	WEFT_FIELD_TEXT,
	WEFT_FIELD_BYTES,
	WEFT_FIELD_DESCRIPTOR,
};

/* Little-endian. The name follows, and then the value. */
struct __attribute__((packed)) weft_field_header {
	uint8_t type, name_size;
	uint32_t value_size;
};

struct weft_parcel {
	int fd;
	uint8_t *bytes;
	size_t size, room;
	int *descriptors;
	size_t descriptor_count, descriptor_room;
	bool owns_descriptors;

	size_t open_notes[WEFT_NOTE_DEPTH_MAX]; /* where the header of each is */
	unsigned depth;

	atomic_bool has_fault;
	struct weft_error fault;
};

/* Close it even if this fails. */
int weft_parcel_create(struct weft_parcel *parcel, struct weft_error *error);

/* Ends the writing. Fails if any of it did. */
int weft_parcel_seal(struct weft_parcel *parcel, struct weft_error *error);

/* Takes `fd`, and the descriptors with their array, even if it fails. Checks the frame of every field. */
int weft_parcel_open(struct weft_parcel *parcel, int fd, int *descriptors, size_t count,
		     struct weft_error *error);
struct weft_note weft_parcel_root(struct weft_parcel *parcel);

/* Keeps the first. */
void weft_parcel_fail(struct weft_parcel *parcel, int code, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
int weft_parcel_check(const struct weft_parcel *parcel, struct weft_error *error);

/* Harmless for one that is zeroed, as it leaves it. */
void weft_parcel_close(struct weft_parcel *parcel);

/* ---- For the files of this layer ---- */

/* Adds to the end. NULL after a fault. */
uint8_t *weft_parcel_extend(struct weft_parcel *parcel, size_t size);

struct weft_field {
	enum weft_field_type type;
	const char *name;
	size_t name_size;
	const uint8_t *value, *end;
};

struct weft_field weft_field_at(const uint8_t *at);
uint64_t weft_field_number(struct weft_field field);
