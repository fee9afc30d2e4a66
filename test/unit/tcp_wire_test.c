#include "unit.h"
#include "util/common.h"
#include "util/crc32c.h"
#include "util/iov.h"
#include "wire/tcp_rx.h"
#include "wire/tcp_tx.h"

enum {
	BOTH_DIGESTS = WEFT_TCP_HEADER_DIGEST | WEFT_TCP_DATA_DIGEST,
	DATA_MAX = 600,
	PDUS = 24,
};

static uint8_t scratch[128 << 10];
static struct weft_tcp_tx tx = { .scratch = scratch, .scratch_size = sizeof(scratch) };
static uint8_t stream[PDUS * (DATA_MAX + 160)];

static size_t flatten(size_t skip)
{
	unsigned count;

	weft_iov_read(weft_tcp_tx_vector(&tx, skip, &count), 0, stream + skip, tx.bytes - skip);
	return tx.bytes;
}

static void crc32c_gives_the_published_check_values(void)
{
	char digits[] = "123456789";
	const struct iovec pieces[] = { { digits, 2 }, { digits + 2, 7 } };
	const uint8_t zeroes[32] = { 0 };

	CU_ASSERT_EQUAL(weft_crc32c(digits, 9), 0xe3069283);
	CU_ASSERT_EQUAL(weft_crc32c_iov(pieces, 0, 9), 0xe3069283);
	CU_ASSERT_EQUAL(weft_crc32c(zeroes, sizeof(zeroes)), 0x8a9136aa);
}

static void a_padded_data_pdu_has_exactly_these_bytes(void)
{
	static const uint8_t expected[] = "\x07\x0e\x18\x20\x2d\0\0\0"
					  "\x34\x12\0\0\0\0\0\0\x09\0\0\0\0\0\0\0"
					  "\0\0\0\0\0\0\0\0"
					  "123456789\x83\x92\x06\xe3";
	char digits[] = "123456789";
	const struct iovec iov = { digits, 9 };

	weft_tcp_tx_begin(&tx, (struct weft_tcp_tx_format){ WEFT_TCP_DATA_DIGEST, 16 });

	struct weft_tcp_transfer *pdu =
		weft_tcp_tx_header(&tx, WEFT_TCP_C2H_DATA, WEFT_TCP_LAST | WEFT_TCP_SUCCESS, sizeof(*pdu));

	*pdu = (struct weft_tcp_transfer){ .header = pdu->header, .cid = 0x1234, .length = 9 };
	weft_tcp_tx_finish(&tx, &(struct weft_tcp_tx_data){ &iov, 0, 9, weft_crc32c(digits, 9) });
	UNIT_REQUIRE(flatten(0) == sizeof(expected) - 1);
	CU_ASSERT(memcmp(stream, expected, sizeof(expected) - 1) == 0);
}

static struct sample {
	bool is_command;
	uint32_t length;
	uint8_t data[DATA_MAX];
	struct iovec iov;
} samples[PDUS];

static size_t make_stream(struct weft_tcp_tx_format format, unsigned *seed)
{
	weft_tcp_tx_begin(&tx, format);
	for (struct sample *sample = samples; sample < samples + PDUS; sample++) {
		sample->is_command = rand_r(seed) % 2;
		sample->length = sample->is_command && rand_r(seed) % 2 ? 0 : 1 + rand_r(seed) % DATA_MAX;
		sample->iov = (struct iovec){ sample->data, sample->length };
		for (uint32_t i = 0; i < sample->length; i++)
			sample->data[i] = (uint8_t)rand_r(seed);

		uint8_t hlen = sample->is_command ? sizeof(struct weft_tcp_command)
						  : sizeof(struct weft_tcp_transfer);
		struct weft_tcp_header *header = weft_tcp_tx_header(
			&tx, sample->is_command ? WEFT_TCP_COMMAND : WEFT_TCP_H2C_DATA, 0, hlen);
		const struct weft_tcp_tx_data data = { &sample->iov, 0, sample->length,
						       weft_crc32c(sample->data, sample->length) };

		memset(header + 1, (int)(sample - samples), hlen - sizeof(*header));
		if (sample->length && sample->length <= WEFT_TCP_TX_COPY_MAX && rand_r(seed) % 2)
			weft_tcp_tx_finish_copying(&tx, sample->data, sample->length, sample->data);
		else
			weft_tcp_tx_finish(&tx, sample->length ? &data : NULL);
	}
	return flatten(0);
}

struct outcome {
	unsigned intact, corrupt;
	struct weft_tcp_fault fault;
};

