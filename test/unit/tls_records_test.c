/* TLS records that OpenSSL would never send, and what a stream promises its owner. */
#include <errno.h>

#include "crypto/vault.h"
#include "sock/tls_stream.h"
#include "support/tls_wire.h"
#include "unit.h"

#define SEAL(type, text) tls_wire_seal(&wire, type, text, sizeof(text) - 1, 0)
#define KEY_UPDATE "\30\0\0\1\0"

static struct tls_wire wire;
static struct weft_buffer received;

static void set_up(void)
{
	tls_wire_open(&wire, WEFT_SHA256, false);
}

static void tear_down(void)
{
	tls_wire_free(&wire);
	weft_buffer_clear(&received);
}

static void begin_again(bool weft_is_client)
{
	tear_down();
	tls_wire_open(&wire, WEFT_SHA256, weft_is_client);
}

static void seal_data(size_t offset, size_t length)
{
	tls_wire_seal(&wire, WEFT_TLS_DATA, tls_pattern() + offset, length, 0);
}

static bool receives(size_t length)
{
	return tls_wire_receive_all(&wire, 20000, &received) == -EAGAIN && tls_is_pattern(&received, length);
}

/* No data gets through, not even good data from behind the fault. */
static void expect_refusal(enum weft_tls_alert alert, const char *cause)
{
	seal_data(0, 1000);
	CU_ASSERT(tls_wire_receive_all(&wire, 20000, &received) == -EBADMSG && !received.size);
	CU_ASSERT_EQUAL(tls_wire_receive_all(&wire, 20000, &received), -EBADMSG);
	CU_ASSERT_EQUAL(wire.tls->ops->send(wire.tls, &(struct iovec){ &alert, 1 }, 1), -EBADMSG);
	UNIT_REQUIRE(wire.tls->fault);
	if (!strstr(wire.tls->fault, cause))
		CU_ASSERT_STRING_EQUAL(wire.tls->fault, cause);
	wire.tls->ops->close(wire.tls);
	wire.tls = NULL;
	UNIT_REQUIRE(tls_wire_unseal(&wire, &received) == WEFT_TLS_ALERT);
	CU_ASSERT(received.size == 2 && received.data[0] == WEFT_TLS_FATAL &&
		  received.data[1] == (char)alert);
	begin_again(false);
}

static void bad_headers_are_refused(void)
{
	weft_buffer_append(&wire.to_weft, "\24\3\3\0\1\1", 6); /* ChangeCipherSpec */
	expect_refusal(WEFT_TLS_UNEXPECTED_MESSAGE, "other than an encrypted");
	weft_buffer_append(&wire.to_weft, "\25\3\3\0\2\1\0", 7); /* a close_notify that anyone could send */
	expect_refusal(WEFT_TLS_UNEXPECTED_MESSAGE, "other than an encrypted");
	weft_buffer_append(&wire.to_weft, "\27\3\3\0\20", 5);
	expect_refusal(WEFT_TLS_DECODE_ERROR, "too short");
	weft_buffer_append(&wire.to_weft, "\27\3\3\377\377", 5);
	expect_refusal(WEFT_TLS_RECORD_OVERFLOW, "more than 16 KiB");
	seal_data(0, WEFT_TLS_CONTENT_MAX + 1);
	expect_refusal(WEFT_TLS_RECORD_OVERFLOW, "more than 16 KiB");
	tls_wire_seal(&wire, WEFT_TLS_DATA, "a", 1, WEFT_TLS_CONTENT_MAX);
	expect_refusal(WEFT_TLS_RECORD_OVERFLOW, "more than 16 KiB");
}

