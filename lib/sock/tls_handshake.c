/* Agreeing on a key. */
#include <errno.h>
#include <openssl/err.h>
#include <pthread.h>

#include "crypto/vault.h"
#include "sock/tls_handshake.h"
#include "util/common.h"

#define GROUPS "X25519:P-256:P-384:ffdhe3072:ffdhe4096"

enum {
	IDENTITIES_MAX = 8, /* that are looked at, of those that a client offers */
	TICKET_AGE_SIZE = 4,
	READS_MAX = 32, /* in a step, or a peer could keep OpenSSL busy with records that hold nothing */
};

static const struct {
	const char *name;
	uint8_t id[2];
} suites[] = {
	[WEFT_SHA256] = { "TLS_AES_128_GCM_SHA256", { 0x13, 0x01 } },
	[WEFT_SHA384] = { "TLS_AES_256_GCM_SHA384", { 0x13, 0x02 } },
};

static struct weft_tls_handshake *handshake_of(const SSL *ssl)
{
	const struct weft_tls *tls = SSL_get_app_data(ssl);

	return tls->handshake;
}

static SSL_SESSION *make_session(SSL *ssl, const struct weft_psk *psk)
{
	const SSL_CIPHER *cipher = SSL_CIPHER_find(ssl, suites[psk->hash].id);
	SSL_SESSION *session = SSL_SESSION_new();

	if (cipher && session && SSL_SESSION_set1_master_key(session, psk->key, weft_hash_size(psk->hash)) &&
	    SSL_SESSION_set_cipher(session, cipher) &&
	    SSL_SESSION_set_protocol_version(session, TLS1_3_VERSION))
		return session;
	SSL_SESSION_free(session);
	return NULL;
}

static int offer_key(SSL *ssl, const EVP_MD *digest, const uint8_t **identity, size_t *length,
		     SSL_SESSION **session)
{
	const struct weft_tls_handshake *handshake = handshake_of(ssl);

	*identity = (const uint8_t *)handshake->psk.identity;
	*length = strlen(handshake->psk.identity);
	*session = make_session(ssl, &handshake->psk);
	return *session != NULL;
}

static int accept_key(SSL *ssl, const uint8_t *identity, size_t length, SSL_SESSION **session)
{
	const struct weft_tls_handshake *handshake = handshake_of(ssl);
	bool is_chosen = length == strlen(handshake->psk.identity) &&
			 memcmp(identity, handshake->psk.identity, length) == 0;

	*session = is_chosen ? make_session(ssl, &handshake->psk) : NULL;
	return !is_chosen || *session;
}

/* Takes a vector, whose length has `width` bytes, off the front of `from`. */
static bool take_vector(struct weft_bytes *from, size_t width, size_t trailer, struct weft_bytes *vector)
{
	const uint8_t *at = from->data;

	if (from->length < width)
		return false;
	*vector = (struct weft_bytes){ at + width, width == 1 ? at[0] : (size_t)at[0] << 8 | at[1] };

	size_t taken = width + vector->length + trailer;

	if (taken > from->length)
		return false;
	*from = (struct weft_bytes){ at + taken, from->length - taken };
	return true;
}

/* One of the keys that a client offers. */
struct offer {
	char identity[WEFT_PSK_IDENTITY_MAX + 1];
	struct weft_bytes binder;
	struct weft_bytes hello; /* the part that the binder covers */
};

/* -EBADMSG if only the identity is right. This merely chooses: OpenSSL then checks the binder itself. */
static int match(struct weft_tls_handshake *handshake, const struct weft_tls_choices *choices,
		 const struct offer *offer)
{
	const struct weft_psk_parties *parties = &handshake->proof->parties;
	enum weft_psk_form first = parties->generated[0] ? WEFT_PSK_GENERATED : 0;
	enum weft_psk_form last = parties->generated[0] ? WEFT_PSK_GENERATED : WEFT_PSK_FORMS - 1;
	int status = -EKEYREJECTED;

	for (const struct weft_secret *secret = choices->secrets; secret < choices->secrets + choices->count;
	     secret++) {
		for (enum weft_psk_form form = first; form <= last; form++) {
			if (!weft_psk_derive(&handshake->psk, secret, parties->hostnqn, parties->subnqn,
					     form) ||
			    strlen(handshake->psk.identity) != strlen(offer->identity) ||
			    !weft_same_secret(handshake->psk.identity, offer->identity,
					      strlen(offer->identity)))
				continue;
			if (weft_psk_made_binder(&handshake->psk, offer->hello, offer->binder) &&
			    weft_fingerprint_take(&handshake->proof->fingerprint, secret))
				return 0;
			status = -EBADMSG;
		}
	}
	explicit_bzero(&handshake->psk, sizeof(handshake->psk));
	return status;
}

