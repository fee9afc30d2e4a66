#include "target/handover/fields.h"

#include <errno.h>

#include "handover/parcel.h"
#include "util/common.h"

bool weft_note_require(struct weft_note note, const char *name, bool is_sound)
{
	if (!is_sound && note.parcel)
		weft_parcel_fail(note.parcel, -EPROTO, "the handover's field \"%s\" makes no sense", name);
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

void weft_note_put_address(struct weft_parcel *out, const char *name, const struct weft_address *address)
{
	if (!address->ip.any.sa_family)
		return;
	weft_note_begin(out, name);
	if (address->ip.any.sa_family == AF_INET6) {
		weft_note_put_bytes(out, "ip", &address->ip.v6.sin6_addr, sizeof(struct in6_addr));
		weft_note_put_number(out, "scope", address->ip.v6.sin6_scope_id);
	} else {
		weft_note_put_bytes(out, "ip", &address->ip.v4.sin_addr, sizeof(struct in_addr));
	}
	weft_note_put_number(out, "port", weft_address_port(address));
	weft_note_put_number(out, "is_rdma", address->trtype == WEFT_TRTYPE_RDMA);
	weft_note_end(out);
}

struct weft_address weft_note_address(struct weft_note note, const char *name)
{
	struct weft_note own = weft_note_child(note, name);
	struct weft_address address;
	size_t size;
	const void *ip = weft_note_bytes(own, "ip", &size);

	memset(&address, 0, sizeof(address));
	if (size == sizeof(struct in6_addr)) {
		address.ip.v6.sin6_family = AF_INET6;
		address.ip.v6.sin6_scope_id = (uint32_t)weft_note_number(own, "scope", UINT32_MAX);
		memcpy(&address.ip.v6.sin6_addr, ip, size);
	} else if (weft_note_require(own, name, size == sizeof(struct in_addr))) {
		address.ip.v4.sin_family = AF_INET;
		memcpy(&address.ip.v4.sin_addr, ip, size);
	}
	weft_address_set_port(&address, (uint16_t)weft_note_number(own, "port", UINT16_MAX));
	address.trtype = weft_note_number(own, "is_rdma", 1) ? WEFT_TRTYPE_RDMA : WEFT_TRTYPE_TCP;
	return address;
}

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
