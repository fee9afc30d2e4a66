#include "env/cpu.h"

#include "unit.h"
#include "util/common.h"
#include "weft/memory.h"

static bool mask_means(const char *mask, const char *list)
{
	struct weft_error error;
	cpu_set_t cpus;

	return weft_cpu_parse_mask(&cpus, mask, &error) == 0 &&
	       strcmp(weft_cpu_format(&cpus).list, list) == 0;
}

static void parses_hexadecimal_masks(void)
{
	CU_ASSERT(mask_means("0x1", "0"));
	CU_ASSERT(mask_means("10", "4"));
	CU_ASSERT(mask_means(" 0XfA ", "1,3-7"));
	CU_ASSERT(mask_means("0x30000000000000001", "0,64-65"));
	CU_ASSERT(mask_means("00000001,00000002", "1,32"));
}

static void parses_lists(void)
{
	CU_ASSERT(mask_means("[0,1,8-11]", "0-1,8-11"));
	CU_ASSERT(mask_means("[ 5 , 2 - 3,3]", "2-3,5"));
	CU_ASSERT(mask_means("[0-1023]", "0-1023"));
}

static void a_mask_may_be_long_only_with_zeroes(void)
{
	char mask[CPU_SETSIZE / 4 + 2] = "";

	memset(mask, '0', sizeof(mask) - 1);
	mask[1] = '8';
	CU_ASSERT(mask_means(mask, "1023"));
	mask[0] = '1';
	CU_ASSERT(weft_cpu_parse_mask(&(cpu_set_t){ 0 }, mask, &(struct weft_error){ 0 }) < 0);
}

static void refuses_other_text_and_quotes_it(void)
{
	const char *const masks[] = { "",
				      "0x",
				      "0",
				      "0x0",
				      "0xg",
				      "-1",
				      "1 2",
				      "[]",
				      "[1",
				      "[1,]",
				      "[1]x",
				      "[3-1]",
				      "[-1]",
				      "[1-]",
				      "[0x1]",
				      "[1024]",
				      "[18446744073709551617]" };
	struct weft_error error;
	cpu_set_t cpus;

	for (size_t i = 0; i < WEFT_COUNT_OF(masks); i++) {
		UNIT_REQUIRE(weft_cpu_parse_mask(&cpus, masks[i], &error) < 0);
		CU_ASSERT_PTR_NOT_NULL(strstr(error.text, masks[i]));
	}
}

static void the_longest_lists_survive_a_round_trip(void)
{
	for (int period = 2; period <= 3; period++) {
		cpu_set_t cpus = { 0 }, again = { 0 };

		for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
			if (cpu % period)
				CPU_SET(cpu, &cpus);
		}
		CU_ASSERT_PTR_NOT_NULL(weft_cpu_scan_list(&again, weft_cpu_format(&cpus).list));
		CU_ASSERT(CPU_EQUAL(&cpus, &again));
	}
}

static void pins_to_each_available_cpu_and_no_other(void)
{
	cpu_set_t available, still_available, affinity;
	struct weft_error error;

	weft_cpu_available(&available);
	CU_ASSERT(CPU_COUNT(&available) > 0);
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
		if (weft_cpu_pin(cpu, &error) == 0) {
			CU_ASSERT(CPU_ISSET(cpu, &available) && sched_getcpu() == cpu);
		} else {
			CU_ASSERT_FALSE(CPU_ISSET(cpu, &available));
			CU_ASSERT_PTR_NOT_NULL(strstr(error.text, "is not available"));
		}
	}

	/* Being pinned hides no CPU, and asking does not unpin. */
	weft_cpu_available(&still_available);
	CU_ASSERT(CPU_EQUAL(&available, &still_available));
	sched_getaffinity(0, sizeof(affinity), &affinity);
	CU_ASSERT_EQUAL(CPU_COUNT(&affinity), 1);
}

static void an_absent_cpu_has_no_node(void)
{
	CU_ASSERT_EQUAL(weft_cpu_numa_node(1 << 20), WEFT_NUMA_ANY);
}

UNIT_MAIN(UNIT_TEST(parses_hexadecimal_masks), UNIT_TEST(parses_lists),
	  UNIT_TEST(a_mask_may_be_long_only_with_zeroes), UNIT_TEST(refuses_other_text_and_quotes_it),
	  UNIT_TEST(the_longest_lists_survive_a_round_trip),
	  UNIT_TEST(pins_to_each_available_cpu_and_no_other), UNIT_TEST(an_absent_cpu_has_no_node))
