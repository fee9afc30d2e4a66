#include "handover/address.h"

#include <string.h>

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
