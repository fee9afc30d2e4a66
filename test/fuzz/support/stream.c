#include "stream.h"

#include <errno.h>

#include "util/crc32c.h"
#include "weft/list.h"

uint64_t stream_moves;

static struct stream *stream_of(struct weft_sock *sock)
{
	struct stream *stream = weft_container_of(sock, struct stream, sock);

	REQUIRE(!stream->closed, "a closed socket was used");
	return stream;
}

static bool is_handshake(uint8_t type)
{
	return type == WEFT_TCP_IC_REQ || type == WEFT_TCP_IC_RESP;
}

static bool is_termination(uint8_t type)
{
	return type == WEFT_TCP_H2C_TERM || type == WEFT_TCP_C2H_TERM;
}

static uint8_t header_length(uint8_t type)
{
	if (is_handshake(type))
		return sizeof(struct weft_tcp_handshake);
	return type == WEFT_TCP_COMMAND ? sizeof(struct weft_tcp_command) : sizeof(struct weft_tcp_transfer);
}

static uint8_t digests_of(const struct stream *stream, uint8_t type, bool has_data)
{
	if (is_handshake(type) || is_termination(type))
		return 0;
	return stream->digests & (WEFT_TCP_HEADER_DIGEST | (has_data ? WEFT_TCP_DATA_DIGEST : 0));
}

static uint32_t digest_size(uint8_t digests, uint8_t which)
{
	return digests & which ? WEFT_TCP_DIGEST_SIZE : 0;
}

static void require_digest(const uint8_t *bytes, uint32_t length)
{
	uint32_t digest = weft_crc32c(bytes, length);

	REQUIRE(memcmp(bytes + length, &digest, sizeof(digest)) == 0, "a digest is wrong");
}

static void check_termination(struct stream *stream, const struct weft_tcp_term *term)
{
	REQUIRE(term->status >= WEFT_TCP_INVALID_FIELD && term->status <= WEFT_TCP_UNSUPPORTED_PARAMETER,
		"a termination request has status %#x", term->status);
	REQUIRE(term->header.plen <= sizeof(*term) + WEFT_TCP_TERM_DATA_MAX,
		"a termination request has %u bytes", term->header.plen);
	stream->terminated = true;
}

static void check_pdu(struct stream *stream, const uint8_t *bytes)
{
	const struct weft_tcp_header *header = (const void *)bytes;
	uint8_t digests = digests_of(stream, header->type, header->pdo);
	uint32_t header_end = header->hlen + digest_size(digests, WEFT_TCP_HEADER_DIGEST);
	uint32_t trailer = digest_size(digests, WEFT_TCP_DATA_DIGEST);
	union pdu pdu;

	REQUIRE(!stream->terminated, "a PDU follows a termination request");
	REQUIRE(header->hlen == header_length(header->type) && header->plen >= header_end,
		"a PDU of type %u has the lengths %u and %u", header->type, header->hlen, header->plen);
	REQUIRE((header->flags & (WEFT_TCP_HEADER_DIGEST | WEFT_TCP_DATA_DIGEST)) == digests,
		"a PDU's digest flags are not as agreed");
	memcpy(&pdu, bytes, header->hlen);
	if (is_termination(header->type)) {
		check_termination(stream, &pdu.term);
		return;
	}
	REQUIRE(is_handshake(header->type) != stream->greeted, "the handshake is not first, or not alone");
	REQUIRE(header->pdo ? header->pdo >= header_end && header->plen > header->pdo + trailer
			    : header->plen == header_end,
		"a PDU's data offset does not fit its length");

	uint32_t length = header->pdo ? header->plen - header->pdo - trailer : 0;

	if (digests & WEFT_TCP_HEADER_DIGEST)
		require_digest(bytes, header->hlen);
	if (digests & WEFT_TCP_DATA_DIGEST)
		require_digest(bytes + header->pdo, length);
	if (!stream->greeted)
		stream->digests = pdu.handshake.digests;
	stream->greeted = true;
	stream->on_pdu(stream, &pdu, bytes + header->pdo, length);
}

static void check_whole_pdus(struct stream *stream)
{
	struct weft_buffer *sent = &stream->from_weft;
	size_t at = 0;

	while (sent->size - at >= sizeof(struct weft_tcp_header)) {
		const struct weft_tcp_header *header = (const void *)(sent->data + at);

		if (sent->size - at < header->plen)
			break;
		check_pdu(stream, (const uint8_t *)header);
		at += header->plen;
	}
	weft_buffer_drop_front(sent, at);
}

static ssize_t send_bytes(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	struct stream *stream = stream_of(sock);
	size_t total = 0;

	if (stream->ended)
		return -EPIPE;
	for (unsigned i = 0; i < count; i++) {
		size_t length = WEFT_MIN(iov[i].iov_len, stream->room - total);

		weft_buffer_append(&stream->from_weft, iov[i].iov_base, length);
		total += length;
	}
	stream->room -= total;
	stream_moves += total > 0;
	check_whole_pdus(stream);
	return (ssize_t)total;
}

static size_t count_arrived(struct weft_sock *sock)
{
	const struct stream *stream = stream_of(sock);
	size_t waiting = stream->to_weft.size - stream->received;

	return stream->cuts ? WEFT_MIN(waiting, stream->cut_size) : waiting;
}