static void bad_contents_are_refused(void)
{
	static const struct {
		uint8_t type;
		const char *content;
		size_t length;
		enum weft_tls_alert alert;
		const char *cause;
	} cases[] = {
		{ 0, "", 0, WEFT_TLS_UNEXPECTED_MESSAGE, "unknown type" },
		{ 20, "\1", 1, WEFT_TLS_UNEXPECTED_MESSAGE, "unknown type" },
		{ WEFT_TLS_ALERT, "", 0, WEFT_TLS_UNEXPECTED_MESSAGE, "empty" },
		{ WEFT_TLS_ALERT, "\1", 1, WEFT_TLS_DECODE_ERROR, "alert of the wrong length" },
		{ WEFT_TLS_ALERT, "\1\0\1\0", 4, WEFT_TLS_DECODE_ERROR, "alert of the wrong length" },
		{ WEFT_TLS_HANDSHAKE, "", 0, WEFT_TLS_UNEXPECTED_MESSAGE, "empty" },
		{ WEFT_TLS_HANDSHAKE, "\1\0\0\1\0", 5, WEFT_TLS_UNEXPECTED_MESSAGE, "no place" },
		{ WEFT_TLS_HANDSHAKE, "\4\0\0\1\0", 5, WEFT_TLS_UNEXPECTED_MESSAGE,
		  "no place" }, /* a client's ticket */
		{ WEFT_TLS_HANDSHAKE, "\30\0\0\0", 4, WEFT_TLS_DECODE_ERROR, "message of the wrong length" },
		{ WEFT_TLS_HANDSHAKE, "\30\0\0\2\0\0", 6, WEFT_TLS_DECODE_ERROR,
		  "message of the wrong length" },
		{ WEFT_TLS_HANDSHAKE, "\30\0\0\1\2", 5, WEFT_TLS_ILLEGAL_PARAMETER, "unknown request" },
		{ WEFT_TLS_HANDSHAKE, KEY_UPDATE "\30", 6, WEFT_TLS_UNEXPECTED_MESSAGE,
		  "does not end a record" },
		{ WEFT_TLS_HANDSHAKE, "\30\0", 2, WEFT_TLS_UNEXPECTED_MESSAGE, "in the middle" },
		{ WEFT_TLS_HANDSHAKE, "\30\0\0\1", 4, WEFT_TLS_UNEXPECTED_MESSAGE, "in the middle" },
	};

	for (size_t i = 0; i < 2 * WEFT_COUNT_OF(cases); i++) {
		tls_wire_seal(&wire, cases[i / 2].type, cases[i / 2].content, cases[i / 2].length,
			      i % 2 * 1000);
		expect_refusal(cases[i / 2].alert, cases[i / 2].cause);
	}
	SEAL(WEFT_TLS_HANDSHAKE, "\30");
	SEAL(WEFT_TLS_ALERT, "\1\0");
	expect_refusal(WEFT_TLS_UNEXPECTED_MESSAGE, "in the middle");
	begin_again(true);
	SEAL(WEFT_TLS_HANDSHAKE, "\4\3\0\0");
	expect_refusal(WEFT_TLS_DECODE_ERROR, "message of the wrong length");
}

static void a_changed_missing_or_repeated_record_is_refused(void)
{
	for (size_t at = 1; at < 600 + WEFT_TLS_OVERHEAD; at++) {
		seal_data(0, 600);
		wire.to_weft.data[at] ^= 1;
		expect_refusal(WEFT_TLS_BAD_RECORD_MAC, "damaged or forged");
	}
	wire.peer_out.sequence++;
	expect_refusal(WEFT_TLS_BAD_RECORD_MAC, "damaged or forged");
	seal_data(0, 0);
	wire.peer_out.sequence--;
	expect_refusal(WEFT_TLS_BAD_RECORD_MAC, "damaged or forged");
	SEAL(WEFT_TLS_HANDSHAKE, KEY_UPDATE); /* and goes on with the old key */
	expect_refusal(WEFT_TLS_BAD_RECORD_MAC, "damaged or forged");
}

static void nothing_of_a_forged_record_stays_in_the_vector(void)
{
	uint8_t place[1000] = { 0 };

	seal_data(0, 2000);
	wire.to_weft.data[1500] ^= 1;
	CU_ASSERT_EQUAL(wire.tls->ops->receive(wire.tls, &(struct iovec){ place, sizeof(place) }, 1),
			-EBADMSG);
	CU_ASSERT(weft_is_zero(place, sizeof(place)));
}

