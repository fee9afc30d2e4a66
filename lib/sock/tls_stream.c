/* Records in and out. */
#include "sock/tls_stream.h"

#include <errno.h>
#include <openssl/err.h>
#include <pthread.h>

#include "crypto/vault.h"
#include "util/common.h"
#include "util/iov.h"

static int read_below(BIO *bio, char *to, int room)
{
	struct weft_tls *tls = BIO_get_data(bio);
	ssize_t received = -EAGAIN;

	if (tls->reads_left) {
		tls->reads_left--;
		received = tls->plain->ops->receive(tls->plain, &(struct iovec){ to, (size_t)room }, 1);
	}
	BIO_clear_retry_flags(bio);
	if (received == -EAGAIN)
		BIO_set_retry_read(bio);
	else if (received < 0)
		tls->failure = (int)received;
	else if (received == 0)
		tls->ended = true;
	return received < 0 ? -1 : (int)received;
}

/* OpenSSL never has to wait. Only a peer that provokes messages and does not read them can fill the buffer.
 */
static int write_below(BIO *bio, const char *from, int length)
{
	struct weft_tls *tls = BIO_get_data(bio);

	if ((uint32_t)length > WEFT_TLS_BUFFER_SIZE - tls->output_end) {
		tls->failure = -ENOBUFS;
		return -1;
	}
	memcpy(tls->output + tls->output_end, from, (size_t)length);
	tls->output_end += (uint32_t)length;
	return length;
}

static long control_below(BIO *bio, int command, long number, void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

bool weft_tls_drain(struct weft_tls *tls)
{
	const struct iovec rest = { tls->output + tls->output_begin, tls->output_end - tls->output_begin };
	ssize_t sent = rest.iov_len ? tls->plain->ops->send(tls->plain, &rest, 1) : 0;

	if (sent < 0) {
		tls->failure = tls->failure ?: (int)sent;
		return false;
	}
	tls->output_begin += (uint32_t)sent;
	if (tls->output_begin == tls->output_end)
		tls->output_begin = tls->output_end = 0;
	return tls->output_end == 0;
}

static bool owes_input(const struct weft_tls *tls)
{
	return tls->has_input && (tls->wanted & WEFT_WATCH_READ);
}

/* Input that has left the kernel wakes nobody, so room to send, which there nearly always is, stands in. */
static void update_watch(struct weft_tls *tls)
{
	unsigned events = tls->wanted | (owes_input(tls) ? WEFT_WATCH_WRITE : 0);

	if (events != tls->watched)
		tls->plain->ops->want(tls->plain, events);
	tls->watched = events;
}

static void plain_ready(void *owner, unsigned events)
{
	struct weft_tls *tls = owner;

	events = (events & (tls->wanted | WEFT_WATCH_HANGUP)) | (owes_input(tls) ? WEFT_WATCH_READ : 0);
	update_watch(tls);
	if (events)
		tls->sock.ready(tls->sock.owner, events);
}

static int tls_start(struct weft_sock *sock, struct weft_waitset *waitset)
{
	struct weft_tls *tls = weft_tls_of(sock);
	int status = tls->plain->ops->start(tls->plain, waitset);

	tls->wanted = tls->watched = WEFT_WATCH_READ;
	update_watch(tls);
	return status;
}

static void tls_stop(struct weft_sock *sock)
{
	struct weft_tls *tls = weft_tls_of(sock);

	tls->plain->ops->stop(tls->plain);
}

static void tls_want(struct weft_sock *sock, unsigned events)
{
	weft_tls_of(sock)->wanted = events;
	update_watch(weft_tls_of(sock));
}

static WEFT_COLD void note_end(struct weft_tls *tls, int ssl_error)
{
	if (ssl_error == SSL_ERROR_ZERO_RETURN)
		tls->ended = true;
	else if (!tls->ended && !tls->failure)
		tls->failure = -EBADMSG;
	ERR_clear_error();
}

/* Returns less than `room` only if nothing more can be had now. */
static size_t decrypt(struct weft_tls *tls, uint8_t *to, size_t room)
{
	size_t filled = 0, got = 0;

	while (filled < room && !tls->failure && !tls->ended) {
		if (SSL_read_ex(tls->ssl, to + filled, room - filled, &got)) {
			filled += got;
			continue;
		}
		if (!SSL_want_read(tls->ssl) || !BIO_should_retry(SSL_get_rbio(tls->ssl)))
			note_end(tls, SSL_get_error(tls->ssl, 0));
		break;
	}
	return filled;
}

static ssize_t tls_receive(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	struct weft_tls *tls = weft_tls_of(sock);
	size_t total = 0;
	bool filled = true;

	tls->reads_left = WEFT_TLS_READS_MAX;
	for (unsigned i = 0; i < count && filled; i++) {
		size_t got = decrypt(tls, iov[i].iov_base, iov[i].iov_len);

		total += got;
		filled = got == iov[i].iov_len;
	}
	tls->has_input = tls->failure || tls->ended || (filled && SSL_has_pending(tls->ssl));
	/* Turning it off again is left to the next event, as more is usually read before then. */
	if (tls->has_input)
		update_watch(tls);
	if (total)
		return (ssize_t)total;
	return tls->failure ?: tls->ended ? 0 : -EAGAIN;
}

/* Through a copy, which joins small pieces, and keeps memory that others may write from changing meanwhile.
 */
static size_t encrypt_some(struct weft_tls *tls, const struct iovec *iov, size_t offset, size_t total)
{
	for (int i = 0; i < WEFT_TLS_RECORDS_PER_CALL && offset < total && !tls->failure; i++) {
		size_t length = WEFT_MIN(total - offset, (size_t)WEFT_TLS_RECORD_MAX);

		weft_iov_read(iov, offset, tls->record, length);
		if (SSL_write(tls->ssl, tls->record, (int)length) <= 0) {
			tls->failure = tls->failure ?: -EPIPE;
			ERR_clear_error();
		}
		offset += length;
	}
	return offset;
}

/* While records wait for room, the last byte counts as unsent: so the owner calls again, and sees a stall. */
static ssize_t tls_send(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	struct weft_tls *tls = weft_tls_of(sock);
	size_t total = weft_iov_length(iov, count), done = tls->withheld;
	bool drained;

	while ((drained = weft_tls_drain(tls)) && done < total && !tls->failure)
		done = encrypt_some(tls, iov, done, total);
	if (tls->failure)
		return tls->failure;
	tls->withheld = !drained && done && done == total;
	return (ssize_t)(done - tls->withheld);
}

static void tls_close(struct weft_sock *sock)
{
	struct weft_tls *tls = weft_tls_of(sock);

	if (tls->established && !tls->failure && !tls->ended)
		SSL_shutdown(tls->ssl);
	if (tls->output)
		weft_tls_drain(tls);
	SSL_free(tls->ssl);
	ERR_clear_error();
	tls->plain->ops->close(tls->plain);
	weft_vault_free(tls->psk);
	weft_vault_free(tls->record);
	free(tls->output);
	free(tls);
}

static const struct weft_sock_ops tls_ops = {
	.start = tls_start,
	.stop = tls_stop,
	.want = tls_want,
	.receive = tls_receive,
	.send = tls_send,
	.close = tls_close,
};

static BIO_METHOD *below;

static void describe_below(void)
{
	below = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "weft stream");
	if (!below)
		return;
	BIO_meth_set_read(below, read_below);
	BIO_meth_set_write(below, write_below);
	BIO_meth_set_ctrl(below, control_below);
}

