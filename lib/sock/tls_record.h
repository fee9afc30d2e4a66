/* The records of TLS 1.3, and the messages that may follow its handshake (RFC 8446, 4.6, 5 and 6). */
#pragma once

#include "crypto/gcm.h"

/* A record is a header, then encrypted its content, the content's type and any zeros, then a tag. */
enum {
	WEFT_TLS_HEADER_SIZE = 5,
	WEFT_TLS_CONTENT_MAX = 16 << 10, /* with the zeros */
	WEFT_TLS_OVERHEAD = WEFT_TLS_HEADER_SIZE + 1 + WEFT_GCM_TAG_SIZE,
	WEFT_TLS_RECORD_MAX = WEFT_TLS_CONTENT_MAX + WEFT_TLS_OVERHEAD,
	WEFT_TLS_CONTENT_LIMIT_MIN = 512, /* the least that a client can ask records to be held to */
};

enum weft_tls_content {
	WEFT_TLS_ALERT = 21,
	WEFT_TLS_HANDSHAKE = 22,
	WEFT_TLS_DATA = 23,
};

enum weft_tls_alert {
	WEFT_TLS_CLOSE_NOTIFY = 0,
	WEFT_TLS_UNEXPECTED_MESSAGE = 10,
	WEFT_TLS_BAD_RECORD_MAC = 20,
	WEFT_TLS_RECORD_OVERFLOW = 22,
	WEFT_TLS_ILLEGAL_PARAMETER = 47,
	WEFT_TLS_DECODE_ERROR = 50,
	WEFT_TLS_INTERNAL_ERROR = 80,
	WEFT_TLS_USER_CANCELED = 90,
};

enum {
	WEFT_TLS_WARNING = 1,
	WEFT_TLS_FATAL = 2,
};

/* A message has a byte for its type and three for the length of its body. */
enum {
	WEFT_TLS_NEW_SESSION_TICKET = 4,
	WEFT_TLS_KEY_UPDATE = 24,
	WEFT_TLS_MESSAGE_HEADER_SIZE = 4,
	WEFT_TLS_TICKET_MAX = 4 + 4 + (1 + 255) + 2 * (2 + 65535), /* with each field at its longest */
};
