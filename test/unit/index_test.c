#include "util/index.h"

#include <errno.h>

#include "unit.h"

static void finds_the_pointer_that_was_added(void)
{
	struct weft_index index = { 0 };
	char key[] = "Malloc0";

	CU_ASSERT_PTR_NULL(weft_index_find(&index, "Malloc0"));
	CU_ASSERT_EQUAL(weft_index_add(&index, key), 0);
	CU_ASSERT_PTR_EQUAL(weft_index_find(&index, "Malloc0"), key);
	CU_ASSERT_PTR_NULL(weft_index_find(&index, "malloc0"));
	CU_ASSERT_PTR_NULL(weft_index_find(&index, "Malloc"));
	weft_index_remove(&index, key);
	CU_ASSERT_PTR_NULL(index.root);
}

static void keeps_the_first_of_two_equal_keys(void)
{
	struct weft_index index = { 0 };
	char first[] = "disk", second[] = "disk";

	CU_ASSERT_EQUAL(weft_index_add(&index, first), 0);
	CU_ASSERT_EQUAL(weft_index_add(&index, second), -EEXIST);
	CU_ASSERT_PTR_EQUAL(weft_index_find(&index, second), first);
	weft_index_remove(&index, first);
}

static void removing_some_keys_leaves_the_others(void)
{
	static char keys[1000][16];
	struct weft_index index = { 0 };

	for (int i = 0; i < 1000; i++) {
		snprintf(keys[i], sizeof(keys[i]), "key%d", i);
		CU_ASSERT_EQUAL(weft_index_add(&index, keys[i]), 0);
	}
	for (int i = 0; i < 1000; i += 2)
		weft_index_remove(&index, keys[i]);
	for (int i = 0; i < 1000; i++)
		CU_ASSERT_PTR_EQUAL(weft_index_find(&index, keys[i]), i % 2 ? keys[i] : NULL);
	for (int i = 1; i < 1000; i += 2)
		weft_index_remove(&index, keys[i]);
	CU_ASSERT_PTR_NULL(index.root);
}

UNIT_MAIN(UNIT_TEST(finds_the_pointer_that_was_added), UNIT_TEST(keeps_the_first_of_two_equal_keys),
	  UNIT_TEST(removing_some_keys_leaves_the_others))
