/* Where a fabric is reached: a transport, an IP address and a port. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include "weft/error.h"

enum weft_trtype {
	WEFT_TRTYPE_TCP,
	WEFT_TRTYPE_RDMA,
	WEFT_TRTYPE_COUNT,
};

struct weft_address {
	enum weft_trtype trtype;
	union {
		struct sockaddr any;
		struct sockaddr_in v4;
		struct sockaddr_in6 v6;
	} ip;
};

struct weft_address_text {
	const char *trtype; /* "TCP" or "RDMA" */
	const char *adrfam; /* "IPv4" or "IPv6" */
	char traddr[64];
	char trsvcid[8];
	char full[88]; /* for messages: "TCP [::1]:4420" */
};

/* Any letter case. */
bool weft_trtype_parse(enum weft_trtype *trtype, const char *text);
const char *weft_trtype_name(enum weft_trtype trtype);

/* Takes numeric addresses only, so it never blocks. With `adrfam` NULL, `traddr` decides the family. */
int weft_address_parse(struct weft_address *address, const char *trtype, const char *adrfam,
		       const char *traddr, const char *trsvcid, struct weft_error *error);

/* `ip` is an IPv4 or IPv6 socket address. */
void weft_address_set(struct weft_address *address, enum weft_trtype trtype, const struct sockaddr *ip);

struct weft_address_text weft_address_format(const struct weft_address *address);
socklen_t weft_address_ip_size(const struct weft_address *address);
uint16_t weft_address_port(const struct weft_address *address);
void weft_address_set_port(struct weft_address *address, uint16_t port);
bool weft_address_is_wildcard(const struct weft_address *address);
bool weft_address_same_ip(const struct weft_address *a, const struct weft_address *b);
bool weft_address_equal(const struct weft_address *a, const struct weft_address *b);

/* Like strcmp(), in an order that means nothing. */
int weft_address_compare(const struct weft_address *a, const struct weft_address *b);
