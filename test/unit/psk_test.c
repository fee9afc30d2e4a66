/* The keys and identities here are test vectors that libnvme publishes. */
#include "crypto/psk.h"

#include "unit.h"

#define HOST "nqn.psk-test-host"
#define SUBSYSTEM "nqn.psk-test-subsys"
#define KEY_256 "NVMeTLSkey-1:01:VRLbtnN9AQb2WXW3c9+wEf/DRLz0QuLdbYvEhwtdWwNf9LrZ:"
#define KEY_384 "NVMeTLSkey-1:02:VRLbtnN9AQb2WXW3c9+wEf/DRLz0QuLdbYvEhwtdWwP/w0S89ELi3W2LxIcLXVsDn8kXZQ==:"

static void check(const char *key, enum weft_psk_form form, const char *identity)
{
	struct weft_psk_parties parties;
	struct weft_psk psk;
	struct weft_secret secret;
	struct weft_error error;

	UNIT_REQUIRE(weft_secret_parse(&secret, key, &error) == 0);
	UNIT_REQUIRE(weft_psk_derive(&psk, &secret, HOST, SUBSYSTEM, form));
	CU_ASSERT_STRING_EQUAL(psk.identity, identity);
	UNIT_REQUIRE(weft_psk_parse_identity(&parties, identity));
	CU_ASSERT_STRING_EQUAL(parties.hostnqn, HOST);
	CU_ASSERT_STRING_EQUAL(parties.subnqn, SUBSYSTEM);
}

static void identities_are_libnvmes(void)
{
	check(KEY_256, WEFT_PSK_VERSION_1,
	      "NVMe1R01 " HOST " " SUBSYSTEM " iSbjiStwJ/1TrTvDlt2fjFmzvsytOJelidNnA+X5lEU=");
	check(KEY_384, WEFT_PSK_VERSION_1,
	      "NVMe1R02 " HOST " " SUBSYSTEM
	      " QhW2+Rp6RzHlNtCslyRxMnwJ11tKKhz8JCAQpQ+XUD8f9td1VeH5h53yz2wKJG1a");
}

static void those_of_its_older_releases_are_known_too(void)
{
	check(KEY_256, WEFT_PSK_VERSION_1_OLD_LIBNVME,
	      "NVMe1R01 " HOST " " SUBSYSTEM " 66GuqV08TsAGII39teWUfwQwizjv06Jy8jOcX3NAAzM=");
	check(KEY_384, WEFT_PSK_VERSION_1_OLD_LIBNVME,
	      "NVMe1R02 " HOST " " SUBSYSTEM
	      " RsKmYJ3nAn1ApjjMloJFbAkLPivONDAX/xW327YBUsn2eGShXSjCZvBaOxscLqmz");
}

static void version_0_names_only_the_parties(void)
{
	check(KEY_256, WEFT_PSK_VERSION_0, "NVMe0R01 " HOST " " SUBSYSTEM);
}

UNIT_MAIN(UNIT_TEST(identities_are_libnvmes), UNIT_TEST(those_of_its_older_releases_are_known_too),
	  UNIT_TEST(version_0_names_only_the_parties))
