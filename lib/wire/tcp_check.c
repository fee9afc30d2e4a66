#include "wire/tcp_check.h"

#include "util/common.h"

enum payload {
	NO_PAYLOAD,
	OFFENDING_HEADER,
	CAPSULE_DATA,
	STREAMED_DATA,
};

static const struct pdu_rules {
	uint8_t receiver;
	uint8_t hlen;
	uint8_t payload;
	bool digested;
} rules_by_type[] = {
	[WEFT_TCP_IC_REQ] = { WEFT_TCP_CTRLR, sizeof(struct weft_tcp_handshake), NO_PAYLOAD, false },
	[WEFT_TCP_IC_RESP] = { WEFT_TCP_HOST, sizeof(struct weft_tcp_handshake), NO_PAYLOAD, false },
	[WEFT_TCP_H2C_TERM] = { WEFT_TCP_CTRLR, sizeof(struct weft_tcp_term), OFFENDING_HEADER, false },
	[WEFT_TCP_C2H_TERM] = { WEFT_TCP_HOST, sizeof(struct weft_tcp_term), OFFENDING_HEADER, false },
	[WEFT_TCP_COMMAND] = { WEFT_TCP_CTRLR, sizeof(struct weft_tcp_command), CAPSULE_DATA, true },
	[WEFT_TCP_RESPONSE] = { WEFT_TCP_HOST, sizeof(struct weft_tcp_response), NO_PAYLOAD, true },
	[WEFT_TCP_H2C_DATA] = { WEFT_TCP_CTRLR, sizeof(struct weft_tcp_transfer), STREAMED_DATA, true },
	[WEFT_TCP_C2H_DATA] = { WEFT_TCP_HOST, sizeof(struct weft_tcp_transfer), STREAMED_DATA, true },
	[WEFT_TCP_R2T] = { WEFT_TCP_HOST, sizeof(struct weft_tcp_transfer), NO_PAYLOAD, true },
};

#define BAD_FIELD(fault, field, reason) bad_field(fault, offsetof(struct weft_tcp_header, field), reason)

static bool bad_field(struct weft_tcp_fault *fault, uint32_t offset, const char *reason)
{
	*fault = (struct weft_tcp_fault){ WEFT_TCP_INVALID_FIELD, offset, reason };
	return false;
}

/* `layout->data_offset` is where the header and its digest end, and the PDU is longer than that. */
static bool check_data(const struct weft_tcp_header *header, const struct weft_tcp_terms *terms,
		       struct weft_tcp_layout *layout, struct weft_tcp_fault *fault)
{
	uint32_t trailer = terms->digests & WEFT_TCP_DATA_DIGEST ? WEFT_TCP_DIGEST_SIZE : 0;

	if ((header->flags ^ terms->digests) & WEFT_TCP_DATA_DIGEST)
		return BAD_FIELD(fault, flags, "a PDU's data digest flag is not as agreed");
	if (header->pdo < layout->data_offset || header->pdo > header->plen)
		return BAD_FIELD(fault, pdo, "a PDU's data offset is inside its header or past its end");
	if (header->plen <= header->pdo + trailer)
		return BAD_FIELD(fault, plen, "a PDU's length leaves no room for its data");
	layout->data_digest = trailer;
	layout->data_offset = header->pdo;
	layout->data_length = header->plen - header->pdo - trailer;
	if (!layout->streamed && layout->data_length > terms->capsule_data_max) {
		*fault = (struct weft_tcp_fault){
			WEFT_TCP_DATA_LIMIT_EXCEEDED, 0,
			"a capsule holds more data than in_capsule_data_size allows"
		};
		return false;
	}
	return true;
}

bool weft_tcp_check(const struct weft_tcp_header *header, const struct weft_tcp_terms *terms,
		    struct weft_tcp_layout *layout, struct weft_tcp_fault *fault)
{
	if (header->type >= WEFT_COUNT_OF(rules_by_type) ||
	    rules_by_type[header->type].receiver != terms->role)
		return BAD_FIELD(fault, type,
				 "a PDU's type is unknown, or is one that only the other end receives");

	const struct pdu_rules *rules = &rules_by_type[header->type];
	bool header_digest = rules->digested && (terms->digests & WEFT_TCP_HEADER_DIGEST);
	uint32_t header_end = rules->hlen + (header_digest ? WEFT_TCP_DIGEST_SIZE : 0);

	if (header->hlen != rules->hlen)
		return BAD_FIELD(fault, hlen, "a PDU's header length is wrong for its type");
	if (rules->digested && ((header->flags ^ terms->digests) & WEFT_TCP_HEADER_DIGEST))
		return BAD_FIELD(fault, flags, "a PDU's header digest flag is not as agreed");
	*layout = (struct weft_tcp_layout){
		.header_digest = header_digest,
		.streamed = rules->payload == STREAMED_DATA,
		.data_offset = header_end,
	};
	if (header->plen == header_end && !layout->streamed)
		return true;
	if (header->plen > header_end && rules->payload >= CAPSULE_DATA)
		return check_data(header, terms, layout, fault);
	layout->data_length = header->plen - header_end;
	if (rules->payload == OFFENDING_HEADER && layout->data_length <= WEFT_TCP_TERM_DATA_MAX)
		return true;
	return BAD_FIELD(fault, plen, "a PDU's length is wrong for its type");
}
