#include "weft/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *const trtype_names[WEFT_TRTYPE_COUNT] = {
	[WEFT_TRTYPE_TCP] = "TCP",
	[WEFT_TRTYPE_RDMA] = "RDMA",
};

bool weft_trtype_parse(enum weft_trtype *trtype, const char *text)
{
	for (int i = 0; i < WEFT_TRTYPE_COUNT; i++) {
		if (strcasecmp(text, trtype_names[i]) == 0) {
			*trtype = i;
			return true;
		}
	}
	return false;
}

const char *weft_trtype_name(enum weft_trtype trtype)
{
	return trtype_names[trtype];
}

static bool is_v6(const struct weft_address *address)
{
	return address->ip.any.sa_family == AF_INET6;
}

static const char *family_name(const struct weft_address *address)
{
	return is_v6(address) ? "IPv6" : "IPv4";
}

static bool parse_ip(struct weft_address *address, const char *text)
{
	const struct addrinfo hints = { .ai_family = AF_INET6, .ai_flags = AI_NUMERICHOST };
	size_t length = strlen(text);
	struct addrinfo *found;
	char bare[64];

	/* getaddrinfo() would also take "10.1" and "010.0.0.1", which are typing errors here. */
	if (inet_pton(AF_INET, text, &address->ip.v4.sin_addr) == 1) {
		address->ip.v4.sin_family = AF_INET;
		return true;
	}
	if (length > 2 && length < sizeof(bare) && text[0] == '[' && text[length - 1] == ']') {
		snprintf(bare, sizeof(bare), "%.*s", (int)length - 2, text + 1);
		text = bare;
	}
	if (getaddrinfo(text, NULL, &hints, &found) != 0)
		return false;
	memcpy(&address->ip.v6, found->ai_addr, sizeof(address->ip.v6));
	freeaddrinfo(found);
	return true;
}

static uint16_t parse_port(const char *text)
{
	size_t digits = strspn(text, "0123456789");
	unsigned long port = digits <= 5 && !text[digits] ? strtoul(text, NULL, 10) : 0;

	return port <= UINT16_MAX ? (uint16_t)port : 0;
}

int weft_address_parse(struct weft_address *address, const char *trtype, const char *adrfam,
		       const char *traddr, const char *trsvcid, struct weft_error *error)
{
	memset(address, 0, sizeof(*address));
	if (!weft_trtype_parse(&address->trtype, trtype))
		return weft_fail(error, -EINVAL, "trtype '%s' is not known: use TCP or RDMA", trtype);
	if (!parse_ip(address, traddr))
		return weft_fail(error, -EINVAL, "traddr '%s' is not a numeric IPv4 or IPv6 address", traddr);
	if (adrfam && strcasecmp(adrfam, family_name(address)) != 0)
		return weft_fail(error, -EINVAL, "adrfam '%s' does not fit traddr '%s': use %s", adrfam,
				 traddr, family_name(address));
	if (!trsvcid)
		return weft_fail(error, -EINVAL, "trsvcid is missing: give a port, such as 4420");

	uint16_t port = parse_port(trsvcid);

	if (!port)
		return weft_fail(error, -EINVAL, "trsvcid '%s' is not a port from 1 to 65535", trsvcid);
	weft_address_set_port(address, port);
	return 0;
}

void weft_address_set(struct weft_address *address, enum weft_trtype trtype, const struct sockaddr *ip)
{
	memset(address, 0, sizeof(*address));
	address->trtype = trtype;
	address->ip.any.sa_family = ip->sa_family;
	memcpy(&address->ip, ip, weft_address_ip_size(address));
}

struct weft_address_text weft_address_format(const struct weft_address *address)
{
	struct weft_address_text text = { .trtype = trtype_names[address->trtype],
					  .adrfam = family_name(address) };
	char ip[sizeof(text.traddr)] = "";

	getnameinfo(&address->ip.any, weft_address_ip_size(address), ip, sizeof(ip), NULL, 0, NI_NUMERICHOST);
	memcpy(text.traddr, ip, sizeof(ip));
	snprintf(text.trsvcid, sizeof(text.trsvcid), "%u", weft_address_port(address));
	snprintf(text.full, sizeof(text.full), is_v6(address) ? "%s [%s]:%u" : "%s %s:%u", text.trtype, ip,
		 weft_address_port(address));
	return text;
}

socklen_t weft_address_ip_size(const struct weft_address *address)
{
	return is_v6(address) ? sizeof(address->ip.v6) : sizeof(address->ip.v4);
}

uint16_t weft_address_port(const struct weft_address *address)
{
	return ntohs(is_v6(address) ? address->ip.v6.sin6_port : address->ip.v4.sin_port);
}

void weft_address_set_port(struct weft_address *address, uint16_t port)
{
	*(is_v6(address) ? &address->ip.v6.sin6_port : &address->ip.v4.sin_port) = htons(port);
}

bool weft_address_is_wildcard(const struct weft_address *address)
{
	if (is_v6(address))
		return IN6_IS_ADDR_UNSPECIFIED(&address->ip.v6.sin6_addr);
	return address->ip.v4.sin_addr.s_addr == htonl(INADDR_ANY);
}

bool weft_address_same_ip(const struct weft_address *a, const struct weft_address *b)
{
	if (is_v6(a) != is_v6(b))
		return false;
	if (is_v6(a))
		return IN6_ARE_ADDR_EQUAL(&a->ip.v6.sin6_addr, &b->ip.v6.sin6_addr) &&
		       a->ip.v6.sin6_scope_id == b->ip.v6.sin6_scope_id;
	return a->ip.v4.sin_addr.s_addr == b->ip.v4.sin_addr.s_addr;
}

static int compare_numbers(uint32_t a, uint32_t b)
{
	return (a > b) - (a < b);
}

int weft_address_compare(const struct weft_address *a, const struct weft_address *b)
{
	if (a->trtype != b->trtype)
		return compare_numbers(a->trtype, b->trtype);
	if (is_v6(a) != is_v6(b))
		return compare_numbers(is_v6(a), is_v6(b));
	if (weft_address_port(a) != weft_address_port(b))
		return compare_numbers(weft_address_port(a), weft_address_port(b));
	if (!is_v6(a))
		return compare_numbers(a->ip.v4.sin_addr.s_addr, b->ip.v4.sin_addr.s_addr);
	if (a->ip.v6.sin6_scope_id != b->ip.v6.sin6_scope_id)
		return compare_numbers(a->ip.v6.sin6_scope_id, b->ip.v6.sin6_scope_id);
	return memcmp(&a->ip.v6.sin6_addr, &b->ip.v6.sin6_addr, sizeof(struct in6_addr));
}

bool weft_address_equal(const struct weft_address *a, const struct weft_address *b)
{
	return weft_address_compare(a, b) == 0;
}
