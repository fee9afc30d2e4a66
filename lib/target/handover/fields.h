/* Values that several of the target's notes have. Each is a note of its own, under the given name. */
#pragma once

#include "handover/note.h"
#include "target/stats/traffic.h"
#include "weft/address.h"
#include "weft/secret.h"

/* A zeroed one is left out, and one that is missing reads as zeroed. */
void weft_note_put_address(struct weft_parcel *out, const char *name, const struct weft_address *address);
struct weft_address weft_note_address(struct weft_note note, const char *name);

void weft_note_put_auth_secret(struct weft_parcel *out, const char *name, const struct weft_secret *secret);
void weft_note_get_auth_secret(struct weft_note note, const char *name, struct weft_secret *secret);

/* `latencies` is by op and then by bucket, or NULL. */
void weft_note_put_traffic(struct weft_parcel *out, const char *name, const struct weft_traffic *traffic,
			   const uint64_t (*latencies)[WEFT_LATENCY_BUCKETS]);
void weft_note_get_traffic(struct weft_note note, const char *name, struct weft_traffic *traffic,
			   uint64_t (*latencies)[WEFT_LATENCY_BUCKETS]);

/* Bytes that may be fewer than there is room for. Returns their number. More is a fault. */
size_t weft_note_copy_up_to(struct weft_note note, const char *name, void *place, size_t room);

/* Makes that a fault of the parcel's unless `is_sound`, which it returns. */
bool weft_note_require(struct weft_note note, const char *name, bool is_sound);