static const char *name_mismatch(const struct offer *offer, int status)
{
	bool names_sha384 = strncmp(offer->identity + strlen("NVMe1R"), "02", 2) == 0;

	if (status == -EBADMSG && names_sha384 && offer->binder.length == SHA256_DIGEST_LENGTH)
		return "it proves a SHA-384 key with SHA-256, as tlshd does with GnuTLS before 3.8.11: use a "
		       "SHA-256 key";
	return "its key is not the same as ours";
}

static int consider(struct weft_tls_handshake *handshake, const struct offer *offer,
		    struct weft_error *refusal)
{
	struct weft_psk_parties *parties = &handshake->proof->parties;
	struct weft_error cause;

	if (!weft_psk_parse_identity(parties, offer->identity))
		return weft_fail(refusal, -EINVAL, "its identity is not in NVMe's form: '%.80s'",
				 offer->identity);

	struct weft_tls_choices *choices = weft_vault_alloc(sizeof(*choices));

	if (!choices)
		return weft_fail(refusal, -EAGAIN, "there is no memory for it");

	int lack = handshake->find_keys(parties, choices, &cause), status = match(handshake, choices, offer);

	weft_vault_free(choices);
	return status ? weft_fail(refusal, lack ?: status, "as host %s of %s: %s", parties->hostnqn,
				  parties->subnqn, lack ? cause.text : name_mismatch(offer, status))
		      : 0;
}

static bool choose_key(struct weft_tls_handshake *handshake, struct weft_bytes extension,
		       struct weft_error *refusal)
{
	struct offer offer = { .hello = handshake->hello };
	struct weft_bytes identities, identity, binders;

	weft_fail(refusal, -EKEYREJECTED, "it offers no pre-shared key of NVMe's");
	if (!take_vector(&extension, 2, 0, &identities) || extension.length > offer.hello.length)
		return false;
	offer.hello.length -= extension.length; /* the binders end the message */
	if (!take_vector(&extension, 2, 0, &binders))
		return false;
	for (int i = 0; i < IDENTITIES_MAX && take_vector(&identities, 2, TICKET_AGE_SIZE, &identity) &&
			take_vector(&binders, 1, 0, &offer.binder);
	     i++) {
		if (identity.length >= sizeof(offer.identity) || memchr(identity.data, 0, identity.length))
			continue;
		*(char *)mempcpy(offer.identity, identity.data, identity.length) = '\0';

		struct weft_error cause;

		if (consider(handshake, &offer, &cause) == 0)
			return true;
		if (refusal->code != -EAGAIN)
			*refusal = cause;
	}
	return false;
}

static void note_message(int is_ours, int version, int type, const void *message, size_t length, SSL *ssl,
			 void *arg)
{
	struct weft_tls_handshake *handshake = handshake_of(ssl);

	if (!is_ours && type == SSL3_RT_HANDSHAKE)
		handshake->hello = (struct weft_bytes){ message, length };
}

/* Linux may give up on a controller for good when its identity is said to be unknown. */
static int alert_for(int status)
{
	return status == -EAGAIN    ? SSL_AD_INTERNAL_ERROR
	       : status == -EBADMSG ? SSL_AD_DECRYPT_ERROR
				    : SSL_AD_UNKNOWN_PSK_IDENTITY;
}

/* OpenSSL picks the cipher suite before it asks for the key, and then passes over a key for another hash. */
static int on_client_hello(SSL *ssl, int *alert, void *arg)
{
	struct weft_tls_handshake *handshake = handshake_of(ssl);
	const uint8_t *extension = NULL;
	struct weft_error refusal;
	size_t length = 0;

	/* It is the second, after a HelloRetryRequest. */
	if (handshake->psk.identity[0])
		return SSL_CLIENT_HELLO_SUCCESS;
	SSL_set_msg_callback(ssl, NULL);
	SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_psk, &extension, &length);
	if (!choose_key(handshake, (struct weft_bytes){ extension, length }, &refusal)) {
		*handshake->refusal = refusal;
		*alert = alert_for(refusal.code);
		return SSL_CLIENT_HELLO_ERROR;
	}
	return SSL_set_ciphersuites(ssl, suites[handshake->psk.hash].name) ? SSL_CLIENT_HELLO_SUCCESS
									   : SSL_CLIENT_HELLO_ERROR;
}

