#include "util/nqn.h"

#include "unit.h"
#include "util/common.h"

#define HOST "nqn.2014-08.org.nvmexpress:uuid:2b6f0cc9-04d1-4f5e-9a3c-7e1d85b0a642"
#define OWN "nqn.2016-06.com.example:"

static void a_slip_is_named(void)
{
	static const char *const cases[][2] = {
		{ HOST "\n", "line break" },
		{ HOST "\r", "line break" },
		{ HOST " ", "white space" },
		{ HOST "\t", "white space" },
		{ " " HOST, "white space" },
		{ "free form ", "white space" },
		{ OWN "a," HOST, "list" },
		{ OWN "a, " HOST, "list" },
		{ OWN "a;" HOST, "list" },
		{ OWN "a " HOST, "list" },
		{ OWN "a\n" HOST, "list" },
		{ OWN "a,", "list" },
		{ "free,form", "list" },
		{ "\xef\xbb\xbf" HOST, "invisible" }, /* a byte-order mark */
		{ OWN "a\xc2\xa0", "invisible" },     /* a no-break space */
		{ OWN "a\xc2\x85", "invisible" },
		{ OWN "a\xe2\x80\x8bz", "invisible" },
		{ OWN "a\xe2\x80\x8dz", "invisible" },
		{ OWN "\xe6\x97\xa5\xe3\x80\x80", "invisible" },
		{ OWN "a\x1bz", "control" },
		{ OWN "a\xff", "invisible" },
	};

	for (size_t i = 0; i < WEFT_COUNT_OF(cases); i++)
		CU_ASSERT_PTR_NOT_NULL(strstr(weft_nqn_slip(cases[i][0]) ?: "", cases[i][1]));
}

static void what_a_host_may_be_called_is_no_slip(void)
{
	static const char *const names[] = {
		HOST,
		"nqn.2014-08.com.vmware:nvme:esx-01",
		"testnqn",
		"free form",
		OWN "rack 4, slot 2",
		OWN "proxy-for:" HOST,
		OWN "h\xc3\xb4te",
		OWN "\xe6\x97\xa5\xe3\x80\x80\xe6\x9c\xac", /* a Japanese space between words */
		OWN "\xd9\x85\xe2\x80\x8c\xd8\xb1",         /* a non-joiner within a Persian one */
	};

	for (size_t i = 0; i < WEFT_COUNT_OF(names); i++)
		CU_ASSERT_PTR_NULL(weft_nqn_slip(names[i]));
}

UNIT_MAIN(UNIT_TEST(a_slip_is_named), UNIT_TEST(what_a_host_may_be_called_is_no_slip))
