/* Transport IDs: how people and programs name a controller. */
#include <errno.h>
#include <stdio.h>
#include <strings.h>

#include "host/core.h"

#define HEX "0123456789abcdefABCDEF"
#define SPACES " \t\r\n"

enum {
	TRID_TEXT_MAX = 1024
};

/* [domain:]bus:device.function. Dots may stand for the colons, which fio keeps for itself. */
static int parse_pci_address(char address[16], const char *text, struct weft_error *error)
{
	static const unsigned long limits[] = { 0xfffff, 0xff, 0x1f, 7 };
	unsigned long parts[4] = { 0 };
	const char *at = text;
	bool valid = true;

	for (size_t count = 1; valid; count++) {
		size_t digits = strspn(at, HEX);

		memmove(parts, parts + 1, 3 * sizeof(parts[0]));
		parts[3] = strtoul(at, NULL, 16);
		at += digits;
		valid = digits && count <= 4 && (*at ? *at == ':' || *at == '.' : count >= 3);
		if (!*at++)
			break;
	}
	for (size_t i = 0; i < 4; i++)
		valid &= parts[i] <= limits[i];
	if (!valid)
		return weft_fail(error, -EINVAL,
				 "traddr '%.64s' is not a PCI address such as 0000:01:00.0; "
				 "`weft-setup status` lists the drives",
				 text);
	snprintf(address, 16, "%04lx:%02lx:%02lx.%lx", parts[0] & limits[0], parts[1] & limits[1],
		 parts[2] & limits[2], parts[3] & limits[3]);
	return 0;
}

static int copy_nqn(char nqn[WEFT_NQN_MAX + 1], const char *field, const char *text, struct weft_error *error)
{
	if (text && snprintf(nqn, WEFT_NQN_MAX + 1, "%s", text) > WEFT_NQN_MAX)
		return weft_fail(error, -EINVAL, "%s is longer than %d bytes", field, WEFT_NQN_MAX);
	return 0;
}

static int parse_source(struct weft_host_trid *trid, const struct weft_host_trid_fields *fields,
			struct weft_error *error)
{
	bool v6 = trid->address.ip.any.sa_family == AF_INET6;
	bool any_port = !fields->hostsvcid || strcmp(fields->hostsvcid, "0") == 0;
	struct weft_error cause;

	if (!fields->hostaddr && any_port)
		return 0;
	if (weft_address_parse(&trid->source, fields->trtype, v6 ? "IPv6" : "IPv4",
			       fields->hostaddr ?: (v6 ? "::" : "0.0.0.0"),
			       any_port ? "1" : fields->hostsvcid, &cause))
		return weft_fail(error, cause.code, "hostaddr or hostsvcid is wrong: %s", cause.text);
	if (any_port)
		weft_address_set_port(&trid->source, 0);
	return 0;
}

int weft_host_trid_set(struct weft_host_trid *trid, const struct weft_host_trid_fields *fields,
		       struct weft_error *error)
{
	enum weft_trtype fabric;

	memset(trid, 0, sizeof(*trid));
	if (!fields->trtype || !fields->traddr)
		return weft_fail(error, -EINVAL,
				 "%s is missing: write, for example, 'trtype:TCP traddr:192.0.2.1 "
				 "trsvcid:4420' or 'trtype:PCIe traddr:0000:01:00.0'",
				 fields->trtype ? "traddr" : "trtype");
	trid->is_pcie = strcasecmp(fields->trtype, "PCIe") == 0;
	if (trid->is_pcie)
		return parse_pci_address(trid->pci_address, fields->traddr, error);
	if (!weft_trtype_parse(&fabric, fields->trtype))
		return weft_fail(error, -EINVAL, "trtype '%.64s' is not known: use PCIe, TCP or RDMA",
				 fields->trtype);
	return weft_address_parse(&trid->address, fields->trtype, fields->adrfam, fields->traddr, fields->trsvcid, error) ?:
	       copy_nqn(trid->subnqn, "subnqn", fields->subnqn, error) ?:
	       copy_nqn(trid->hostnqn, "hostnqn", fields->hostnqn, error) ?: parse_source(trid, fields, error);
}

static int parse_nsid(uint32_t *nsid, const char *text, struct weft_error *error)
{
	size_t digits = strspn(text, "0123456789");
	unsigned long long value = digits <= 10 && !text[digits] ? strtoull(text, NULL, 10) : 0;

	if (value == 0 || value >= WEFT_NVME_NSID_ALL)
		return weft_fail(error, -EINVAL, "ns '%.64s' is not a namespace ID: they start at 1", text);
	*nsid = (uint32_t)value;
	return 0;
}

static int parse_word(char *word, struct weft_host_trid_fields *fields, const char **nsid,
		      struct weft_error *error)
{
	const struct {
		const char *name;
		const char **value;
	} keys[] = {
		{ "trtype", &fields->trtype },
		{ "traddr", &fields->traddr },
		{ "adrfam", &fields->adrfam },
		{ "trsvcid", &fields->trsvcid },
		{ "subnqn", &fields->subnqn },
		{ "hostnqn", &fields->hostnqn },
		{ "hostaddr", &fields->hostaddr },
		{ "hostsvcid", &fields->hostsvcid },
		{ "ns", nsid },
	};
	char *separator = strpbrk(word, ":=");

	if (!separator || !separator[1])
		return weft_fail(error, -EINVAL,
				 "'%.64s' has no value: write key:value, with no space between", word);
	*separator = '\0';
	for (size_t i = 0; i < WEFT_COUNT_OF(keys); i++) {
		if (strcasecmp(word, keys[i].name) != 0)
			continue;
		if (*keys[i].value)
			return weft_fail(error, -EINVAL, "%s is given twice", keys[i].name);
		*keys[i].value = separator + 1;
		return 0;
	}
	return weft_fail(error, -EINVAL,
			 "'%.64s' is not a key: use trtype, adrfam, traddr, trsvcid, subnqn, hostnqn, "
			 "hostaddr, hostsvcid or ns",
			 word);
}

int weft_host_trid_parse(struct weft_host_trid *trid, const char *text, struct weft_error *error)
{
	struct weft_host_trid_fields fields = { 0 };
	char copy[TRID_TEXT_MAX + 1], *rest = NULL;
	const char *nsid = NULL;

	if (snprintf(copy, sizeof(copy), "%s", text) > TRID_TEXT_MAX)
		return weft_fail(error, -EINVAL, "a transport ID can be at most %d bytes long",
				 TRID_TEXT_MAX);
	for (char *word = strtok_r(copy, SPACES, &rest); word; word = strtok_r(NULL, SPACES, &rest)) {
		if (parse_word(word, &fields, &nsid, error))
			return error->code;
	}
	return weft_host_trid_set(trid, &fields, error) ?: nsid ? parse_nsid(&trid->nsid, nsid, error) : 0;
}

struct weft_host_trid_text weft_host_trid_format(const struct weft_host_trid *trid)
{
	struct weft_host_trid_text text;

	if (trid->is_pcie)
		snprintf(text.full, sizeof(text.full), "PCIe %s", trid->pci_address);
	else
		snprintf(text.full, sizeof(text.full), "%s %s", weft_address_format(&trid->address).full,
			 trid->subnqn[0] ? trid->subnqn : WEFT_DISCOVERY_NQN);
	return text;
}