/* The key log is OpenSSL's one way to give out secrets. A line is a name, a random number and a secret. */
static void take_secret(const SSL *ssl, const char *line)
{
	static const char clients[] = "CLIENT_TRAFFIC_SECRET_0 ", servers[] = "SERVER_TRAFFIC_SECRET_0 ";
	struct weft_tls *tls = SSL_get_app_data(ssl);
	bool is_clients = strncmp(line, clients, strlen(clients)) == 0;

	if (!is_clients && strncmp(line, servers, strlen(servers)) != 0)
		return;

	struct weft_traffic_key *key =
		is_clients == tls->session->is_client ? &tls->session->out : &tls->session->in;
	size_t size;

	key->hash = tls->handshake->psk.hash;
	tls->handshake->secrets += OPENSSL_hexstr2buf_ex(key->secret, sizeof(key->secret), &size,
							 strrchr(line, ' ') + 1, '\0') &&
				   size == weft_hash_size(key->hash);
}

static SSL_CTX *make_context(void)
{
	SSL_CTX *context = SSL_CTX_new(TLS_method());

	if (!context || !SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) ||
	    !SSL_CTX_set_max_proto_version(context, TLS1_3_VERSION) ||
	    !SSL_CTX_set1_groups_list(context, GROUPS) || !SSL_CTX_set_num_tickets(context, 0)) {
		SSL_CTX_free(context);
		return NULL;
	}
	/* With no tickets and no cache, a session can only come from the key. */
	SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_clear_options(context, SSL_OP_ALLOW_NO_DHE_KEX | SSL_OP_ENABLE_MIDDLEBOX_COMPAT);
	SSL_CTX_set_psk_use_session_callback(context, offer_key);
	SSL_CTX_set_psk_find_session_callback(context, accept_key);
	SSL_CTX_set_client_hello_cb(context, on_client_hello, NULL);
	SSL_CTX_set_keylog_callback(context, take_secret);
	return context;
}

static SSL_CTX *shared_context(void)
{
	static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
	static SSL_CTX *context;

	pthread_mutex_lock(&mutex);

	SSL_CTX *made = context = context ?: make_context();

	pthread_mutex_unlock(&mutex);
	return made;
}

void weft_tls_handshake_free(struct weft_tls *tls)
{
	if (!tls->handshake)
		return;
	SSL_free(tls->handshake->ssl);
	ERR_clear_error();
	weft_vault_free(tls->handshake);
	tls->handshake = NULL;
}

static bool set_up(struct weft_tls *tls)
{
	SSL_CTX *context = shared_context();
	SSL *ssl = tls->handshake->ssl = context ? SSL_new(context) : NULL;
	BIO *bio = ssl ? weft_tls_bio_create(tls) : NULL;

	if (!bio)
		return false;
	SSL_set_bio(ssl, bio, bio);
	/* So whatever follows the handshake stays in the stream below. */
	SSL_set_read_ahead(ssl, 0);
	return SSL_set_app_data(ssl, tls);
}

static struct weft_tls *begin(struct weft_sock *plain)
{
	struct weft_tls *tls = weft_tls_create(plain);

	if (!tls)
		return NULL;
	tls->handshake = weft_vault_alloc(sizeof(*tls->handshake));
	if (tls->handshake && set_up(tls))
		return tls;
	plain->ops->close(weft_tls_unwrap(&tls->sock));
	return NULL;
}

struct weft_sock *weft_tls_client(struct weft_sock *plain, const struct weft_psk *psk)
{
	struct weft_tls *tls = begin(plain);

