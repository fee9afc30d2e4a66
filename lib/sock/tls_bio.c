/* The stream below, as OpenSSL sees it during the handshake. */
#include <errno.h>
#include <pthread.h>

#include "sock/tls_handshake.h"

static int read_below(BIO *bio, char *to, int room)
{
	struct weft_tls *tls = BIO_get_data(bio);
	ssize_t received = -EAGAIN;

	if (tls->handshake->reads_left) {
		tls->handshake->reads_left--;
		received = tls->plain->ops->receive(tls->plain, &(struct iovec){ to, (size_t)room }, 1);
	}
	BIO_clear_retry_flags(bio);
	if (received == -EAGAIN)
		BIO_set_retry_read(bio);
	else if (received < 0)
		weft_tls_fail_below(tls, (int)received);
	else if (received == 0)
		tls->session->ended = true;
	return received < 0 ? -1 : (int)received;
}

/* OpenSSL never has to wait, since a whole handshake is far smaller than a batch. */
static int write_below(BIO *bio, const char *from, int length)
{
	struct weft_tls *tls = BIO_get_data(bio);
	struct weft_tls_held *output = &tls->output;

	if ((uint32_t)length > WEFT_TLS_BATCH_MAX - output->end || !weft_tls_held_reserve(output)) {
		weft_tls_fail_below(tls, -ENOBUFS);
		return -1;
	}
	memcpy(output->block + output->end, from, (size_t)length);
	output->end += (uint32_t)length;
	return length;
}

static long control_below(BIO *bio, int command, long number, void *pointer)
{
	return command == BIO_CTRL_FLUSH;
}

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

BIO *weft_tls_bio_create(struct weft_tls *tls)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, describe_below);

	BIO *bio = below ? BIO_new(below) : NULL;

	if (bio) {
		BIO_set_data(bio, tls);
		BIO_set_init(bio, 1);
	}
	return bio;
}