/* Feeds `stream` to a receiver in pieces of random size, and compares what comes out with the samples. */
static struct outcome receive(size_t size, uint8_t digests, unsigned *seed)
{
	static uint8_t staging[2048], placed[DATA_MAX];
	const struct iovec place[] = { { placed, 100 }, { placed + 100, DATA_MAX - 100 } };
	struct outcome outcome = { 0 };
	struct weft_tcp_rx rx;
	struct weft_tcp_pdu pdu;

	UNIT_REQUIRE(weft_tcp_rx_init(&rx, WEFT_TCP_CTRLR, DATA_MAX) == 0);
	rx.terms.digests = digests;
	for (size_t at = 0; at < size && !outcome.fault.status;) {
		size_t window = 16 + rand_r(seed) % (sizeof(staging) - 16), room = 0;
		size_t bytes = 1 + rand_r(seed) % (1 << rand_r(seed) % 12);
		struct iovec iov[WEFT_COUNT_OF(place) + 1];
		enum weft_tcp_rx_event event;

		memset(staging, 0xee, sizeof(staging)); /* as another stream would */
		for (unsigned count = weft_tcp_rx_prepare(&rx, staging, window, iov); count--;)
			room += iov[count].iov_len;
		bytes = WEFT_MIN(WEFT_MIN(bytes, room), size - at);
		weft_iov_write(iov, 0, stream + at, bytes);
		at += bytes;
		weft_tcp_rx_filled(&rx, bytes);
		while ((event = weft_tcp_rx_next(&rx, &pdu)) != WEFT_TCP_RX_MORE) {
			const struct sample *sample = &samples[outcome.intact + outcome.corrupt];

			if (event == WEFT_TCP_RX_FAULT) {
				outcome.fault = pdu.fault;
				break;
			}
			/* One bit turns data into a termination request, which has no digest. */
			if (event == WEFT_TCP_RX_PDU && pdu.header->type == WEFT_TCP_H2C_TERM) {
				outcome.fault.status = WEFT_TCP_SEQUENCE_ERROR;
				break;
			}
			if (event == WEFT_TCP_RX_PDU) {
				UNIT_REQUIRE(pdu.data_length == sample->length);
				CU_ASSERT_EQUAL(((const uint8_t *)pdu.header)[pdu.header->hlen - 1],
						sample - samples);
			}
			if (event == WEFT_TCP_RX_PDU && !sample->is_command) {
				weft_tcp_rx_place(&rx, place, 0, pdu.data_length);
			} else if (pdu.data_corrupt) {
				outcome.corrupt++;
			} else {
				CU_ASSERT(memcmp(sample->is_command ? pdu.data : placed, sample->data,
						 sample->length) == 0);
				outcome.intact++;
			}
		}
	}
	weft_tcp_rx_fini(&rx);
	return outcome;
}

static void pdus_survive_being_split_anywhere(void)
{
	for (unsigned round = 0, seed = 1; round < 400; round++) {
		struct weft_tcp_tx_format format = { round % 4, (uint8_t)(4 * (1 + rand_r(&seed) % 32)) };

		CU_ASSERT_EQUAL(receive(make_stream(format, &seed), format.digests, &seed).intact, PDUS);
	}
}

/* A length that has grown can only be caught once that many bytes have come, so the last PDUs are spared. */
static void with_digests_no_flipped_bit_goes_unnoticed(void)
{
	for (unsigned round = 0, seed = 2; round < 1000; round++) {
		size_t size = make_stream((struct weft_tcp_tx_format){ BOTH_DIGESTS, 4 }, &seed);

		stream[rand_r(&seed) % (size / 2)] ^= 1 << rand_r(&seed) % 8;

		struct outcome outcome = receive(size, BOTH_DIGESTS, &seed);

		CU_ASSERT(outcome.fault.status || (outcome.corrupt == 1 && outcome.intact == PDUS - 1));
	}
}

static void copied_data_fills_the_scratch_in_entries_too_short_for_zero_copy(void)
{
	static const uint8_t block[WEFT_TCP_TX_COPY_MAX];
	unsigned pdus = 0;

	weft_tcp_tx_begin(&tx, (struct weft_tcp_tx_format){ BOTH_DIGESTS, 128 });
	for (; weft_tcp_tx_has_room(&tx, 1); pdus++) {
		weft_tcp_tx_header(&tx, WEFT_TCP_C2H_DATA, 0, sizeof(struct weft_tcp_transfer));
		weft_tcp_tx_finish_copying(&tx, block, sizeof(block), block);
	}
	CU_ASSERT(tx.bytes <= sizeof(scratch) && tx.bytes > sizeof(scratch) - 2 * sizeof(block));
	CU_ASSERT_EQUAL(weft_iov_length(tx.iov, tx.iov_count), tx.bytes);
	CU_ASSERT(tx.iov_count < pdus / 4);
	for (unsigned i = 0; i < tx.iov_count; i++)
		CU_ASSERT(tx.iov[i].iov_len < WEFT_TCP_TX_SCRATCH_ENTRY_LIMIT);
}

