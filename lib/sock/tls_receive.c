/*
 * Opening records. A call reads at most one record's worth more than its caller has room for, so what it
 * leaves for the next always fits in two small blocks: the rest of one record's data, and unopened bytes.
 */
#include <errno.h>

#include "sock/tls_stream.h"
#include "util/iov.h"

enum {
	DIRECT_MIN = 512, /* less data than this is quicker to copy than to decrypt apart from its type */
	PIECES_MAX = 16,
	KEY_UPDATES_MAX = 32, /* in one call, since each takes as long as hundreds of records */
};

/* One call's work. */
struct reading {
	struct weft_tls *tls;
	struct weft_iov_cursor to;
	struct weft_gcm *cipher; /* while it has the key */
	unsigned key_updates;
};

static size_t record_size(const uint8_t *header)
{
	return WEFT_TLS_HEADER_SIZE + ((size_t)header[3] << 8 | header[4]);
}

static bool has_sound_header(const uint8_t *record)
{
	size_t size = record_size(record);

	return record[0] == WEFT_TLS_DATA && size >= WEFT_TLS_OVERHEAD && size <= WEFT_TLS_RECORD_MAX;
}

static WEFT_COLD bool refuse_header(struct weft_tls *tls, const uint8_t *record)
{
	if (record[0] != WEFT_TLS_DATA)
		return weft_tls_refuse(tls, WEFT_TLS_UNEXPECTED_MESSAGE,
				       "it sent something other than an encrypted TLS record");
	if (record_size(record) < WEFT_TLS_OVERHEAD)
		return weft_tls_refuse(tls, WEFT_TLS_DECODE_ERROR,
				       "it sent a TLS record that is too short for its tag");
	return weft_tls_refuse(tls, WEFT_TLS_RECORD_OVERFLOW, "it sent a TLS record of more than 16 KiB");
}

/* Whether enough of the first record has come to open or refuse it. */
static bool has_record(const struct weft_tls_held *input)
{
	size_t length = weft_tls_held_bytes(input);

	if (length < WEFT_TLS_HEADER_SIZE)
		return false;
	return length >= record_size(input->block + input->begin) ||
	       !has_sound_header(input->block + input->begin);
}

static bool is_over(const struct weft_tls *tls)
{
	return tls->session->failure || tls->session->ended;
}

bool weft_tls_has_input(const struct weft_tls *tls)
{
	return weft_tls_held_bytes(&tls->data) || has_record(&tls->input) || is_over(tls);
}

static void hand_over(struct reading *reading)
{
	struct weft_tls_held *data = &reading->tls->data;
	uint32_t length = (uint32_t)WEFT_MIN(weft_tls_held_bytes(data), reading->to.left);
	struct weft_iov_cursor to = { reading->to.iov, reading->to.offset, length };

	for (struct iovec piece; weft_iov_next(&to, &piece); data->begin += (uint32_t)piece.iov_len) {
		memcpy(piece.iov_base, data->block + data->begin, piece.iov_len);
		explicit_bzero(data->block + data->begin, piece.iov_len);
	}
	reading->to = (struct weft_iov_cursor){ to.iov, to.offset, reading->to.left - length };
}

static void wipe_key(struct reading *reading)
{
	if (reading->cipher)
		reading->cipher->wipe_key(reading->cipher);
	reading->cipher = NULL;
}

static bool prepare(struct reading *reading)
{
	const struct weft_traffic_key *key = &reading->tls->session->in;

	if (reading->cipher)
		return true;
	reading->cipher = weft_tls_thread_cipher();
	return (reading->cipher &&
		reading->cipher->set_key(reading->cipher, key->key, weft_traffic_key_size(key)) &&
		weft_tls_held_reserve(&reading->tls->data)) ||
	       weft_tls_fail_for_memory(reading->tls);
}

static bool decrypt(struct reading *reading, const uint8_t *record, const struct weft_gcm_piece *pieces,
		    unsigned count)
{
	struct weft_gcm_message message = { .header = { record, WEFT_TLS_HEADER_SIZE },
					    .pieces = pieces,
					    .count = count };

	weft_traffic_key_nonce(&reading->tls->session->in, message.nonce);
	if (weft_likely(reading->cipher->open(reading->cipher, &message,
					      record + record_size(record) - WEFT_GCM_TAG_SIZE)))
		return true;
	for (unsigned i = 0; i < count; i++)
		explicit_bzero(pieces[i].to, pieces[i].length);
	return weft_tls_refuse(reading->tls, WEFT_TLS_BAD_RECORD_MAC,
			       "a TLS record from it was damaged or forged on its way");
}

/*
 * Bets that the record is data without padding, and decrypts it into the caller's vector. What does not fit
 * there goes to our own memory, as the type always does: nothing that steers us is read back from the
 * caller's. False if the stream has failed or the bet is lost.
 */
static bool open_into_place(struct reading *reading, const uint8_t *record)
{
	struct weft_tls *tls = reading->tls;
	const uint8_t *from = record + WEFT_TLS_HEADER_SIZE;
	size_t length = record_size(record) - WEFT_TLS_OVERHEAD, placed = 0;
	struct weft_iov_cursor to = { reading->to.iov, reading->to.offset,
				      WEFT_MIN(length, reading->to.left) };
	struct weft_gcm_piece pieces[PIECES_MAX];
	unsigned count = 0;

	for (struct iovec piece; count < PIECES_MAX - 1 && weft_iov_next(&to, &piece);
	     placed += piece.iov_len)
		pieces[count++] = (struct weft_gcm_piece){ piece.iov_base, from + placed, piece.iov_len };

	uint32_t rest = (uint32_t)(length - placed);

	pieces[count++] = (struct weft_gcm_piece){ tls->data.block, from + placed, rest + 1 };
	if (!decrypt(reading, record, pieces, count))
		return false;
	if (weft_unlikely(tls->data.block[rest] != WEFT_TLS_DATA || !weft_tls_admit_data(tls, length))) {
		explicit_bzero(tls->data.block, rest);
		return false;
	}
	tls->session->in.sequence++;
	reading->to = (struct weft_iov_cursor){ to.iov, to.offset, reading->to.left - placed };
	tls->data.begin = 0;
	tls->data.end = rest;
	return true;
}