static void seal_empty_records(int count)
{
	for (int i = 0; i < count; i += 2) {
		seal_data(0, 0);
		SEAL(WEFT_TLS_ALERT, "\1\132"); /* user_canceled */
	}
}

static void seal_key_updates(int count)
{
	while (count--) {
		SEAL(WEFT_TLS_HANDSHAKE, KEY_UPDATE);
		weft_traffic_key_update(&wire.peer_out);
	}
}

static void records_without_data_have_limits(void)
{
	for (size_t i = 0; i < 3; i++) {
		seal_empty_records(32);
		seal_key_updates(32);
		seal_data(i, 1);
		CU_ASSERT(receives(i + 1));
	}
	begin_again(false);
	seal_empty_records(32);
	seal_data(0, 0);
	expect_refusal(WEFT_TLS_UNEXPECTED_MESSAGE, "over 32 empty");
	seal_key_updates(33);
	expect_refusal(WEFT_TLS_UNEXPECTED_MESSAGE, "over 32 TLS KeyUpdates");
}

static void messages_may_share_records_and_be_split_anywhere(void)
{
	static const char messages[] = "\4\0\0\3abc\4\0\0\2de" KEY_UPDATE;
	const size_t length = sizeof(messages) - 1;

	begin_again(true);
	for (size_t step = 1; step <= length; step++) {
		for (size_t at = 0; at < length; at += step) {
			tls_wire_seal(&wire, WEFT_TLS_HANDSHAKE, messages + at, WEFT_MIN(step, length - at),
				      0);
			CU_ASSERT(receives(step - 1));
			tls_wire_move(&wire, NULL);
		}
		weft_traffic_key_update(&wire.peer_out);
		seal_data(step - 1, 1);
	}
	CU_ASSERT(receives(length));
}

static void vectors_may_have_pieces_of_any_size(void)
{
	static const size_t sizes[] = { 0, 1, 24, 8191, 8192, 3, 0, 9000, 40000, 7, 8192, 8192 };
	static uint8_t copy[300000];
	struct iovec from[200], to[200];
	size_t length = 0;

	for (size_t i = 0; i < WEFT_COUNT_OF(from); i++) {
		from[i] = (struct iovec){ (void *)(tls_pattern() + length),
					  i < 36 ? sizes[i % WEFT_COUNT_OF(sizes)] : i };
		to[i] = (struct iovec){ copy + length, from[i].iov_len };
		length += from[i].iov_len;
	}
	CU_ASSERT_EQUAL(wire.tls->ops->send(wire.tls, from, WEFT_COUNT_OF(from)), (ssize_t)length);
	while (wire.from_weft.size)
		UNIT_REQUIRE(tls_wire_unseal(&wire, &received) == WEFT_TLS_DATA);
	CU_ASSERT(tls_is_pattern(&received, length));

	const size_t skipped =
		(size_t)((uint8_t *)to[12].iov_base - copy); /* so that the rest is under a batch */

	for (size_t at = skipped; at < length; at += 10000)
		seal_data(at, WEFT_MIN(10000, length - at));
	CU_ASSERT_EQUAL(wire.tls->ops->receive(wire.tls, to + 12, WEFT_COUNT_OF(to) - 12),
			(ssize_t)(length - skipped));
	CU_ASSERT(memcmp(copy + skipped, tls_pattern() + skipped, length - skipped) == 0);
}

static bool holds_a_block(void)
{
	const struct weft_tls *tls = weft_tls_of(wire.tls);

	return tls->data.block || tls->input.block || tls->output.block;
}

static void only_unfinished_work_holds_memory(void)
{
	const struct iovec byte = { &(char){ 0 }, 1 };

	seal_data(0, 5000);
	wire.may_arrive = 100;
	CU_ASSERT(receives(0) && holds_a_block());
	wire.may_arrive = SIZE_MAX;
	CU_ASSERT(receives(5000) && !holds_a_block());
	wire.may_leave = 10;
	CU_ASSERT(wire.tls->ops->send(wire.tls, &byte, 1) == 0 && holds_a_block());
	wire.may_leave = SIZE_MAX;
	CU_ASSERT(wire.tls->ops->send(wire.tls, &byte, 1) == 1 && !holds_a_block());
	CU_ASSERT_EQUAL(wire.from_weft.size, 1 + WEFT_TLS_OVERHEAD);
}

