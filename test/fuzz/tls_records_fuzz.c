/* A peer that has the key and seals whatever it likes, and an owner that reads, writes and moves the stream.
 */
#include <errno.h>

#include "../unit/support/tls_wire.h"
#include "support/fuzz.h"
#include "util/iov.h"

enum {
	STEPS_MAX = 48,
	PATTERN_BYTES = 1 << 20,
	PIECES_MAX = 24,
	KEY_UPDATES_AT_ONCE = 32,
};

static struct tls_wire wire;
static struct weft_buffer content;
static struct story {
	size_t sealed, received; /* of the pattern, towards weft */
	size_t trusted;          /* what weft may deliver: the data before the first damaged record */
	size_t sent, unsealed;   /* of the pattern, from weft */
	size_t offered;          /* and not yet taken, so it must be offered again */
	unsigned key_updates;
	bool is_odd; /* the peer has done something that may end the stream */
} story;

static size_t take_size(struct input *input)
{
	static const size_t sizes[] = { 100, 1, 511, 512, 4096, 8192, 16383, 16384 };

	return take_u8(input) & 1 ? take_u16(input) % WEFT_TLS_CONTENT_MAX + 1U : TAKE_ONE_OF(input, sizes);
}

static void seal(struct input *input, uint8_t type, const void *bytes, size_t length)
{
	size_t start = wire.to_weft.size;

	tls_wire_seal(&wire, type, bytes, length,
		      take_rarely(input) ? take_size(input) % (WEFT_TLS_CONTENT_MAX - length + 1) : 0);
	if (take_rarely(input)) {
		wire.to_weft.data[start + take_u16(input) % (wire.to_weft.size - start)] ^=
			(char)(take_u8(input) | 1);
		story.trusted = WEFT_MIN(story.trusted, story.sealed);
		story.is_odd = true;
	}
}

static void peer_sends_data(struct input *input)
{
	size_t length = take_size(input);

	seal(input, WEFT_TLS_DATA, tls_pattern() + story.sealed, length);
	story.sealed += length;
}

static void peer_updates_key(struct input *input)
{
	const uint8_t message[] = { WEFT_TLS_KEY_UPDATE, 0, 0, 1, take_u8(input) & 1 };
	size_t cut = take_u8(input) % sizeof(message);

	if (cut)
		seal(input, WEFT_TLS_HANDSHAKE, message, cut);
	seal(input, WEFT_TLS_HANDSHAKE, message + cut, sizeof(message) - cut);
	weft_traffic_key_update(&wire.peer_out);
	story.is_odd |= ++story.key_updates > KEY_UPDATES_AT_ONCE;
}

static void peer_sends_anything(struct input *input)
{
	static const uint8_t types[] = { WEFT_TLS_HANDSHAKE, WEFT_TLS_ALERT, WEFT_TLS_DATA, 20, 255 };
	uint8_t type = TAKE_ONE_OF(input, types), bytes[16];
	size_t length = type == WEFT_TLS_DATA ? 0 : take_u8(input) % sizeof(bytes);

	take_bytes(input, bytes, length);
	seal(input, type, bytes, length);
	story.is_odd = true;
}

static void check_end(ssize_t status)
{
	REQUIRE(story.is_odd, "a sound stream ended with %zd", status);
	REQUIRE(status == 0 || wire.tls->fault, "a failure has no cause");
}

static void owner_receives(struct input *input)
{
	struct iovec iov[PIECES_MAX];
	unsigned count = 1 + take_u8(input) % PIECES_MAX;

	for (unsigned i = 0; i < count; i++) {
		iov[i].iov_len = take_size(input);
		iov[i].iov_base = malloc(iov[i].iov_len);
	}

	ssize_t received = wire.tls->ops->receive(wire.tls, iov, count);
	struct weft_iov_cursor cursor = { iov, 0, (size_t)WEFT_MAX(received, 0) };

	for (struct iovec piece; weft_iov_next(&cursor, &piece); story.received += piece.iov_len)
		REQUIRE(memcmp(piece.iov_base, tls_pattern() + story.received, piece.iov_len) == 0,
			"data was changed");
	while (count)
		free(iov[--count].iov_base);
	if (received <= 0 && received != -EAGAIN)
		check_end(received);
}

static void peer_reads(void)
{
	for (int type; content.size = 0, (type = tls_wire_unseal(&wire, &content));) {
		if (type == WEFT_TLS_HANDSHAKE) {
			REQUIRE(content.size == 5 && memcmp(content.data, "\30\0\0\1\0", 5) == 0,
				"no KeyUpdate");
			weft_traffic_key_update(&wire.peer_in);
			continue;
		}
		REQUIRE(type == WEFT_TLS_DATA &&
				memcmp(content.data, tls_pattern() + story.unsealed, content.size) == 0,
			"weft sent a bad record");
		story.unsealed += content.size;
	}
}

static void offer(void)
{
	const struct iovec iov = { (void *)(tls_pattern() + story.sent), story.offered };
	ssize_t sent = wire.tls->ops->send(wire.tls, &iov, 1);

	if (sent < 0) {
		check_end(sent);
		return;
	}
	story.sent += (size_t)sent;
	story.offered -= (size_t)sent;
	peer_reads();
	REQUIRE(story.offered || story.unsealed == story.sent, "all was taken, but some has not left");
}

static void owner_sends(struct input *input)
{
	size_t more = take_size(input) * (take_rarely(input) ? 20 : 1);

	story.offered += WEFT_MIN(more, PATTERN_BYTES - story.sent - story.offered);
	offer();
}

static void limit_the_wire(struct input *input)
{
	*(take_u8(input) & 1 ? &wire.may_arrive : &wire.may_leave) = take_u16(input);
}

/* The text of a failure stays behind. */
static void move_the_stream(struct input *input)
{
	if (!wire.tls->fault)
		tls_wire_move(&wire, NULL);
}

static void finish(void)
{
	wire.may_arrive = wire.may_leave = SIZE_MAX;
	offer();
	content.size = 0;

	ssize_t status = tls_wire_receive_all(&wire, 30000, &content);

	REQUIRE(!content.size || memcmp(content.data, tls_pattern() + story.received, content.size) == 0,
		"data was changed");
	story.received += content.size;
	if (status != -EAGAIN)
		check_end(status);
	REQUIRE(story.received <= story.trusted, "data came from a damaged record, or from behind one");
	REQUIRE(story.is_odd || (story.received == story.sealed && !story.offered), "data was lost");
}

void fuzz_one(struct input *input)
{
	static void (*const steps[])(
		struct input *) = { peer_sends_data,     owner_receives, owner_sends,    peer_updates_key,
				    peer_sends_anything, limit_the_wire, move_the_stream };
	uint8_t setting = take_u8(input);

	story = (struct story){ .trusted = SIZE_MAX };
	tls_wire_open(&wire, setting & 1 ? WEFT_SHA384 : WEFT_SHA256, setting & 2);
	for (int step = 0; step < STEPS_MAX && input->left; step++)
		TAKE_ONE_OF(input, steps)(input);
	finish();
	tls_wire_free(&wire);
	weft_buffer_clear(&content);
}
