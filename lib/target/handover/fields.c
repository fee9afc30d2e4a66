#include "target/handover/fields.h"

#include "util/common.h"

void weft_note_put_auth_secret(struct weft_parcel *out, const char *name, const struct weft_secret *secret)
{
	weft_note_begin(out, name);
	weft_note_put_number(out, "is_for_tls", secret->kind == WEFT_SECRET_TLS);
	weft_note_put_number(out, "hash", secret->hash);
	weft_note_put_bytes(out, "bytes", secret->bytes, secret->length);
	weft_note_end(out);
}

void weft_note_get_auth_secret(struct weft_note note, const char *name, struct weft_secret *secret)
{
	struct weft_note own = weft_note_child(note, name);

	*secret = (struct weft_secret){ .hash = (uint8_t)weft_note_number(own, "hash", WEFT_SHA512) };
	secret->length = (uint8_t)weft_note_copy_up_to(own, "bytes", secret->bytes, sizeof(secret->bytes));
	if (secret->length)
		secret->kind = weft_note_number(own, "is_for_tls", 1) ? WEFT_SECRET_TLS : WEFT_SECRET_DHCHAP;
}

static const struct weft_note_member op_members[] = {
	WEFT_NOTE_MEMBER(NUMBER, "commands", struct weft_traffic_op_stats, commands),
	WEFT_NOTE_MEMBER(NUMBER, "latency_ns", struct weft_traffic_op_stats, latency_ns),
	WEFT_NOTE_MEMBER(NUMBER, "bytes", struct weft_traffic_op_stats, bytes),
	{ 0 },
};

/* The names of ops and errors are those in the metrics, which do not change either. */
void weft_note_put_traffic(struct weft_parcel *out, const char *name, const struct weft_traffic *traffic,
			   const uint64_t (*latencies)[WEFT_LATENCY_BUCKETS])
{
	if (weft_is_zero(traffic, sizeof(*traffic)))
		return;
	weft_note_begin(out, name);
	for (enum weft_traffic_op op = 0; op < WEFT_TRAFFIC_OPS; op++) {
		if (!traffic->op[op].commands)
			continue;
		weft_note_begin(out, weft_traffic_op_name(op));
		weft_note_put_members(out, op_members, &traffic->op[op]);
		if (latencies)
			weft_note_put_bytes(out, "latencies", latencies[op], sizeof(latencies[op]));
		weft_note_end(out);
	}
	for (enum weft_traffic_error error = 0; error < WEFT_TRAFFIC_ERRORS; error++)
		weft_note_put_number(out, weft_traffic_error_name(error), traffic->errors[error]);
	weft_note_end(out);
}

void weft_note_get_traffic(struct weft_note note, const char *name, struct weft_traffic *traffic,
			   uint64_t (*latencies)[WEFT_LATENCY_BUCKETS])
{
	struct weft_note own = weft_note_child(note, name);

	for (enum weft_traffic_op op = 0; op < WEFT_TRAFFIC_OPS; op++) {
		struct weft_note of_op = weft_note_child(own, weft_traffic_op_name(op));

		weft_note_get_members(of_op, op_members, &traffic->op[op]);
		if (latencies)
			weft_note_copy_bytes(of_op, "latencies", latencies[op], sizeof(latencies[op]));
	}
	for (enum weft_traffic_error error = 0; error < WEFT_TRAFFIC_ERRORS; error++)
		traffic->errors[error] = weft_note_number(own, weft_traffic_error_name(error), UINT64_MAX);
}
