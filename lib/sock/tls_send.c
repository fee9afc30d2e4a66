/* Sealing records, a batch at a time, and sending them. */
#include <errno.h>

#include "sock/tls_stream.h"
#include "util/iov.h"

/*
 * RFC 8446, 5.5, would have a key changed after about 2^38 bytes. But Linux's NVMe host and target drop a
 * connection that brings a KeyUpdate, so a peer that has never sent one gets ours only where the chance of
 * telling the ciphertext from noise nears 2^-32.
 */
#define KEY_BYTES_ADVISED (UINT64_C(1) << 38)
#define KEY_BYTES_MAX (UINT64_C(1) << 52)

enum {
	/* Shorter pieces are quicker to copy together, as the cipher waits out each one's misses in the
	 * cache. */
	DIRECT_MIN = 8 << 10,
	PREFETCH_BYTES = 1024, /* of a piece; the CPU then follows by itself */
	PIECES_MAX = 2 * (WEFT_TLS_CONTENT_MAX / DIRECT_MIN) + 1,
};

static const uint8_t key_update[] = { WEFT_TLS_KEY_UPDATE, 0, 0, 1, 0 };

bool weft_tls_drain(struct weft_tls *tls)
{
	struct weft_tls_held *output = &tls->output;

	if (weft_tls_held_bytes(output)) {
		const struct iovec rest = { output->block + output->begin, weft_tls_held_bytes(output) };
		ssize_t sent = tls->plain->ops->send(tls->plain, &rest, 1);

		if (sent < 0)
			return weft_tls_fail_below(tls, (int)sent);
		output->begin += (uint32_t)sent;
	}
	if (weft_tls_held_bytes(output))
		return false;
	weft_tls_held_release(output);
	return true;
}

/* Short pieces are copied to their place, and neighbours are encrypted there as one. Returns the new count.
 */
static unsigned add_piece(struct weft_gcm_piece *pieces, unsigned count, struct weft_gcm_piece piece)
{
	if (piece.length < DIRECT_MIN) {
		piece.from = memcpy(piece.to, piece.from, piece.length);
		if (count && pieces[count - 1].from == pieces[count - 1].to) {
			pieces[count - 1].length += piece.length;
			return count;
		}
	}
	pieces[count] = piece;
	return count + 1;
}

/* So that the next record's short pieces are on their way from memory while this one is encrypted. */
static void prefetch_record(struct weft_iov_cursor from)
{
	from.left = WEFT_MIN(from.left, (size_t)WEFT_TLS_CONTENT_MAX);
	for (struct iovec piece; weft_iov_next(&from, &piece);) {
		size_t length =
			piece.iov_len < DIRECT_MIN ? WEFT_MIN(piece.iov_len, (size_t)PREFETCH_BYTES) : 0;

		for (size_t at = 0; at < length; at += WEFT_CACHE_LINE)
			__builtin_prefetch((char *)piece.iov_base + at, 0, 2);
	}
}

/* Adds one record to the output, with as much of `from` as it may hold. */
static bool seal_record(struct weft_tls *tls, struct weft_gcm *cipher, uint8_t type,
			struct weft_iov_cursor *from)
{
	struct weft_tls_session *session = tls->session;
	size_t length = WEFT_MIN(from->left, session->content_max), later = from->left - length;
	size_t size = length + WEFT_TLS_OVERHEAD, body = size - WEFT_TLS_HEADER_SIZE;
	const uint8_t header[] = { WEFT_TLS_DATA, 3, 3, (uint8_t)(body >> 8), (uint8_t)body };
	uint8_t *to = mempcpy(tls->output.block + tls->output.end, header, sizeof(header));
	struct weft_gcm_piece pieces[PIECES_MAX];
	struct weft_gcm_message message = { .header = { header, sizeof(header) }, .pieces = pieces };

	from->left = length;
	for (struct iovec piece; weft_iov_next(from, &piece); to += piece.iov_len)
		message.count = add_piece(pieces, message.count,
					  (struct weft_gcm_piece){ to, piece.iov_base, piece.iov_len });
	from->left = later;
	prefetch_record(*from);
	message.count = add_piece(pieces, message.count, (struct weft_gcm_piece){ to, &type, 1 });
	weft_traffic_key_nonce(&session->out, message.nonce);
	session->out.sequence++;
	session->sealed_bytes += size;
	if (!cipher->seal(cipher, &message, to + 1))
		return false;
	tls->output.end += (uint32_t)size;
	return true;
}

static bool has_room_for(const struct weft_tls *tls, size_t length)
{
	return tls->output.end + WEFT_MIN(length, tls->session->content_max) + WEFT_TLS_OVERHEAD <=
	       WEFT_TLS_BATCH_MAX;
}