static void note_events(void *heard, unsigned events)
{
	*(unsigned *)heard = events;
}

/* The wire always has room, and no more input. */
static bool is_told_to_receive(void)
{
	unsigned heard = 0;

	wire.tls->ready = note_events;
	wire.tls->owner = &heard;
	if (wire.wanted & WEFT_WATCH_WRITE)
		wire.plain.ready(wire.plain.owner, WEFT_WATCH_WRITE);
	return heard == WEFT_WATCH_READ;
}

static void the_owner_hears_of_input_that_has_left_the_wire(void)
{
	const struct iovec half = { (char[50]){ 0 }, 50 };

	seal_data(0, 100);
	seal_data(0, 50);
	seal_data(0, 50);
	wire.may_arrive = wire.to_weft.size - 1;
	for (int left = 2; left >= 0; left--) {
		CU_ASSERT_EQUAL(wire.tls->ops->receive(wire.tls, &half, 1), 50);
		CU_ASSERT_EQUAL(is_told_to_receive(), left > 0);
		tls_wire_move(&wire, NULL);
		CU_ASSERT_EQUAL(is_told_to_receive(), left > 0);
	}
	CU_ASSERT_EQUAL(wire.wanted, WEFT_WATCH_READ);
}

static void expect_no_import(const struct weft_tls_state *state, size_t size, const char *cause)
{
	struct weft_error error;
	struct tls_wire other;

	tls_wire_init(&other);
	CU_ASSERT(!weft_tls_import(&other.plain, state, size, &error) && other.closed &&
		  strstr(error.text, cause));
}

#define EXPECT_DAMAGE(field, value)                                                                          \
	do {                                                                                                 \
		struct weft_tls_state damaged = *state;                                                      \
                                                                                                             \
		damaged.field = value;                                                                       \
		expect_no_import(&damaged, weft_tls_state_size(&damaged), "damaged");                        \
	} while (0)

static void a_damaged_state_is_refused(void)
{
	struct weft_tls_state *state = weft_tls_export(wire.tls);

	expect_no_import(state, 0, "damaged");
	expect_no_import(state, sizeof(*state) + 1, "damaged");
	EXPECT_DAMAGE(data_bytes, WEFT_TLS_CONTENT_MAX + 1);
	EXPECT_DAMAGE(input_bytes, WEFT_TLS_RECORD_MAX + 1);
	EXPECT_DAMAGE(output_bytes, WEFT_TLS_BATCH_MAX + 1);
	EXPECT_DAMAGE(session.in.hash, 9);
	EXPECT_DAMAGE(session.out.hash, WEFT_SHA512);
	EXPECT_DAMAGE(session.content_max, 0);
	EXPECT_DAMAGE(session.content_max, WEFT_TLS_CONTENT_MAX + 1);
	EXPECT_DAMAGE(session.message_header_bytes, WEFT_TLS_MESSAGE_HEADER_SIZE);
	EXPECT_DAMAGE(session.withheld, 2);
	EXPECT_DAMAGE(session.failure, 1);
	weft_vault_free(state);
}

UNIT_MAIN_WITH(set_up, tear_down, UNIT_TEST(bad_headers_are_refused), UNIT_TEST(bad_contents_are_refused),
	       UNIT_TEST(a_changed_missing_or_repeated_record_is_refused),
	       UNIT_TEST(nothing_of_a_forged_record_stays_in_the_vector),
	       UNIT_TEST(records_without_data_have_limits),
	       UNIT_TEST(messages_may_share_records_and_be_split_anywhere),
	       UNIT_TEST(vectors_may_have_pieces_of_any_size), UNIT_TEST(only_unfinished_work_holds_memory),
	       UNIT_TEST(the_owner_hears_of_input_that_has_left_the_wire),
	       UNIT_TEST(a_damaged_state_is_refused))
