/* Both ends of a TLS stream, whose bytes are spoiled and cut anywhere on their way. */
#include <errno.h>

#include "sock/tls.h"
#include "support/fuzz.h"
#include "util/iov.h"

#define HOST "nqn.2026-01.example:host"
#define SUBSYSTEM "nqn.2026-01.example:subsystem"

enum {
	STEPS_MAX = 64,
	DATA_MAX = 40000,
};

static struct end {
	struct weft_sock sock;
	struct end *peer;
	size_t read, written;
	uint8_t arrived[64 << 10];
} ends[2];

static struct input *choices;
static struct weft_secret servers_secret;

static ssize_t receive(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	struct end *end = (struct end *)sock;
	size_t most = take_rarely(choices) ? take_u8(choices) + 1U : iov->iov_len;
	size_t length = WEFT_MIN(WEFT_MIN(most, iov->iov_len), end->written - end->read);

	memcpy(iov->iov_base, end->arrived + end->read, length);
	end->read += length;
	return length ? (ssize_t)length : -EAGAIN;
}

static ssize_t send_some(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	struct end *peer = ((struct end *)sock)->peer;
	size_t most = take_rarely(choices) ? take_u8(choices) + 1U : iov->iov_len;
	size_t length = WEFT_MIN(WEFT_MIN(most, iov->iov_len), sizeof(peer->arrived) - peer->written);

	memcpy(peer->arrived + peer->written, iov->iov_base, length);
	if (length)
		spoil(choices, peer->arrived + peer->written, length);
	peer->written += length;
	return (ssize_t)length;
}

static void want(struct weft_sock *sock, unsigned events)
{
}

static void close_end(struct weft_sock *sock)
{
}

/* As in a rotation, it has another key too. */
static int find_keys(const struct weft_psk_parties *parties, struct weft_tls_choices *found,
		     struct weft_error *error)
{
	*found = (struct weft_tls_choices){ 2, { servers_secret, servers_secret } };
	found->secrets[0].bytes[1] = 1;
	return 0;
}

static struct weft_sock *open_end(unsigned index)
{
	static const struct weft_sock_ops ops = {
		.want = want, .receive = receive, .send = send_some, .close = close_end
	};

	ends[index].sock = (struct weft_sock){ .ops = &ops };
	ends[index].peer = &ends[!index];
	ends[index].read = ends[index].written = 0;
	return &ends[index].sock;
}

/* Says whether both have finished. */
static bool shake_hands(struct weft_sock *socks[2])
{
	int outcomes[2] = { 1, 1 };
	struct weft_error error;

	for (unsigned step = 0; step < STEPS_MAX && outcomes[0] >= 0 && outcomes[1] >= 0; step++) {
		if (outcomes[step % 2] &&
		    (outcomes[step % 2] = weft_tls_handshake(socks[step % 2], &error)) < 0)
			require_cause(&error);
	}
	return !outcomes[0] && !outcomes[1];
}

static void carry_data(struct weft_sock *from, struct weft_sock *to)
{
	static uint8_t data[DATA_MAX], copy[DATA_MAX];
	size_t length = take_u16(choices) % DATA_MAX + 1, sent = 0, received = 0;

	for (size_t i = 0; i < length; i++)
		data[i] = (uint8_t)(i % 251);
	for (unsigned step = 0; step < STEPS_MAX && received < length; step++) {
		ssize_t out =
			sent < length
				? from->ops->send(from, &(struct iovec){ data + sent, length - sent }, 1)
				: 0;
		ssize_t in = to->ops->receive(to, &(struct iovec){ copy + received, length - received }, 1);

		sent += (size_t)WEFT_MAX(out, 0);
		received += (size_t)WEFT_MAX(in, 0);
	}
	REQUIRE(memcmp(data, copy, received) == 0, "data was changed on its way");
}

void fuzz_one(struct input *input)
{
	uint8_t hash = take_u8(input) & 1 ? WEFT_SHA384 : WEFT_SHA256;
	struct weft_secret secret = { WEFT_SECRET_TLS, hash, (uint8_t)weft_hash_size(hash) };
	bool has_key = !take_rarely(input);
	struct weft_psk psk;
	struct weft_psk_proof proof;

	choices = input;
	servers_secret = secret;
	secret.bytes[0] = !has_key;
	REQUIRE(weft_psk_derive(&psk, &secret, HOST, SUBSYSTEM, take_u8(input) % WEFT_PSK_FORMS), "no key");

	struct weft_sock *socks[] = { weft_tls_client(open_end(0), &psk),
				      weft_tls_server(open_end(1), find_keys, &proof) };

	if (shake_hands(socks)) {
		REQUIRE(has_key, "a client without the key was accepted");
		carry_data(socks[0], socks[1]);
	}
	socks[0]->ops->close(socks[0]);
	socks[1]->ops->close(socks[1]);
}
