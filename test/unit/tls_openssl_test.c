/* weft's TLS stream with OpenSSL's at the other end, in both roles and with both cipher suites. */
#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "sock/tls.h"
#include "support/tls_wire.h"
#include "unit.h"
#include "util/common.h"

static struct tls_wire wire;
static struct weft_buffer received;
static struct weft_secret secret;
static struct weft_psk psk;
static bool weft_is_client;
static SSL *peer;
static struct seen {
	unsigned key_updates, tickets_sent;
	size_t longest_record;
	int alert;
} seen;

static int find_keys(const struct weft_psk_parties *parties, struct weft_tls_choices *found,
		     struct weft_error *error)
{
	found->secrets[found->count++] = secret;
	return 0;
}

static int find_session(SSL *ssl, const uint8_t *identity, size_t length, SSL_SESSION **session)
{
	const uint8_t suite[] = { 0x13, psk.hash == WEFT_SHA256 ? 1 : 2 };

	*session = SSL_SESSION_new();
	return SSL_SESSION_set1_master_key(*session, psk.key, weft_hash_size(psk.hash)) &&
	       SSL_SESSION_set_cipher(*session, SSL_CIPHER_find(ssl, suite)) &&
	       SSL_SESSION_set_protocol_version(*session, TLS1_3_VERSION);
}

static int use_session(SSL *ssl, const EVP_MD *digest, const uint8_t **identity, size_t *length,
		       SSL_SESSION **session)
{
	*identity = (const uint8_t *)psk.identity;
	*length = strlen(psk.identity);
	return find_session(ssl, NULL, 0, session);
}

static void observe(int is_peers, int version, int type, const void *message, size_t length, SSL *ssl,
		    void *arg)
{
	const uint8_t *bytes = message;

	if (type == SSL3_RT_HANDSHAKE && is_peers)
		seen.tickets_sent += bytes[0] == SSL3_MT_NEWSESSION_TICKET;
	else if (type == SSL3_RT_HANDSHAKE)
		seen.key_updates += bytes[0] == SSL3_MT_KEY_UPDATE;
	else if (type == SSL3_RT_ALERT && !is_peers)
		seen.alert = bytes[1];
	else if (type == SSL3_RT_HEADER && !is_peers)
		seen.longest_record = WEFT_MAX(seen.longest_record, (size_t)bytes[3] << 8 | bytes[4]);
}

/* So large that a ticket takes several records, if they are short. */
static int fill_ticket(SSL *ssl, void *arg)
{
	return SSL_SESSION_set1_ticket_appdata(SSL_get_session(ssl), tls_pattern(), 1200);
}

static void carry(void)
{
	char chunk[4096];

	for (int length; (length = BIO_read(SSL_get_wbio(peer), chunk, sizeof(chunk))) > 0;)
		weft_buffer_append(&wire.to_weft, chunk, (size_t)length);
	BIO_write(SSL_get_rbio(peer), wire.from_weft.data, (int)wire.from_weft.size);
	wire.from_weft.size = 0;
}

