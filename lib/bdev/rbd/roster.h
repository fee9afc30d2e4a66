/*
 * The RADOS object in which an image's gateways keep their records, and those of their exports. Its version
 * is the *revision*. One thread at a time; the calls up to weft_roster_strike() block.
 */
#pragma once

#include "bdev/rbd/gateway_record.h"
#include "bdev/rbd/library.h"

enum {
	WEFT_GATEWAYS_MAX = 64,
	WEFT_ROSTER_ENTRIES_MAX = 16384,
};

struct weft_roster_key {
	char text[64];
};

struct weft_roster_entry {
	struct weft_roster_key key;
	uint64_t gateway; /* 0 for another kind of record */
	void *record;     /* a gateway's is sound */
	size_t size;
};

struct weft_roster {
	rados_ioctx_t pool;
	char object[160];
	/* As last read: */
	uint64_t revision; /* 0 if the object did not exist */
	unsigned count;
	struct weft_roster_entry *entries;
};

#define weft_roster_for_each(entry, roster)                                                                  \
	for (const struct weft_roster_entry *entry = (roster)->entries;                                      \
	     (roster)->count && entry < (roster)->entries + (roster)->count; entry++)

int weft_roster_open(struct weft_roster *roster, rados_t rados, int64_t pool_id, const char *image_id,
		     struct weft_error *error);
void weft_roster_close(struct weft_roster *roster); /* also if it is not open */

/* -EILSEQ if a gateway's record cannot be understood. After a failure, it holds what it did before. */
int weft_roster_read(struct weft_roster *roster, struct weft_error *error);

/* Fails with -ERANGE, and changes nothing, if the object has changed since it was last read. */
int weft_roster_put(struct weft_roster *roster, struct weft_roster_key key, const void *record, size_t size,
		    struct weft_error *error);
int weft_roster_replace(struct weft_roster *roster, uint64_t old_gateway, uint64_t new_gateway,
			const struct weft_gateway_record *record, struct weft_error *error);
int weft_roster_delete(struct weft_roster *roster, struct weft_error *error);

/* Fails if the user may not write it, and writes nothing. */
int weft_roster_check_right(struct weft_roster *roster, struct weft_error *error);

/* Whatever has changed, and also if it has gone already. */
int weft_roster_strike(struct weft_roster *roster, uint64_t gateway, struct weft_error *error);

/* Fills `error` for a record that cannot be used. */
int weft_roster_reject(const struct weft_roster *roster, struct weft_roster_key key, const char *fault,
		       struct weft_error *error);

bool weft_roster_has_gateways(const struct weft_roster *roster);

/* Records that must outlast the gateways, or may for all that this weft knows. */
bool weft_roster_has_lasting_records(const struct weft_roster *roster);

/* NULL if there is none. */
const struct weft_roster_entry *weft_roster_find(const struct weft_roster *roster,
						 struct weft_roster_key key);

struct weft_roster_key weft_roster_gateway_key(uint64_t gateway);
struct weft_roster_key weft_roster_export_key(const struct weft_uuid *uuid);