/* A gap in the records could not be mended, so no alert follows one. */
static WEFT_COLD bool fail_to_seal(struct weft_tls *tls)
{
	return weft_tls_fail(tls, -ENOMEM, WEFT_TLS_CLOSE_NOTIFY,
			     "there is no memory to encrypt its TLS records");
}

/* The thread's cipher with our key, once there is a block for the output. Otherwise NULL. */
static struct weft_gcm *begin_sealing(struct weft_tls *tls)
{
	const struct weft_traffic_key *key = &tls->session->out;
	struct weft_gcm *cipher = weft_tls_thread_cipher();

	if (cipher && weft_tls_held_reserve(&tls->output) &&
	    cipher->set_key(cipher, key->key, weft_traffic_key_size(key)))
		return cipher;
	return NULL;
}

static bool end_sealing(struct weft_tls *tls, struct weft_gcm *cipher, bool done)
{
	if (cipher)
		cipher->wipe_key(cipher);
	return done || fail_to_seal(tls);
}

static bool seal_batch(struct weft_tls *tls, struct weft_iov_cursor *from)
{
	struct weft_gcm *cipher = begin_sealing(tls);
	bool done = cipher;

	while (done && from->left && has_room_for(tls, from->left))
		done = seal_record(tls, cipher, WEFT_TLS_DATA, from);
	return end_sealing(tls, cipher, done);
}

/* Into an empty output. False if the stream has failed, or if the kernel seals and has no room yet. */
static bool seal_control(struct weft_tls *tls, enum weft_tls_content type, const uint8_t *content,
			 size_t length)
{
	const struct iovec iov = { (void *)content, length };

	if (tls->session->in_kernel)
		return weft_tls_kernel_send_control(tls, type, &iov);

	struct weft_gcm *cipher = begin_sealing(tls);

	return end_sealing(
		tls, cipher,
		cipher && seal_record(tls, cipher, type, &(struct weft_iov_cursor){ &iov, 0, length }));
}

static bool is_update_due(const struct weft_tls_session *session)
{
	return session->update_asked ||
	       session->sealed_bytes >= (session->peer_updates ? KEY_BYTES_ADVISED : KEY_BYTES_MAX);
}

static WEFT_COLD bool update_key(struct weft_tls *tls)
{
	if (!seal_control(tls, WEFT_TLS_HANDSHAKE, key_update, sizeof(key_update)))
		return false;
	tls->session->update_asked = false;
	tls->session->sealed_bytes = 0;
	if (!weft_traffic_key_update(&tls->session->out))
		return fail_to_seal(tls);
	if (tls->session->in_kernel && weft_tls_kernel_set_key(tls))
		return weft_tls_fail(
			tls, -EKEYEXPIRED, WEFT_TLS_CLOSE_NOTIFY,
			"its TLS key is due to change, which this kernel or network adapter cannot do");
	return true;
}

static ssize_t send_through_kernel(struct weft_tls *tls, const struct iovec *iov, unsigned count)
{
	if (is_update_due(tls->session) && !update_key(tls))
		return tls->session->failure;

	ssize_t sent = tls->plain->ops->send(tls->plain, iov, count);

	if (sent > 0)
		tls->session->sealed_bytes += (size_t)sent + WEFT_TLS_OVERHEAD;
	else if (sent < 0)
		weft_tls_fail_below(tls, (int)sent);
	return sent;
}

/* While records wait for room, the last byte counts as unsent: so the owner calls again, and sees a stall. */
ssize_t weft_tls_send(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	struct weft_tls *tls = weft_tls_of(sock);
	struct weft_tls_session *session = tls->session;
	size_t total = weft_iov_length(iov, count);

	if (weft_unlikely(session->failure || !total))
		return session->failure;
	if (session->in_kernel)
		return send_through_kernel(tls, iov, count);

	struct weft_iov_cursor from = { iov, session->withheld, total - session->withheld };
	bool drained;

	while ((drained = weft_tls_drain(tls)) && from.left) {
		if ((is_update_due(session) && !update_key(tls)) || !seal_batch(tls, &from))
			break;
	}
	if (session->failure)
		return session->failure;
	session->withheld = !drained && !from.left;
	return (ssize_t)(total - from.left - session->withheld);
}

void weft_tls_send_alert(struct weft_tls *tls)
{
	uint8_t alert = tls->session->alert;
	const uint8_t content[] = { alert == WEFT_TLS_CLOSE_NOTIFY ? WEFT_TLS_WARNING : WEFT_TLS_FATAL,
				    alert };

	if (seal_control(tls, WEFT_TLS_ALERT, content, sizeof(content)))
		weft_tls_drain(tls);
}