static void create_ends(enum weft_hash hash)
{
	static struct weft_psk_proof proof;
	SSL_CTX *context = SSL_CTX_new(TLS_method());

	secret = (struct weft_secret){ WEFT_SECRET_TLS, (uint8_t)hash, (uint8_t)weft_hash_size(hash) };
	UNIT_REQUIRE(weft_psk_derive(&psk, &secret, "nqn.2026-01.example:host", "nqn.2026-01.example:disk",
				     WEFT_PSK_VERSION_1));
	SSL_CTX_set_ciphersuites(context,
				 hash == WEFT_SHA256 ? "TLS_AES_128_GCM_SHA256" : "TLS_AES_256_GCM_SHA384");
	SSL_CTX_set_psk_use_session_callback(context, use_session);
	SSL_CTX_set_psk_find_session_callback(context, find_session);
	SSL_CTX_set_session_ticket_cb(context, fill_ticket, NULL, NULL);
	SSL_CTX_set_msg_callback(context, observe);
	peer = SSL_new(context);
	SSL_CTX_free(context);
	SSL_set_bio(peer, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
	(weft_is_client ? SSL_set_accept_state : SSL_set_connect_state)(peer);
	seen = (struct seen){ .alert = -1 };
	tls_wire_init(&wire);
	wire.tls = weft_is_client ? weft_tls_client(&wire.plain, &psk)
				  : weft_tls_server(&wire.plain, find_keys, &proof);
}

static void peer_sends(size_t offset, size_t length)
{
	UNIT_REQUIRE(SSL_write(peer, tls_pattern() + offset, (int)length) == (int)length);
	carry();
}

/* The peer sends `eager` bytes as soon as it can, which may be right behind its Finished. */
static void shake_hands(size_t eager)
{
	struct weft_error error;
	int outcome = 1;

	for (int step = 0; outcome || !SSL_is_init_finished(peer); step++) {
		UNIT_REQUIRE(step < 10 && outcome >= 0);
		if (!SSL_is_init_finished(peer) && SSL_do_handshake(peer) == 1 && eager)
			peer_sends(0, eager);
		carry();
		outcome = outcome ? weft_tls_handshake(wire.tls, &error) : 0;
		carry();
	}
}

static void in_every_setting(void (*scenario)(void))
{
	for (int setting = 0; setting < 4; setting++) {
		weft_is_client = setting & 1;
		create_ends(setting & 2 ? WEFT_SHA384 : WEFT_SHA256);
		scenario();
		tls_wire_free(&wire);
		weft_buffer_clear(&received);
		SSL_free(peer);
		ERR_clear_error();
	}
}

#define SCENARIO(name)                                                                                       \
	static void name##_once(void);                                                                       \
	static void name(void)                                                                               \
	{                                                                                                    \
		in_every_setting(name##_once);                                                               \
	}                                                                                                    \
	static void name##_once(void)

static bool took(size_t length)
{
	bool is_right = tls_is_pattern(&received, length);

	received.size = 0;
	return is_right;
}

static bool weft_receives(size_t length, size_t room)
{
	return tls_wire_receive_all(&wire, room, &received) == -EAGAIN && took(length);
}

static bool peer_receives(size_t length)
{
	char chunk[4096];

	carry();
	for (int got; (got = SSL_read(peer, chunk, sizeof(chunk))) > 0;)
		weft_buffer_append(&received, chunk, (size_t)got);
	carry();
	return took(length);
}

static size_t weft_sends(size_t offset, size_t length)
{
	ssize_t sent =
		wire.tls->ops->send(wire.tls, &(struct iovec){ (void *)(tls_pattern() + offset), length }, 1);

	UNIT_REQUIRE(sent >= 0);
	return (size_t)sent;
}

static bool carries_both_ways(size_t length)
{
	peer_sends(0, length);
	return weft_receives(length, 5000) && weft_sends(0, length) == length && peer_receives(length);
}

static void peer_updates_its_key(int request)
{
	UNIT_REQUIRE(SSL_key_update(peer, request) && SSL_do_handshake(peer) == 1);
	carry();
}

SCENARIO(data_of_any_length_goes_both_ways)
{
	static const size_t lengths[] = { 1,    15,   16,    17,    511,   512,    513,
					  8191, 8192, 16383, 16384, 16385, 262144, 1 << 20 };

	shake_hands(0);
	for (size_t i = 0; i < WEFT_COUNT_OF(lengths); i++)
		CU_ASSERT(carries_both_ways(lengths[i]));
	peer_sends(0, 1 << 20);
	CU_ASSERT(weft_receives(1 << 20, 1 << 20));
	CU_ASSERT_EQUAL(seen.key_updates, 0);
}

SCENARIO(data_right_behind_the_handshake_is_not_lost)
{
	shake_hands(20000);
	CU_ASSERT(weft_receives(20000, 100));
}

SCENARIO(padding_is_removed)
{
	shake_hands(0);
	for (size_t block = 16384; block; block /= 4) {
		SSL_set_block_padding(peer, block);
		CU_ASSERT(carries_both_ways(1) && carries_both_ways(700) && carries_both_ways(40000));
	}
}

SCENARIO(the_peer_changes_its_key_and_ours)
{
	shake_hands(0);
	peer_updates_its_key(SSL_KEY_UPDATE_NOT_REQUESTED);
	CU_ASSERT(carries_both_ways(20000) && seen.key_updates == 0);
	for (unsigned round = 1; round <= 50; round++) {
		peer_updates_its_key(SSL_KEY_UPDATE_REQUESTED);
		peer_updates_its_key(SSL_KEY_UPDATE_REQUESTED);
		CU_ASSERT(carries_both_ways(1000) && carries_both_ways(10) && seen.key_updates == round);
	}
}

static uint64_t key_age;

static void age_key(struct weft_tls_state *state)
{
	state->session.sealed_bytes = key_age;
}

static unsigned key_updates_after_passing(int power_of_two)
{
	key_age = (UINT64_C(1) << power_of_two) - 1000;
	seen.key_updates = 0;
	tls_wire_move(&wire, age_key);
	CU_ASSERT(carries_both_ways(1000) && seen.key_updates == 0);
	CU_ASSERT(carries_both_ways(1000) && carries_both_ways(1000));
	return seen.key_updates;
}

SCENARIO(a_worn_key_is_changed_and_sooner_for_a_peer_that_can_follow)
{
	shake_hands(0);
	CU_ASSERT_EQUAL(key_updates_after_passing(38), 0);
	CU_ASSERT_EQUAL(key_updates_after_passing(52), 1);
	peer_updates_its_key(SSL_KEY_UPDATE_NOT_REQUESTED);
	CU_ASSERT_EQUAL(key_updates_after_passing(38), 1);
}

SCENARIO(records_are_as_short_as_a_client_asks)
{
	if (weft_is_client)
		return;
	SSL_set_tlsext_max_fragment_length(peer, TLSEXT_max_fragment_length_1024);
	shake_hands(0);
	CU_ASSERT(carries_both_ways(300000));
	CU_ASSERT_EQUAL(seen.longest_record, 1024 + 1 + WEFT_GCM_TAG_SIZE);
}

SCENARIO(each_side_hears_the_others_close_notify)
{
	shake_hands(100);
	SSL_shutdown(peer);
	carry();
	weft_buffer_append_text(&wire.to_weft, "whatever follows is ignored");
	CU_ASSERT(tls_wire_receive_all(&wire, 30, &received) == 0 && took(100));
	weft_sends(0, 10);
	wire.tls->ops->close(wire.tls);
	wire.tls = NULL;
	CU_ASSERT(wire.closed && peer_receives(10) && seen.alert == SSL_AD_CLOSE_NOTIFY);
}

SCENARIO(the_peers_alert_is_named)
{
	shake_hands(0);
	weft_sends(0, 100);
	wire.from_weft.data[50] ^= 1;
	CU_ASSERT(peer_receives(0));
	CU_ASSERT_EQUAL(tls_wire_receive_all(&wire, 100, &received), -ECONNABORTED);
	CU_ASSERT_STRING_EQUAL(wire.tls->fault, "it sent TLS alert 20 (bad record mac)");
}

SCENARIO(the_peer_understands_our_alert)
{
	shake_hands(100);
	peer_sends(100, 1000);
	wire.to_weft.data[wire.to_weft.size - 500] ^= 1;
	CU_ASSERT(tls_wire_receive_all(&wire, 5000, &received) == -EBADMSG && took(100));
	wire.tls->ops->close(wire.tls);
	wire.tls = NULL;
	CU_ASSERT(peer_receives(0) && seen.alert == SSL_AD_BAD_RECORD_MAC);
}

/* Data, padded data, a KeyUpdate and, from a server, a ticket over several records. Returns the data's
 * length. */
static size_t peer_sends_every_kind(void)
{
	peer_sends(0, 600);
	if (weft_is_client)
		UNIT_REQUIRE(SSL_new_session_ticket(peer) && SSL_do_handshake(peer) == 1);
	peer_updates_its_key(SSL_KEY_UPDATE_REQUESTED);
	SSL_set_block_padding(peer, 64);
	peer_sends(600, 30);
	SSL_set_block_padding(peer, 0);
	peer_sends(630, 20);
	return 650;
}

static void receive_cut(size_t cut, bool moves)
{
	size_t length = peer_sends_every_kind();
	uint8_t first[100];

	wire.may_arrive = cut;

	/* One small read leaves decrypted data and unopened records with the stream. */
	ssize_t got = wire.tls->ops->receive(wire.tls, &(struct iovec){ first, sizeof(first) }, 1);

	weft_buffer_append(&received, first, (size_t)WEFT_MAX(got, 0));
	if (moves)
		tls_wire_move(&wire, NULL);
	UNIT_REQUIRE(tls_wire_receive_all(&wire, 1000, &received) == -EAGAIN);
	if (moves)
		tls_wire_move(&wire, NULL);
	wire.may_arrive = SIZE_MAX;
	UNIT_REQUIRE(weft_receives(length, 1000));
}

static void send_cut(size_t cut, bool moves)
{
	const size_t length = 600;

	wire.may_leave = cut;

	size_t sent = weft_sends(0, length);

	if (moves)
		tls_wire_move(&wire, NULL);
	wire.may_leave = SIZE_MAX;
	if (sent < length)
		sent += weft_sends(sent, length - sent);
	UNIT_REQUIRE(sent == length && peer_receives(length));
}

static void cut_at_every_byte(bool moves)
{
	size_t cut = 0;

	SSL_set_max_send_fragment(peer, 512);
	shake_hands(0);
	CU_ASSERT(weft_receives(0, 1));

	size_t length = peer_sends_every_kind(), wire_bytes = wire.to_weft.size;

	CU_ASSERT(weft_receives(length, 1));
	for (; cut <= wire_bytes; cut++) {
		receive_cut(cut, moves);
		send_cut(cut, moves);
	}
	CU_ASSERT(seen.key_updates == cut && (seen.tickets_sent > cut) == weft_is_client);
}

SCENARIO(the_stream_may_be_cut_at_every_byte)
{
	cut_at_every_byte(false);
}

SCENARIO(the_state_may_move_at_every_byte)
{
	cut_at_every_byte(true);
}

static void a_full_record_may_be_cut_at_every_byte(void)
{
	weft_is_client = false;
	create_ends(WEFT_SHA256);
	shake_hands(0);
	for (size_t cut = 0; cut < WEFT_TLS_RECORD_MAX; cut++) {
		peer_sends(0, WEFT_TLS_CONTENT_MAX);
		wire.may_arrive = cut;
		UNIT_REQUIRE(weft_receives(0, 100));
		wire.may_arrive = SIZE_MAX;
		UNIT_REQUIRE(weft_receives(WEFT_TLS_CONTENT_MAX, 1 + cut));
	}
	tls_wire_free(&wire);
	weft_buffer_clear(&received);
	SSL_free(peer);
}

UNIT_MAIN(UNIT_TEST(data_of_any_length_goes_both_ways),
	  UNIT_TEST(data_right_behind_the_handshake_is_not_lost), UNIT_TEST(padding_is_removed),
	  UNIT_TEST(the_peer_changes_its_key_and_ours),
	  UNIT_TEST(a_worn_key_is_changed_and_sooner_for_a_peer_that_can_follow),
	  UNIT_TEST(records_are_as_short_as_a_client_asks),
	  UNIT_TEST(each_side_hears_the_others_close_notify), UNIT_TEST(the_peers_alert_is_named),
	  UNIT_TEST(the_peer_understands_our_alert), UNIT_TEST(the_stream_may_be_cut_at_every_byte),
	  UNIT_TEST(the_state_may_move_at_every_byte), UNIT_TEST(a_full_record_may_be_cut_at_every_byte))
