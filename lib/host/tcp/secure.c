/* Connecting with TLS. */
#include <errno.h>

#include "crypto/vault.h"
#include "host/tcp/connection.h"
#include "sock/tls.h"

static int explain(int status, struct weft_error *error)
{
	const struct weft_error cause = *error;

	if (status == -ECONNREFUSED)
		return weft_fail(error, status, WEFT_HOST_NOBODY_LISTENS);
	return weft_fail(
		error, status,
		"the TLS handshake failed: %s; check that the listener has secure_channel, and that the "
		"subsystem has the same psk for this hostnqn",
		cause.text);
}

static int shake_hands(struct weft_sock *sock, const struct weft_host_ctrlr *ctrlr,
		       const struct weft_waitset *waitset, struct weft_error *error)
{
	uint64_t deadline_ns = weft_host_deadline_ns(ctrlr->opts.connect_timeout_ms);
	int outcome;

	while ((outcome = weft_tls_handshake(sock, error)) > 0) {
		if (weft_host_keep_waiting(
			    ctrlr, deadline_ns,
			    outcome == WEFT_WATCH_READ ? "the TLS handshake" : "a TCP connection", error))
			return error->code;
		sock->ops->want(sock, (unsigned)outcome);
		weft_waitset_sleep(waitset, WEFT_HOST_CONNECT_NAP_MS * UINT64_C(1000000));
	}
	if (outcome)
		return explain(outcome, error);
	weft_tls_offload(sock);
	return 0;
}

static int establish(struct weft_sock *sock, const struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	struct weft_waitset *waitset = weft_waitset_create();
	int status = waitset ? sock->ops->start(sock, waitset) : -errno;

	if (status)
		weft_fail(error, status, "cannot wait for a socket: %s", strerror(-status));
	else
		status = shake_hands(sock, ctrlr, waitset, error);
	sock->ops->stop(sock);
	if (waitset)
		weft_waitset_destroy(waitset);
	return status;
}

static struct weft_sock *connect_with(const struct weft_host_ctrlr *ctrlr, const struct weft_address *source,
				      const struct weft_psk *psk, struct weft_error *error)
{
	struct weft_sock *plain = weft_sock_connect(&ctrlr->info.trid.address, source, error);
	struct weft_sock *sock = plain ? weft_tls_client(plain, psk) : NULL;

	if (plain && !sock)
		weft_fail(error, -ENOMEM, "no memory for TLS");
	if (!sock || establish(sock, ctrlr, error) == 0)
		return sock;
	sock->ops->close(sock);
	return NULL;
}

static bool is_refusal(int status)
{
	return status == -EKEYREJECTED || status == -ECONNRESET;
}

/* OpenSSL offers one key at a time, and a target may know only one form of it. The first queue finds out. */
struct weft_sock *weft_host_tcp_connect_securely(struct weft_host_ctrlr *ctrlr, uint16_t qid,
						 struct weft_error *error)
{
	const struct weft_address source = weft_host_source(ctrlr, qid);
	const struct weft_host_trid *trid = &ctrlr->info.trid;
	unsigned first = ctrlr->psk_form, tries = qid || first == WEFT_PSK_GENERATED ? 1 : WEFT_PSK_FORMS;
	struct weft_sock *sock = NULL;
	struct weft_psk *psk = weft_vault_alloc(sizeof(*psk));

	weft_fail(error, -ENOMEM, "OpenSSL cannot derive the TLS key");
	for (unsigned i = 0; psk && i < tries; i++) {
		enum weft_psk_form form = i ? (first + i) % WEFT_PSK_FORMS : first;

		if (!weft_psk_derive(psk, &ctrlr->secrets[WEFT_PSK], trid->hostnqn, trid->subnqn, form))
			continue;
		sock = connect_with(ctrlr, &source, psk, error);
		if (sock && qid == 0)
			ctrlr->psk_form = (uint8_t)form;
		if (sock || !is_refusal(error->code))
			break;
	}
	weft_vault_free(psk);
	return sock;
}