	if (!tls)
		return NULL;
	tls->session->is_client = true;
	tls->handshake->psk = *psk;
	SSL_set_connect_state(tls->handshake->ssl);
	/* No authority is trusted, so a server that shows a certificate in place of the key is refused. */
	SSL_set_verify(tls->handshake->ssl, SSL_VERIFY_PEER, NULL);
	if (SSL_set_ciphersuites(tls->handshake->ssl, suites[psk->hash].name))
		return &tls->sock;
	tls->sock.ops->close(&tls->sock);
	return NULL;
}

struct weft_sock *weft_tls_server(struct weft_sock *plain, weft_tls_key_finder *find_keys,
				  struct weft_psk_proof *proof)
{
	struct weft_tls *tls = begin(plain);

	if (!tls)
		return NULL;
	tls->handshake->find_keys = find_keys;
	tls->handshake->proof = proof;
	SSL_set_msg_callback(tls->handshake->ssl, note_message);
	SSL_set_accept_state(tls->handshake->ssl);
	return &tls->sock;
}

static const char *name_fault(unsigned long code)
{
	switch (ERR_GET_REASON(code)) {
	case SSL_R_WRONG_VERSION_NUMBER:
	case SSL_R_UNKNOWN_PROTOCOL:
	case SSL_R_HTTP_REQUEST:
		return "it does not speak TLS";
	case SSL_R_BINDER_DOES_NOT_VERIFY:
		return "its key is not the same as ours";
	case SSL_R_CERTIFICATE_VERIFY_FAILED:
		return "it showed a certificate in place of the key";
	default:
		return ERR_reason_error_string(code) ?: "it did not use the key";
	}
}

static int explain(const struct weft_tls *tls, struct weft_error *error)
{
	const struct weft_tls_session *session = tls->session;
	const char *identity = tls->handshake->psk.identity;
	unsigned long code = ERR_peek_error();

	ERR_clear_error();
	if (error->code)
		return error->code = -EKEYREJECTED;
	if (session->failure)
		return weft_fail(error, session->failure, "%s", strerror(-session->failure));
	if (session->ended)
		return weft_fail(error, -ECONNRESET, "it closed the connection");
	if (!session->is_client && identity[0])
		return weft_fail(error, -EKEYREJECTED, "as '%s': %s", identity, name_fault(code));
	return weft_fail(error, -EKEYREJECTED, "%s", name_fault(code));
}

/* A client may ask for short records (RFC 6066), and OpenSSL always agrees. */
static uint32_t agreed_content_max(const SSL *ssl)
{
	uint8_t code = SSL_SESSION_get_max_fragment_length(SSL_get_session(ssl));

	if (code < TLSEXT_max_fragment_length_512 || code > TLSEXT_max_fragment_length_4096)
		return WEFT_TLS_CONTENT_MAX;
	return (uint32_t)WEFT_TLS_CONTENT_LIMIT_MIN << (code - TLSEXT_max_fragment_length_512);
}

/* We send no tickets, so neither key has been used. Making a cipher here spares a reactor the slow first one.
 */
static int take_over(struct weft_tls *tls, struct weft_error *error)
{
	struct weft_tls_session *session = tls->session;

	if (tls->handshake->secrets != 2 || SSL_has_pending(tls->handshake->ssl))
		return weft_fail(error, -EPROTO, "OpenSSL did not hand over the connection");
	if (!weft_traffic_key_derive(&session->in) || !weft_traffic_key_derive(&session->out) ||
	    !weft_tls_thread_cipher())
		return weft_fail(error, -ENOMEM, "there is no memory for its keys");
	session->content_max = agreed_content_max(tls->handshake->ssl);
	weft_tls_handshake_free(tls);
	return 0;
}

int weft_tls_handshake(struct weft_sock *sock, struct weft_error *error)
{
	struct weft_tls *tls = weft_tls_of(sock);
	SSL *ssl = tls->handshake->ssl;

	error->code = 0;
	tls->handshake->refusal = error;
	tls->handshake->reads_left = READS_MAX;
	ERR_clear_error();

	int result = SSL_do_handshake(ssl);
	bool done = result == 1;

	weft_vault_sweep();
	if (done ? !SSL_session_reused(ssl) : SSL_get_error(ssl, result) != SSL_ERROR_WANT_READ)
		return explain(tls, error);
	if (!weft_tls_drain(tls))
		return tls->session->failure ? explain(tls, error) : WEFT_WATCH_WRITE;
	return done ? take_over(tls, error) : WEFT_WATCH_READ;
}
