/* The peer's records that hold no data: alerts, messages after the handshake, and empty ones. */
#include <errno.h>
#include <openssl/ssl.h>
#include <stdio.h>

#include "sock/tls_stream.h"

enum {
	EMPTY_RECORDS_MAX = 32 /* in a row */
};

static bool count_empty(struct weft_tls *tls)
{
	return ++tls->session->empty_records <= EMPTY_RECORDS_MAX ||
	       weft_tls_refuse(tls, WEFT_TLS_UNEXPECTED_MESSAGE,
			       "it sent over 32 empty TLS records in a row");
}

static bool is_between_messages(struct weft_tls *tls)
{
	return !tls->session->message_header_bytes ||
	       weft_tls_refuse(tls, WEFT_TLS_UNEXPECTED_MESSAGE,
			       "it sent another kind of TLS record in the middle of a handshake message");
}

bool weft_tls_admit_data(struct weft_tls *tls, size_t length)
{
	if (length)
		tls->session->empty_records = 0;
	return is_between_messages(tls) && (length || count_empty(tls));
}

/* Its level means nothing in TLS 1.3. */
static bool take_alert(struct weft_tls *tls, const uint8_t *content, size_t length)
{
	if (length != 2)
		return weft_tls_refuse(tls, WEFT_TLS_DECODE_ERROR, "it sent a TLS alert of the wrong length");
	if (content[1] == WEFT_TLS_USER_CANCELED) /* a close_notify is to follow */
		return count_empty(tls);
	if (content[1] == WEFT_TLS_CLOSE_NOTIFY) {
		tls->session->ended = true;
		return false;
	}
	snprintf(tls->fault, sizeof(tls->fault), "it sent TLS alert %u (%s)", content[1],
		 SSL_alert_desc_string_long(content[1]));
	return weft_tls_fail(tls, -ECONNABORTED, WEFT_TLS_CLOSE_NOTIFY, tls->fault);
}

static bool begin_message(struct weft_tls *tls)
{
	struct weft_tls_session *session = tls->session;
	const uint8_t *header = session->message_header;
	bool is_ticket = header[0] == WEFT_TLS_NEW_SESSION_TICKET && session->is_client;
	uint32_t length = (uint32_t)(header[1] << 16 | header[2] << 8 | header[3]);

	if (!is_ticket && header[0] != WEFT_TLS_KEY_UPDATE)
		return weft_tls_refuse(
			tls, WEFT_TLS_UNEXPECTED_MESSAGE,
			"it sent a TLS handshake message that has no place after the handshake");
	if (!length || length > (is_ticket ? WEFT_TLS_TICKET_MAX : 1))
		return weft_tls_refuse(tls, WEFT_TLS_DECODE_ERROR,
				       "it sent a TLS handshake message of the wrong length");
	session->message_left = length;
	return true;
}

static bool take_key_update(struct weft_tls *tls, const uint8_t *body, size_t left_in_record)
{
	if (left_in_record != 1)
		return weft_tls_refuse(tls, WEFT_TLS_UNEXPECTED_MESSAGE,
				       "its TLS KeyUpdate does not end a record");
	if (*body > 1)
		return weft_tls_refuse(tls, WEFT_TLS_ILLEGAL_PARAMETER,
				       "its TLS KeyUpdate makes an unknown request");
	tls->session->update_asked |= *body;
	tls->session->peer_updates = true;
	return weft_traffic_key_update(&tls->session->in) || weft_tls_fail_for_memory(tls);
}

/* weft resumes no session, so it passes over tickets. Each of these returns the bytes taken, or 0. */
static size_t take_body(struct weft_tls *tls, const uint8_t *content, size_t length)
{
	struct weft_tls_session *session = tls->session;
	size_t taken = WEFT_MIN(length, session->message_left);

	if (session->message_header[0] == WEFT_TLS_KEY_UPDATE && !take_key_update(tls, content, length))
		return 0;
	session->message_left -= (uint32_t)taken;
	if (!session->message_left)
		session->message_header_bytes = 0;
	return taken;
}

static size_t take_header_byte(struct weft_tls *tls, uint8_t byte)
{
	struct weft_tls_session *session = tls->session;

	session->message_header[session->message_header_bytes] = byte;
	if (session->message_header_bytes + 1 == WEFT_TLS_MESSAGE_HEADER_SIZE && !begin_message(tls))
		return 0;
	session->message_header_bytes++;
	return 1;
}

static bool take_messages(struct weft_tls *tls, const uint8_t *content, size_t length)
{
	for (size_t at = 0, taken; at < length; at += taken) {
		taken = tls->session->message_left ? take_body(tls, content + at, length - at)
						   : take_header_byte(tls, content[at]);
		if (!taken)
			return false;
	}
	return true;
}

WEFT_COLD bool weft_tls_take_control(struct weft_tls *tls, uint8_t type, const uint8_t *content,
				     size_t length)
{
	if (type != WEFT_TLS_ALERT && type != WEFT_TLS_HANDSHAKE)
		return weft_tls_refuse(tls, WEFT_TLS_UNEXPECTED_MESSAGE,
				       "it sent a TLS record of an unknown type");
	if (!length)
		return weft_tls_refuse(tls, WEFT_TLS_UNEXPECTED_MESSAGE,
				       "it sent an empty TLS alert or handshake record");
	if (type == WEFT_TLS_HANDSHAKE)
		return take_messages(tls, content, length);
	return is_between_messages(tls) && take_alert(tls, content, length);
}
