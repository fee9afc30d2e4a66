#include <errno.h>

#include "support/host_io.h"
#include "unit.h"
#include "util/common.h"

#define TCP "trtype:TCP traddr:127.0.0.1 trsvcid:4420 "

static struct weft_host_trid trid;
static struct weft_error error;

static bool reads_as(const char *text, const char *formatted)
{
	return weft_host_trid_parse(&trid, text, &error) == 0 &&
	       strcmp(weft_host_trid_format(&trid).full, formatted) == 0;
}

static void parses_fabrics_addresses(void)
{
	CU_ASSERT(reads_as(TCP, "TCP 127.0.0.1:4420 nqn.2014-08.org.nvmexpress.discovery"));
	CU_ASSERT(!trid.is_pcie && !trid.nsid && !trid.source.ip.any.sa_family && !trid.subnqn[0]);
	CU_ASSERT(reads_as("\tTRTYPE=rdma adrfam=ipv6  traddr=::1 trsvcid=1 subnqn=nqn.a:b=c ns=7\n",
			   "RDMA [::1]:1 nqn.a:b=c"));
	CU_ASSERT_EQUAL(trid.nsid, 7);
	CU_ASSERT(reads_as("trtype:tcp traddr:::1 trsvcid:4420 subnqn:nqn.a hostnqn:nqn.h:1",
			   "TCP [::1]:4420 nqn.a"));
	CU_ASSERT_STRING_EQUAL(trid.hostnqn, "nqn.h:1");
}

static void parses_a_source_address_or_port(void)
{
	UNIT_REQUIRE(weft_host_trid_parse(&trid, TCP "hostaddr:127.0.0.2", &error) == 0);
	CU_ASSERT_STRING_EQUAL(weft_address_format(&trid.source).full, "TCP 127.0.0.2:0");
	UNIT_REQUIRE(weft_host_trid_parse(&trid, TCP "hostsvcid:999", &error) == 0);
	CU_ASSERT_STRING_EQUAL(weft_address_format(&trid.source).full, "TCP 0.0.0.0:999");
}

static void parses_pci_addresses(void)
{
	CU_ASSERT(reads_as("trtype:PCIe traddr:0000:01:00.0", "PCIe 0000:01:00.0") && trid.is_pcie);
	CU_ASSERT(reads_as("trtype=pcie traddr=0000.AF.1f.7 ns=1", "PCIe 0000:af:1f.7"));
	CU_ASSERT(reads_as("trtype:PCIe traddr:1:2.3", "PCIe 0000:01:02.3"));
	CU_ASSERT(reads_as("trtype:PCIe traddr:10000:01:00.0", "PCIe 10000:01:00.0"));
}

static void names_what_is_wrong(void)
{
	static const char *const cases[][2] = {
		{ "", "trtype is missing" },
		{ "trtype:TCP", "traddr is missing" },
		{ "trtype:FC traddr:1", "'FC' is not known" },
		{ "trtype: TCP", "has no value" },
		{ TCP "subnqn", "has no value" },
		{ TCP "port:1", "'port' is not a key" },
		{ TCP "trsvcid:1", "trsvcid is given twice" },
		{ TCP "ns:0", "not a namespace ID" },
		{ TCP "ns:4294967295", "not a namespace ID" },
		{ TCP "ns:1x", "not a namespace ID" },
		{ TCP "hostaddr:::1", "hostaddr" },
		{ TCP "adrfam:IPv6", "127.0.0.1" },
		{ "trtype:TCP traddr:127.0.0.1", "trsvcid" },
		{ "trtype:TCP traddr:127.0.0.1 trsvcid:65536", "65536" },
		{ "trtype:TCP traddr:127.0.1 trsvcid:1", "127.0.1" },
		{ "trtype:PCIe traddr:00.0", "not a PCI address" },
		{ "trtype:PCIe traddr:01:00.", "not a PCI address" },
		{ "trtype:PCIe traddr:01:20.0", "not a PCI address" },
		{ "trtype:PCIe traddr:0:0:01:00.0", "not a PCI address" },
		{ "trtype:PCIe traddr:/dev/nvme0", "not a PCI address" },
	};

	for (size_t i = 0; i < WEFT_COUNT_OF(cases); i++) {
		CU_ASSERT_EQUAL(weft_host_trid_parse(&trid, cases[i][0], &error), -EINVAL);
		CU_ASSERT(host_error_is(&error, -EINVAL, cases[i][1]));
	}
}

static void limits_lengths(void)
{
	char text[2048];

	snprintf(text, sizeof(text), TCP "subnqn:%0223d", 0);
	CU_ASSERT(weft_host_trid_parse(&trid, text, &error) == 0 && strlen(trid.subnqn) == 223);
	snprintf(text, sizeof(text), TCP "subnqn:%0224d", 0);
	CU_ASSERT(weft_host_trid_parse(&trid, text, &error) &&
		  host_error_is(&error, -EINVAL, "longer than 223"));
	snprintf(text, sizeof(text), TCP "%1500s", "ns:1");
	CU_ASSERT(weft_host_trid_parse(&trid, text, &error) &&
		  host_error_is(&error, -EINVAL, "at most 1024"));
}

static void takes_a_discovery_entry_that_is_padded_or_unterminated(void)
{
	struct weft_nvmf_discovery_entry entry;

	memset(&entry, ' ', sizeof(entry));
	entry.trtype = WEFT_NVMF_TRTYPE_RDMA;
	memcpy(entry.traddr, "::1", 3);
	memcpy(entry.trsvcid, "4421", 4);
	memcpy(entry.subnqn, "nqn.b", 6);
	UNIT_REQUIRE(weft_host_trid_parse(&trid, TCP "hostnqn:nqn.h", &error) == 0);
	CU_ASSERT_EQUAL(weft_host_trid_from_entry(&trid, &entry, &error), 0);
	CU_ASSERT_STRING_EQUAL(weft_host_trid_format(&trid).full, "RDMA [::1]:4421 nqn.b");
	CU_ASSERT_STRING_EQUAL(trid.hostnqn, "nqn.h");
	memset(entry.subnqn, 'n', sizeof(entry.subnqn));
	CU_ASSERT_EQUAL(weft_host_trid_from_entry(&trid, &entry, &error), -EINVAL);
	entry.trtype = 2;
	CU_ASSERT_EQUAL(weft_host_trid_from_entry(&trid, &entry, &error), -EPROTONOSUPPORT);
}

UNIT_MAIN(UNIT_TEST(parses_fabrics_addresses), UNIT_TEST(parses_a_source_address_or_port),
	  UNIT_TEST(parses_pci_addresses), UNIT_TEST(names_what_is_wrong), UNIT_TEST(limits_lengths),
	  UNIT_TEST(takes_a_discovery_entry_that_is_padded_or_unterminated))