static ssize_t receive_bytes(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	struct stream *stream = stream_of(sock);
	size_t limit = count_arrived(sock), total = 0;

	if (!limit)
		return stream->ended ? 0 : -EAGAIN;
	stream->cuts -= stream->cuts > 0;
	for (unsigned i = 0; i < count; i++) {
		size_t length = WEFT_MIN(iov[i].iov_len, limit - total);

		memcpy(iov[i].iov_base, stream->to_weft.data + stream->received + total, length);
		total += length;
	}
	REQUIRE(total, "a receive has no room, which would look like the end of the stream");
	stream->received += total;
	if (stream->received == stream->to_weft.size)
		stream->received = stream->to_weft.size = 0;
	stream_moves++;
	return (ssize_t)total;
}

static int start(struct weft_sock *sock, struct weft_waitset *waitset)
{
	stream_of(sock)->started = true;
	stream_of(sock)->events = WEFT_WATCH_READ;
	return 0;
}

static void stop(struct weft_sock *sock)
{
	stream_of(sock)->started = false;
}

static void want(struct weft_sock *sock, unsigned events)
{
	stream_of(sock)->events = events;
}

static void close_stream(struct weft_sock *sock)
{
	stop(sock);
	stream_of(sock)->closed = true;
}

void stream_open(struct stream *stream, __typeof__(stream->on_pdu) on_pdu)
{
	static const struct weft_sock_ops ops = { .start = start,
						  .stop = stop,
						  .want = want,
						  .receive = receive_bytes,
						  .send = send_bytes,
						  .count_arrived = count_arrived,
						  .close = close_stream };

	*stream = (struct stream){ .sock.ops = &ops, .on_pdu = on_pdu, .room = SIZE_MAX };
}

void stream_free(struct stream *stream)
{
	REQUIRE(stream->closed, "a socket was never closed");
	weft_buffer_clear(&stream->to_weft);
	weft_buffer_clear(&stream->from_weft);
}

/* Returns where they lie. */
static char *put(struct stream *stream, const void *bytes, size_t size)
{
	char *room = weft_buffer_reserve(&stream->to_weft, size + 1);

	REQUIRE(room, "out of memory");
	stream->to_weft.size += size;
	return bytes ? memcpy(room, bytes, size) : memset(room, STREAM_FILLER, size);
}

static void put_digest(struct stream *stream, const void *bytes, size_t size, bool wrong)
{
	put(stream, &(uint32_t){ weft_crc32c(bytes, size) + wrong }, WEFT_TCP_DIGEST_SIZE);
}

void stream_put_pdu(struct stream *stream, union pdu pdu, const void *data, uint32_t length,
		    struct input *input)
{
	enum {
		BAD_HEADER_DIGEST = 1,
		BAD_DATA_DIGEST = 2,
		PADDED = 4,
		PADDING = 32
	};
	struct weft_tcp_header *header = &pdu.header;
	bool odd = take_rarely(input);
	uint8_t oddities = odd ? take_u8(input) : 0;
	uint8_t hlen = header_length(header->type), digests = digests_of(stream, header->type, length);
	uint32_t padding = length && oddities & PADDED ? PADDING : 0;
	uint32_t data_offset = hlen + digest_size(digests, WEFT_TCP_HEADER_DIGEST) + padding;

	header->flags |= digests;
	header->hlen = hlen;
	header->pdo = length ? data_offset : 0;
	header->plen = data_offset + length + digest_size(digests, WEFT_TCP_DATA_DIGEST);
	stream->garbled |= odd && spoil(input, header, sizeof(*header));
	put(stream, &pdu, hlen);
	if (digests & WEFT_TCP_HEADER_DIGEST)
		put_digest(stream, &pdu, hlen, oddities & BAD_HEADER_DIGEST);
	put(stream, NULL, padding);
	data = put(stream, data, length);
	if (digests & WEFT_TCP_DATA_DIGEST)
		put_digest(stream, data, length, oddities & BAD_DATA_DIGEST);
}

void stream_meddle(struct stream *stream, struct input *input)
{
	enum {
		CUT,
		LIMIT,
		RELENT,
		SEND_ANYTHING,
		CHOICES,
		CUTS_MAX = 32
	};
	uint8_t bytes[UINT8_MAX], size;

	switch (take_u8(input) % CHOICES) {
	case CUT:
		stream->cut_size = take_u8(input) + 1U;
		stream->cuts = take_u8(input) % CUTS_MAX + 1U;
		break;
	case LIMIT:
		stream->room = take_u8(input);
		break;
	case RELENT:
		stream_relent(stream);
		break;
	default:
		size = take_u8(input);
		take_bytes(input, bytes, size);
		put(stream, bytes, size);
		stream->garbled = true;
	}
}

void stream_relent(struct stream *stream)
{
	stream->room = SIZE_MAX;
}

bool stream_poll(struct stream *stream)
{
	bool readable = stream->to_weft.size || stream->ended;
	unsigned events = (readable ? WEFT_WATCH_READ : 0) | (stream->room ? WEFT_WATCH_WRITE : 0);

	events = (events & stream->events) | (stream->ended ? WEFT_WATCH_HANGUP : 0);
	if (!stream->started || !events)
		return false;
	stream->sock.ready(stream->sock.owner, events);
	return true;
}
