/*
 * Each NAME_test.c is one CUnit program, which ends by listing its tests:
 *
 *	UNIT_MAIN(UNIT_TEST(parses_a_mask), UNIT_TEST(refuses_an_empty_mask))
 *
 * UNIT_MAIN_WITH(set_up, tear_down, ...) also runs two functions, either of which may be NULL, around each
 * test. Given arguments, the program runs only the tests that they name.
 */
#pragma once

#include <CUnit/Basic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct unit_test {
	const char *name;
	void (*run)(void);
};

#define UNIT_TEST(function) ((struct unit_test){ #function, function })

#define UNIT_MAIN_WITH(set_up, tear_down, ...)                                                               \
	int main(int argc, char **argv)                                                                      \
	{                                                                                                    \
		const struct unit_test tests[] = { __VA_ARGS__, { NULL, NULL } };                            \
                                                                                                             \
		return unit_run(__FILE__, set_up, tear_down, tests, argv + 1);                               \
	}

#define UNIT_MAIN(...) UNIT_MAIN_WITH(NULL, NULL, __VA_ARGS__)

/* As CU_ASSERT_FATAL, in a form that tells compilers and analysers that a failure goes no further. */
#define UNIT_REQUIRE(condition)                                                                              \
	do {                                                                                                 \
		if (!(condition)) {                                                                          \
			CU_FAIL_FATAL(#condition);                                                           \
			abort();                                                                             \
		}                                                                                            \
	} while (0)

/* Leaves a test that cannot run here. With CI=true that is a failure. */
#define UNIT_SKIP(reason)                                                                                    \
	do {                                                                                                 \
		const char *ci = getenv("CI");                                                               \
                                                                                                             \
		printf("%s skipped: %s\n", __func__, reason);                                                \
		CU_ASSERT(!ci || strcmp(ci, "true") != 0);                                                   \
		return;                                                                                      \
	} while (0)

static inline bool unit_is_selected(const char *name, char **selection)
{
	for (char **wanted = selection; *wanted; wanted++) {
		if (strcmp(*wanted, name) == 0)
			return true;
	}
	return !*selection;
}

static inline int unit_run(const char *file, void (*set_up)(void), void (*tear_down)(void),
			   const struct unit_test *tests, char **selection)
{
	CU_set_error_action(CUEA_ABORT);
	CU_initialize_registry();

	CU_pSuite suite = CU_add_suite_with_setup_and_teardown(file, NULL, NULL, set_up, tear_down);

	for (const struct unit_test *test = tests; test->name; test++) {
		if (unit_is_selected(test->name, selection))
			CU_add_test(suite, test->name, test->run);
	}
	CU_run_all_tests();

	unsigned run = CU_get_number_of_tests_run(), failed = CU_get_number_of_tests_failed();
	bool passed = run && !CU_get_number_of_failures();

	for (CU_pFailureRecord failure = CU_get_failure_list(); failure; failure = failure->pNext)
		printf("%s:%u: %s: %s\n", failure->strFileName, failure->uiLineNumber,
		       failure->pTest ? failure->pTest->pName : "", failure->strCondition);
	printf("%s: %u passed, %u failed\n", file, run - failed, failed);
	CU_cleanup_registry();
	return passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
