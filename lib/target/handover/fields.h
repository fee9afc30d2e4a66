/* Values that several of the target's notes have. Each is a note of its own, under the given name. */
#pragma once

#include "handover/address.h"
#include "target/stats/traffic.h"
#include "weft/secret.h"

void weft_note_put_auth_secret(struct weft_parcel *out, const char *name, const struct weft_secret *secret);
void weft_note_get_auth_secret(struct weft_note note, const char *name, struct weft_secret *secret);

/* `latencies` is by op and then by bucket, or NULL. */
void weft_note_put_traffic(struct weft_parcel *out, const char *name, const struct weft_traffic *traffic,
			   const uint64_t (*latencies)[WEFT_LATENCY_BUCKETS]);
void weft_note_get_traffic(struct weft_note note, const char *name, struct weft_traffic *traffic,
			   uint64_t (*latencies)[WEFT_LATENCY_BUCKETS]);