static void a_short_send_resumes_at_any_byte(void)
{
	static uint8_t whole[sizeof(stream)];
	const struct weft_tcp_tx_format format = { BOTH_DIGESTS, 4 };
	unsigned seed = 3;
	size_t size = make_stream(format, &seed);

	memcpy(whole, stream, size);
	for (size_t skip = 1; skip < size; skip += 7) {
		seed = 3;
		make_stream(format, &seed);
		memset(stream, 0, size);
		flatten(skip);
		UNIT_REQUIRE(memcmp(stream + skip, whole + skip, size - skip) == 0);
	}
}

static void a_bad_header_is_blamed_on_its_field(void)
{
	static const struct {
		struct weft_tcp_header header;
		enum weft_tcp_fatal_status status;
		uint32_t information;
	} cases[] = {
		{ { 0x08, 0, 24, 0, 24 }, WEFT_TCP_INVALID_FIELD, 0 },
		{ { WEFT_TCP_R2T, 0, 24, 0, 24 }, WEFT_TCP_INVALID_FIELD, 0 },
		{ { WEFT_TCP_COMMAND, WEFT_TCP_HEADER_DIGEST, 72, 0, 76 }, WEFT_TCP_INVALID_FIELD, 1 },
		{ { WEFT_TCP_COMMAND, WEFT_TCP_DATA_DIGEST, 72, 72, 88 }, WEFT_TCP_INVALID_FIELD, 1 },
		{ { WEFT_TCP_COMMAND, 0, 71, 0, 71 }, WEFT_TCP_INVALID_FIELD, 2 },
		{ { WEFT_TCP_COMMAND, 0, 72, 68, 100 }, WEFT_TCP_INVALID_FIELD, 3 },
		{ { WEFT_TCP_COMMAND, 0, 72, 104, 100 }, WEFT_TCP_INVALID_FIELD, 3 },
		{ { WEFT_TCP_COMMAND, 0, 72, 0, 8 }, WEFT_TCP_INVALID_FIELD, 4 },
		{ { WEFT_TCP_H2C_DATA, 0, 24, 24, 24 }, WEFT_TCP_INVALID_FIELD, 4 },
		{ { WEFT_TCP_IC_REQ, 0, 128, 0, 132 }, WEFT_TCP_INVALID_FIELD, 4 },
		{ { WEFT_TCP_H2C_TERM, 0, 24, 0, 153 }, WEFT_TCP_INVALID_FIELD, 4 },
		{ { WEFT_TCP_H2C_TERM, 0, 24, 0, 23 }, WEFT_TCP_INVALID_FIELD, 4 },
		{ { WEFT_TCP_COMMAND, 0, 72, 72, 72 + DATA_MAX + 1 }, WEFT_TCP_DATA_LIMIT_EXCEEDED, 0 },
	};
	const struct weft_tcp_terms terms = { WEFT_TCP_CTRLR, 0, DATA_MAX };

	for (size_t i = 0; i < WEFT_COUNT_OF(cases); i++) {
		struct weft_tcp_layout layout;
		struct weft_tcp_fault fault = { 0 };

		CU_ASSERT_FALSE(weft_tcp_check(&cases[i].header, &terms, &layout, &fault));
		CU_ASSERT_EQUAL(fault.status, cases[i].status);
		CU_ASSERT_EQUAL(fault.information, cases[i].information);
	}
}

UNIT_MAIN(UNIT_TEST(crc32c_gives_the_published_check_values),
	  UNIT_TEST(copied_data_fills_the_scratch_in_entries_too_short_for_zero_copy),
	  UNIT_TEST(a_padded_data_pdu_has_exactly_these_bytes), UNIT_TEST(pdus_survive_being_split_anywhere),
	  UNIT_TEST(with_digests_no_flipped_bit_goes_unnoticed), UNIT_TEST(a_short_send_resumes_at_any_byte),
	  UNIT_TEST(a_bad_header_is_blamed_on_its_field))
