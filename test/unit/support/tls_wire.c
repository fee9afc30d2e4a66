#include "tls_wire.h"

#include <errno.h>
#include <stdio.h>

#include "crypto/vault.h"
#include "util/common.h"
#include "util/iov.h"

#define MUST(condition) ((condition) ? (void)0 : (fprintf(stderr, "tls_wire: not %s\n", #condition), abort()))

static struct tls_wire *wire_of(struct weft_sock *sock)
{
	return (struct tls_wire *)sock;
}

static ssize_t receive(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	struct tls_wire *wire = wire_of(sock);
	size_t room = weft_iov_length(iov, count),
	       length = WEFT_MIN(WEFT_MIN(room, wire->may_arrive), wire->to_weft.size);

	MUST(room);
	if (!length)
		return wire->ended && !wire->to_weft.size ? 0 : -EAGAIN;
	weft_iov_write(iov, 0, wire->to_weft.data, length);
	weft_buffer_drop_front(&wire->to_weft, length);
	wire->may_arrive -= length;
	return (ssize_t)length;
}

static ssize_t send_some(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	struct tls_wire *wire = wire_of(sock);
	size_t offered = weft_iov_length(iov, count), length = WEFT_MIN(offered, wire->may_leave);

	if (length)
		weft_iov_read(iov, 0, weft_buffer_reserve(&wire->from_weft, length), length);
	wire->from_weft.size += length;
	wire->may_leave -= length;
	return (ssize_t)length;
}

static int start(struct weft_sock *sock, struct weft_waitset *waitset)
{
	wire_of(sock)->wanted = WEFT_WATCH_READ;
	return 0;
}

static void want(struct weft_sock *sock, unsigned events)
{
	wire_of(sock)->wanted = events;
}

static void close_wire(struct weft_sock *sock)
{
	wire_of(sock)->closed = true;
}

void tls_wire_init(struct tls_wire *wire)
{
	static const struct weft_sock_ops ops = {
		.start = start, .want = want, .receive = receive, .send = send_some, .close = close_wire
	};

	*wire = (struct tls_wire){ .plain.ops = &ops, .may_arrive = SIZE_MAX, .may_leave = SIZE_MAX };
}

static void import(struct tls_wire *wire, const struct weft_tls_state *state)
{
	struct weft_error error;

	wire->tls = weft_tls_import(&wire->plain, state, weft_tls_state_size(state), &error);
	MUST(wire->tls && wire->tls->ops->start(wire->tls, NULL) == 0);
}

void tls_wire_open(struct tls_wire *wire, enum weft_hash hash, bool weft_is_client)
{
	tls_wire_init(wire);
	wire->peer_out = (struct weft_traffic_key){ .hash = hash, .secret = { 1 } };
	wire->peer_in = (struct weft_traffic_key){ .hash = hash, .secret = { 2 } };
	MUST(weft_traffic_key_derive(&wire->peer_out) && weft_traffic_key_derive(&wire->peer_in));
	import(wire, &(struct weft_tls_state){ .session = {
		       .in = wire->peer_out,
		       .out = wire->peer_in,
		       .content_max = WEFT_TLS_CONTENT_MAX,
		       .is_client = weft_is_client
	       } });
}

void tls_wire_free(struct tls_wire *wire)
{
	if (wire->tls)
		wire->tls->ops->close(wire->tls);
	wire->tls = NULL;
	weft_buffer_clear(&wire->to_weft);
	weft_buffer_clear(&wire->from_weft);
}

void tls_wire_move(struct tls_wire *wire, void (*edit)(struct weft_tls_state *state))
{
	struct weft_tls_state *state = weft_tls_export(wire->tls);

	MUST(state && weft_tls_unwrap(wire->tls) == &wire->plain);
	if (edit)
		edit(state);
	import(wire, state);
	weft_vault_free(state);
}

/* In place, and always with OpenSSL's cipher. */
static bool run_cipher(struct weft_traffic_key *key, uint8_t *record, size_t length, bool seals)
{
	static struct weft_gcm *cipher;
	uint8_t *body = record + WEFT_TLS_HEADER_SIZE;
	const struct weft_gcm_piece piece = { body, body, length };
	struct weft_gcm_message message = { .header = { record, WEFT_TLS_HEADER_SIZE },
					    .pieces = &piece,
					    .count = 1 };

	cipher = cipher ?: weft_gcm_create_openssl();
	MUST(cipher && cipher->set_key(cipher, key->key, weft_traffic_key_size(key)));
	weft_traffic_key_nonce(key, message.nonce);
	key->sequence++;
	return seals ? cipher->seal(cipher, &message, body + length)
		     : cipher->open(cipher, &message, body + length);
}

void tls_wire_seal(struct tls_wire *wire, uint8_t type, const void *content, size_t length, size_t padding)
{
	size_t size = length + padding + WEFT_TLS_OVERHEAD, body = size - WEFT_TLS_HEADER_SIZE;
	const uint8_t header[] = { WEFT_TLS_DATA, 3, 3, (uint8_t)(body >> 8), (uint8_t)body };
	uint8_t *record = memset(weft_buffer_reserve(&wire->to_weft, size), 0, size);

	*(uint8_t *)mempcpy(mempcpy(record, header, sizeof(header)), content, length) = type;
	MUST(run_cipher(&wire->peer_out, record, length + 1 + padding, true));
	wire->to_weft.size += size;
}

int tls_wire_unseal(struct tls_wire *wire, struct weft_buffer *content)
{
	uint8_t *record = (uint8_t *)wire->from_weft.data;

	if (wire->from_weft.size < WEFT_TLS_HEADER_SIZE)
		return 0;

	size_t size = WEFT_TLS_HEADER_SIZE + ((size_t)record[3] << 8 | record[4]),
	       length = size - WEFT_TLS_OVERHEAD;

	if (size <= WEFT_TLS_OVERHEAD || size > WEFT_TLS_RECORD_MAX || memcmp(record, "\27\3\3", 3) != 0)
		return -1;
	if (wire->from_weft.size < size)
		return 0;
	if (!run_cipher(&wire->peer_in, record, length + 1, false))
		return -1;

	int type = record[WEFT_TLS_HEADER_SIZE + length];

	weft_buffer_append(content, record + WEFT_TLS_HEADER_SIZE, length);
	weft_buffer_drop_front(&wire->from_weft, size);
	return type;
}

/* Into memory of just that size, so that a sanitizer sees any byte beyond it. */
ssize_t tls_wire_receive_all(struct tls_wire *wire, size_t room, struct weft_buffer *data)
{
	const struct iovec iov = { malloc(room), room };
	ssize_t received;
	size_t before;

	do {
		before = wire->to_weft.size;
		received = wire->tls->ops->receive(wire->tls, &iov, 1);
		if (received > 0)
			weft_buffer_append(data, iov.iov_base, (size_t)received);
	} while (received > 0 || (received == -EAGAIN && wire->to_weft.size < before));
	free(iov.iov_base);
	return received;
}

const uint8_t *tls_pattern(void)
{
	static uint8_t pattern[1 << 20];

	if (!pattern[1]) {
		for (uint32_t i = 0; i < sizeof(pattern); i++)
			pattern[i] = (uint8_t)(i * 2654435761U >> 24);
	}
	return pattern;
}

bool tls_is_pattern(const struct weft_buffer *data, size_t length)
{
	return data->size == length && (!length || memcmp(data->data, tls_pattern(), length) == 0);
}
