#include "weft/address.h"

#include "unit.h"
#include "util/common.h"

static struct weft_address parsed(const char *trtype, const char *traddr, const char *trsvcid)
{
	struct weft_address address;
	struct weft_error error;

	CU_ASSERT_EQUAL(weft_address_parse(&address, trtype, NULL, traddr, trsvcid, &error), 0);
	return address;
}

static bool is_refused_for(const char *field, const char *trtype, const char *adrfam, const char *traddr,
			   const char *trsvcid)
{
	struct weft_address address;
	struct weft_error error;

	return weft_address_parse(&address, trtype, adrfam, traddr, trsvcid, &error) < 0 &&
	       strncmp(error.text, field, strlen(field)) == 0;
}

static void formats_ipv4(void)
{
	struct weft_address address = parsed("tcp", "127.0.0.1", "4420");
	struct weft_address_text text = weft_address_format(&address);

	CU_ASSERT_STRING_EQUAL(text.trtype, "TCP");
	CU_ASSERT_STRING_EQUAL(text.adrfam, "IPv4");
	CU_ASSERT_STRING_EQUAL(text.traddr, "127.0.0.1");
	CU_ASSERT_STRING_EQUAL(text.trsvcid, "4420");
	CU_ASSERT_STRING_EQUAL(text.full, "TCP 127.0.0.1:4420");
}

static void formats_ipv6_in_its_shortest_form(void)
{
	struct weft_address address = parsed("Rdma", "[0:0:0:0:0:0:0:1]", "65535");
	struct weft_address_text text = weft_address_format(&address);

	CU_ASSERT_STRING_EQUAL(text.adrfam, "IPv6");
	CU_ASSERT_STRING_EQUAL(text.traddr, "::1");
	CU_ASSERT_STRING_EQUAL(text.full, "RDMA [::1]:65535");
}

static void a_refusal_names_the_field(void)
{
	const char *const ips[] = { "",           "localhost", "127.1", "127.0.0.256",
				    "127.0.0.1 ", "[::1",      "[]",    "::1::" };
	const char *const ports[] = { NULL, "", "0", "65536", "-1", "+1", "44 20", "0x10", "4294971716" };

	CU_ASSERT(is_refused_for("trtype", "fc", NULL, "127.0.0.1", "4420"));
	CU_ASSERT(is_refused_for("adrfam", "tcp", "ipv6", "127.0.0.1", "4420"));
	CU_ASSERT(is_refused_for("adrfam", "tcp", "ipv4", "::1", "4420"));
	for (size_t i = 0; i < WEFT_COUNT_OF(ips); i++)
		CU_ASSERT(is_refused_for("traddr", "tcp", NULL, ips[i], "4420"));
	for (size_t i = 0; i < WEFT_COUNT_OF(ports); i++)
		CU_ASSERT(is_refused_for("trsvcid", "tcp", NULL, "127.0.0.1", ports[i]));
}

static void knows_wildcards(void)
{
	struct weft_address any4 = parsed("tcp", "0.0.0.0", "1"), any6 = parsed("tcp", "::", "1");
	struct weft_address one4 = parsed("tcp", "127.0.0.1", "1"), one6 = parsed("tcp", "::1", "1");

	CU_ASSERT(weft_address_is_wildcard(&any4) && weft_address_is_wildcard(&any6));
	CU_ASSERT(!weft_address_is_wildcard(&one4) && !weft_address_is_wildcard(&one6));
	CU_ASSERT_FALSE(weft_address_same_ip(&any4, &any6));
}

static void equality_takes_transport_ip_scope_and_port(void)
{
	struct weft_address address = parsed("tcp", "fe80::1%1", "4420"), copy;
	const struct weft_address others[] = {
		parsed("rdma", "fe80::1%1", "4420"),
		parsed("tcp", "fe80::2%1", "4420"),
		parsed("tcp", "fe80::1%2", "4420"),
		parsed("tcp", "fe80::1%1", "4421"),
	};

	weft_address_set(&copy, WEFT_TRTYPE_TCP, &address.ip.any);
	CU_ASSERT(weft_address_equal(&address, &copy));
	for (size_t i = 0; i < WEFT_COUNT_OF(others); i++)
		CU_ASSERT_FALSE(weft_address_equal(&address, &others[i]));
}

UNIT_MAIN(UNIT_TEST(formats_ipv4), UNIT_TEST(formats_ipv6_in_its_shortest_form),
	  UNIT_TEST(a_refusal_names_the_field), UNIT_TEST(knows_wildcards),
	  UNIT_TEST(equality_takes_transport_ip_scope_and_port))