static bool take_control(struct reading *reading, uint8_t type, size_t length)
{
	struct weft_tls *tls = reading->tls;

	if (!weft_tls_take_control(tls, type, tls->data.block, length))
		return false;
	if (tls->session->in.sequence) /* so the key is still the same */
		return true;
	wipe_key(reading);
	return ++reading->key_updates <= KEY_UPDATES_MAX ||
	       weft_tls_refuse(tls, WEFT_TLS_UNEXPECTED_MESSAGE, "it sent over 32 TLS KeyUpdates at once");
}

/* For any record at all. */
static bool open_aside(struct reading *reading, const uint8_t *record)
{
	struct weft_tls *tls = reading->tls;
	uint8_t *content = tls->data.block;
	size_t padded = record_size(record) - WEFT_TLS_OVERHEAD, length = padded;

	if (!decrypt(reading, record,
		     &(struct weft_gcm_piece){ content, record + WEFT_TLS_HEADER_SIZE, padded + 1 }, 1))
		return false;
	tls->session->in.sequence++;
	while (length && !content[length])
		length--;
	tls->peer_pads = length < padded;

	bool is_data = content[length] == WEFT_TLS_DATA;
	bool goes_on =
		is_data ? weft_tls_admit_data(tls, length) : take_control(reading, content[length], length);

	tls->data.begin = 0;
	tls->data.end = is_data && goes_on ? (uint32_t)length : 0;
	if (!tls->data.end)
		explicit_bzero(content, length);
	return goes_on;
}

static bool open_record(struct reading *reading, const uint8_t *record)
{
	struct weft_tls *tls = reading->tls;

	if (weft_unlikely(!has_sound_header(record)))
		return refuse_header(tls, record);
	if (!prepare(reading))
		return false;
	if (record_size(record) >= WEFT_TLS_OVERHEAD + DIRECT_MIN && !tls->peer_pads &&
	    open_into_place(reading, record))
		return true;
	return !tls->session->failure && open_aside(reading, record);
}

/* Says whether there is room for more. */
static bool open_records(struct reading *reading, struct weft_tls_held *input)
{
	while (reading->to.left && has_record(input)) {
		const uint8_t *record = input->block + input->begin;

		if (!open_record(reading, record))
			return false;
		input->begin += (uint32_t)record_size(record);
		hand_over(reading);
	}
	return reading->to.left;
}

static void keep_unopened(struct weft_tls *tls, const struct weft_tls_held *batch)
{
	uint32_t length = is_over(tls) ? 0 : weft_tls_held_bytes(batch);

	tls->input.begin = tls->input.end = 0;
	if (length && weft_tls_held_reserve(&tls->input)) {
		memcpy(tls->input.block, batch->block + batch->begin, length);
		tls->input.end = length;
	} else if (length) {
		weft_tls_fail_for_memory(tls);
	}
}

/* The unfinished record is copied to the front of the batch only once there is more of it. */
static void read_batch(struct reading *reading, struct weft_tls_held *batch)
{
	struct weft_tls *tls = reading->tls;
	uint32_t unfinished = weft_tls_held_bytes(&tls->input);
	size_t most = WEFT_MIN(reading->to.left + WEFT_TLS_RECORD_MAX, (size_t)WEFT_TLS_BATCH_MAX);
	ssize_t received = tls->plain->ops->receive(
		tls->plain, &(struct iovec){ batch->block + unfinished, most - unfinished }, 1);

	if (received > 0) {
		if (unfinished)
			memcpy(batch->block, tls->input.block + tls->input.begin, unfinished);
		batch->end = unfinished + (uint32_t)received;
		open_records(reading, batch);
		keep_unopened(tls, batch);
	} else if (received == 0) {
		tls->session->ended = true;
	} else if (received != -EAGAIN) {
		weft_tls_fail_below(tls, (int)received);
	}
}

ssize_t weft_tls_receive(struct weft_tls *tls, const struct iovec *iov, unsigned count)
{
	size_t room = weft_iov_length(iov, count);
	struct reading reading = { .tls = tls, .to = { iov, 0, room } };
	struct weft_tls_held batch = { .kind = WEFT_TLS_BATCH_BLOCK };

	hand_over(&reading);
	if (!is_over(tls) && open_records(&reading, &tls->input)) {
		if (weft_tls_held_reserve(&batch))
			read_batch(&reading, &batch);
		else
			weft_tls_fail_for_memory(tls);
	}
	wipe_key(&reading);
	weft_tls_held_release(&batch);
	if (!weft_tls_held_bytes(&tls->data))
		weft_tls_held_release(&tls->data);
	if (!weft_tls_held_bytes(&tls->input))
		weft_tls_held_release(&tls->input);
	if (reading.to.left < room)
		return (ssize_t)(room - reading.to.left);
	return tls->session->failure ?: tls->session->ended ? 0 : -EAGAIN;
}
