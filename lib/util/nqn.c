#include "util/nqn.h"

#include <stdbool.h>
#include <string.h>

#include "weft/spec/fabrics.h"
#include "weft/uuid.h"

#define DIGITS "0123456789"
#define UUID_PREFIX WEFT_NVMF_UUID_NQN_PREFIX

static bool has_date(const char *text)
{
	return strspn(text, DIGITS) == 4 && text[4] == '-' && strspn(text + 5, DIGITS) == 2 && text[7] == '.';
}

const char *weft_free_form_nqn_fault(const char *nqn)
{
	if (!nqn[0])
		return "is empty";
	if (strlen(nqn) > WEFT_NQN_MAX)
		return "is longer than 223 bytes";
	for (const char *at = nqn; *at; at++) {
		if ((unsigned char)*at < ' ' || *at == '\x7f')
			return "contains a control character";
	}
	return NULL;
}

/* Looser than the standard, which wants a domain and a colon next: nvmet and Linux hosts use names without.
 */
const char *weft_nqn_fault(const char *nqn)
{
	const char *fault = weft_free_form_nqn_fault(nqn);
	struct weft_uuid uuid;

	if (fault && nqn[0])
		return fault;
	if (strncmp(nqn, "nqn.", 4) != 0 || !has_date(nqn + 4) || !nqn[12] || nqn[12] == ':')
		return "must look like nqn.2016-06.com.example:name";
	if (strncmp(nqn, UUID_PREFIX, strlen(UUID_PREFIX)) == 0 &&
	    !weft_uuid_parse(&uuid, nqn + strlen(UUID_PREFIX)))
		return "must have a UUID after 'uuid:'";
	return NULL;
}
