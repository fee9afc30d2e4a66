#include "handover/parcel.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "handover/inheritance.h"
#include "unit.h"
#include "util/common.h"

struct sample {
	uint8_t small;
	int32_t negative;
	uint64_t large;
	bool flag;
	char text[8];
	uint8_t bytes[4];
};

static const struct weft_note_member members[] = {
	WEFT_NOTE_MEMBER(NUMBER, "small", struct sample, small),
	WEFT_NOTE_MEMBER(NUMBER, "negative", struct sample, negative),
	WEFT_NOTE_MEMBER(NUMBER, "large", struct sample, large),
	WEFT_NOTE_MEMBER(FLAG, "flag", struct sample, flag),
	WEFT_NOTE_MEMBER(TEXT, "text", struct sample, text),
	WEFT_NOTE_MEMBER(BYTES, "bytes", struct sample, bytes),
	{ NULL },
};

static struct weft_parcel out, in;
static struct weft_error error;

static void set_up(void)
{
	CU_ASSERT_EQUAL_FATAL(weft_parcel_create(&out, &error), 0);
}

static void tear_down(void)
{
	weft_parcel_close(&out);
	weft_parcel_close(&in);
}

static int reopen(void)
{
	int *descriptors = calloc(out.descriptor_count + 1, sizeof(int));

	for (size_t i = 0; i < out.descriptor_count; i++)
		descriptors[i] = dup(out.descriptors[i]);
	weft_parcel_close(&in);
	return weft_parcel_open(&in, dup(out.fd), descriptors, out.descriptor_count, &error);
}

static struct weft_note deliver(void)
{
	CU_ASSERT_EQUAL_FATAL(weft_parcel_seal(&out, &error), 0);
	CU_ASSERT_EQUAL_FATAL(reopen(), 0);
	return weft_parcel_root(&in);
}

static void members_cross_whatever_their_order(void)
{
	struct sample got = { .small = 9, .flag = true };

	weft_note_put_bytes(&out, "bytes", "abcd", 4);
	weft_note_put_text(&out, "unknown", "passed over");
	weft_note_put_members(&out, members, &(struct sample){ 0, -5, UINT64_MAX, false, "seven77" });
	weft_note_get_members(deliver(), members, &got);
	CU_ASSERT(got.small == 0 && got.negative == -5 && got.large == UINT64_MAX && !got.flag);
	CU_ASSERT_STRING_EQUAL(got.text, "seven77");
	CU_ASSERT_NSTRING_EQUAL(got.bytes, "abcd", 4);
	CU_ASSERT_EQUAL(weft_parcel_check(&in, &error), 0);
}

static void a_value_that_does_not_fit_is_a_fault_with_its_name(void)
{
	static const char *const names[] = { "small", "flag", "text", "bytes", "large" };
	struct sample got;

	for (size_t i = 0; i < WEFT_COUNT_OF(names); i++) {
		weft_note_begin(&out, names[i]);
		if (i < 2)
			weft_note_put_number(&out, names[i], i ? 2 : 256);
		else if (i == 2)
			weft_note_put_text(&out, names[i], "eight888");
		else
			weft_note_put_bytes(&out, names[i], "abc", 3);
		weft_note_end(&out);
	}
	deliver();
	for (size_t i = 0; i < WEFT_COUNT_OF(names); i++) {
		CU_ASSERT_EQUAL_FATAL(reopen(), 0);
		weft_note_get_members(weft_note_child(weft_parcel_root(&in), names[i]), members, &got);
		CU_ASSERT_EQUAL(weft_parcel_check(&in, &error), -EPROTO);
		CU_ASSERT_PTR_NOT_NULL(strstr(error.text, names[i]));
	}
}

static void a_list_outgrows_the_first_room_and_is_found_by_name(void)
{
	char name[16];
	unsigned count = 0;

	weft_note_begin(&out, "part");
	for (unsigned i = 0; i < 5000; i++) {
		snprintf(name, sizeof(name), "disk%u", i);
		weft_note_begin(&out, "disk");
		weft_note_put_text(&out, "name", name);
		weft_note_put_number(&out, "number", i);
		weft_note_end(&out);
	}
	weft_note_end(&out);

	struct weft_note root = deliver(), part = weft_note_child(root, "part");

	weft_note_for_each(disk, part, "disk")
		count += weft_note_number(disk, "number", UINT64_MAX) == count;
	CU_ASSERT_EQUAL(count, 5000);
	CU_ASSERT_EQUAL(weft_inheritance_begin(root, &error), 0);
	CU_ASSERT_EQUAL(weft_note_number(weft_inherited("part", "disk4321"), "number", UINT64_MAX), 4321);
	CU_ASSERT_FALSE(weft_note_exists(weft_inherited("par", "disk4321")));
	weft_inheritance_commit();
	CU_ASSERT_FALSE(weft_note_exists(weft_inherited("part", "disk4321")));
	weft_inheritance_end();
}

static void a_descriptor_is_taken_once_or_closed(void)
{
	weft_note_put_descriptor(&out, "taken", STDERR_FILENO);
	weft_note_put_descriptor(&out, "left", STDERR_FILENO);

	struct weft_note root = deliver();
	int taken = weft_note_take_descriptor(root, "taken"), left = in.descriptors[1];

	CU_ASSERT_EQUAL(weft_note_take_descriptor(root, "taken"), -1);
	weft_parcel_close(&in);
	CU_ASSERT_EQUAL(fcntl(left, F_GETFD), -1);
	CU_ASSERT_EQUAL(close(taken), 0);
}

static void any_changed_byte_is_refused_or_can_be_read(void)
{
	unsigned refused = 0;
	struct sample got;

	weft_note_begin(&out, "outer");
	weft_note_put_members(&out, members, &(struct sample){ 1, 2, 3, true, "text", "abc" });
	weft_note_put_descriptor(&out, "descriptor", STDERR_FILENO);
	weft_note_end(&out);
	deliver();
	for (size_t bit = 0; bit < 8 * out.size; bit++) {
		out.bytes[bit / 8] ^= 1 << bit % 8;
		if (reopen())
			refused++;
		else
			weft_note_get_members(weft_note_child(weft_parcel_root(&in), "outer"), members, &got);
		out.bytes[bit / 8] ^= 1 << bit % 8;
	}
	CU_ASSERT(refused > 2 * out.size && refused < 8 * out.size);
}

UNIT_MAIN_WITH(set_up, tear_down, UNIT_TEST(members_cross_whatever_their_order),
	       UNIT_TEST(a_value_that_does_not_fit_is_a_fault_with_its_name),
	       UNIT_TEST(a_list_outgrows_the_first_room_and_is_found_by_name),
	       UNIT_TEST(a_descriptor_is_taken_once_or_closed),
	       UNIT_TEST(any_changed_byte_is_refused_or_can_be_read))