static bool set_up(struct weft_tls *tls, SSL_CTX *context)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, describe_below);
	tls->psk = weft_vault_alloc(sizeof(*tls->psk));
	tls->record = weft_vault_alloc(WEFT_TLS_RECORD_MAX);
	tls->output = malloc(WEFT_TLS_BUFFER_SIZE);
	tls->ssl = context ? SSL_new(context) : NULL;

	BIO *bio = below && tls->psk && tls->record && tls->output && tls->ssl ? BIO_new(below) : NULL;

	if (!bio)
		return false;
	BIO_set_data(bio, tls);
	BIO_set_init(bio, 1);
	SSL_set_bio(tls->ssl, bio, bio);
	SSL_set_read_ahead(tls->ssl, 1);
	SSL_set_default_read_buffer_len(tls->ssl, WEFT_TLS_BUFFER_SIZE);
	return SSL_set_app_data(tls->ssl, tls);
}

struct weft_tls *weft_tls_create(struct weft_sock *plain, SSL_CTX *context)
{
	struct weft_tls *tls = weft_calloc_lines(sizeof(*tls));

	if (!tls) {
		plain->ops->close(plain);
		return NULL;
	}
	tls->sock = (struct weft_sock){ .ops = &tls_ops, .local = plain->local, .peer = plain->peer };
	tls->plain = plain;
	plain->ready = plain_ready;
	plain->owner = tls;
	if (set_up(tls, context))
		return tls;
	tls_close(&tls->sock);
	return NULL;
}
