/* The life of a TLS stream, and the events that its owner hears of. */
#include "sock/tls_stream.h"

#include <errno.h>

#include "crypto/vault.h"

WEFT_COLD bool weft_tls_fail(struct weft_tls *tls, int status, enum weft_tls_alert alert, const char *fault)
{
	if (!tls->session->failure) {
		tls->session->failure = status;
		tls->session->alert = alert;
		tls->sock.fault = fault;
	}
	return false;
}

bool weft_tls_refuse(struct weft_tls *tls, enum weft_tls_alert alert, const char *fault)
{
	return weft_tls_fail(tls, -EBADMSG, alert, fault);
}

bool weft_tls_fail_for_memory(struct weft_tls *tls)
{
	return weft_tls_fail(tls, -ENOMEM, WEFT_TLS_INTERNAL_ERROR, "there is no memory for its TLS records");
}

bool weft_tls_fail_below(struct weft_tls *tls, int status)
{
	return weft_tls_fail(tls, status, WEFT_TLS_CLOSE_NOTIFY, NULL);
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

static ssize_t tls_receive(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	struct weft_tls *tls = weft_tls_of(sock);
	ssize_t received = weft_tls_receive(tls, iov, count);

	tls->has_input = weft_tls_has_input(tls);
	/* Turning it off again is left to the next event, as more is usually read before then. */
	if (tls->has_input)
		update_watch(tls);
	return received;
}

struct weft_sock *weft_tls_unwrap(struct weft_sock *sock)
{
	struct weft_tls *tls = weft_tls_of(sock);
	struct weft_sock *plain = tls->plain;

	if (tls->data.block)
		explicit_bzero(tls->data.block, tls->data.end);
	weft_tls_held_release(&tls->data);
	weft_tls_held_release(&tls->input);
	weft_tls_held_release(&tls->output);
	weft_tls_handshake_free(tls);
	weft_vault_free(tls->session);
	free(tls);
	plain->ready = NULL;
	plain->owner = NULL;
	return plain;
}

static void tls_close(struct weft_sock *sock)
{
	struct weft_tls *tls = weft_tls_of(sock);
	bool has_alert = !tls->session->failure || tls->session->alert != WEFT_TLS_CLOSE_NOTIFY;

	if (weft_tls_drain(tls) && !tls->handshake && has_alert)
		weft_tls_send_alert(tls);

	struct weft_sock *plain = weft_tls_unwrap(sock);

	plain->ops->close(plain);
}

static const struct weft_sock_ops tls_ops = {
	.start = tls_start,
	.stop = tls_stop,
	.want = tls_want,
	.receive = tls_receive,
	.send = weft_tls_send,
	.close = tls_close,
};

bool weft_sock_is_tls(const struct weft_sock *sock)
{
	return sock->ops == &tls_ops;
}

struct weft_tls *weft_tls_create(struct weft_sock *plain)
{
	struct weft_tls *tls = weft_alloc_lines(sizeof(*tls));
	struct weft_tls_session *session = weft_vault_alloc(sizeof(*session));

	if (!tls || !session) {
		free(tls);
		weft_vault_free(session);
		plain->ops->close(plain);
		return NULL;
	}
	*tls = (struct weft_tls){
		.sock = { .ops = &tls_ops, .local = plain->local, .peer = plain->peer },
		.plain = plain,
		.session = session,
		.data.kind = WEFT_TLS_RECORD_BLOCK,
		.input.kind = WEFT_TLS_RECORD_BLOCK,
		.output.kind = WEFT_TLS_BATCH_BLOCK,
	};
	plain->ready = plain_ready;
	plain->owner = tls;
	return tls;
}
