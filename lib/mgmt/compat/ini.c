/* The INI file that SPDK read until 20.10: which sections there are, and in what order they take effect. */
#include "mgmt/compat/ini.h"

#include <ctype.h>
#include <strings.h>

#include "host/pcie/scan.h"
#include "rpc/write.h"
#include "util/common.h"
#include "util/index.h"
#include "util/nearest.h"

#define QUEUE_KEYS " MaxQueuesPerSession MaxQueueDepth InCapsuleDataSize MaxIOSize "
#define ACCESS_KEYS " NQN AllowAnyHost Host "

enum {
	US_PER_SECOND = 1000000
};

static void put_option(struct weft_config *config, const struct weft_ini_line *line,
		       const struct weft_ini_option *option, struct weft_buffer *out)
{
	uint64_t number;
	bool on;

	switch (option->type) {
	case WEFT_INI_TEXT:
		weft_json_put_string(out, option->parameter, line->values[0]);
		break;
	case WEFT_INI_SWITCH:
		if (weft_ini_switch(config, line, &on))
			weft_json_put_bool(out, option->parameter, on);
		break;
	case WEFT_INI_RESET_OR_NONE:
		if (weft_ini_switch(config, line, &on))
			weft_json_put_string(out, option->parameter, on ? "reset" : "none");
		break;
	case WEFT_INI_NUMBER:
	case WEFT_INI_SECONDS_AS_US:
		if (weft_ini_number(config, line, 0, &number))
			weft_json_put_uint(out, option->parameter,
					   option->type == WEFT_INI_NUMBER ? number : number * US_PER_SECOND);
		break;
	}
}

bool weft_ini_put_options(struct weft_config *config, const struct weft_ini_section *section,
			  const struct weft_ini_option *options, struct weft_buffer *out)
{
	bool has_any = false;

	for (const struct weft_ini_option *option = options; option->key; option++) {
		const struct weft_ini_line *line = weft_ini_single(config, section, option->key);

		if (!line)
			continue;
		has_any = true;
		put_option(config, line, option, out);
	}
	return has_any;
}

bool weft_ini_get_number(struct weft_config *config, const struct weft_ini_section *section, const char *key,
			 uint64_t *number)
{
	const struct weft_ini_line *line = weft_ini_single(config, section, key);

	if (line)
		return weft_ini_number(config, line, 0, number);
	if (!*number && !weft_ini_next(section, key, NULL))
		weft_config_problem(config, &section->place, "%s is missing", key);
	return *number;
}

static void limit_drives(struct weft_config *config, const struct weft_ini_section *section, const char *key,
			 int (*limit)(const char *address, struct weft_error *error))
{
	struct weft_error error;

	for (const struct weft_ini_line *line = NULL; (line = weft_ini_next(section, key, line));) {
		if (weft_ini_has_values(config, line, 1, 1, "one PCI address") && !config->client &&
		    limit(line->values[0], &error))
			weft_config_problem(config, &line->place, "%s", error.text);
	}
}

static void read_global(struct weft_config *config, const struct weft_ini_section *section)
{
	const struct weft_ini_line *mask = weft_ini_single(config, section, "ReactorMask");
	const struct weft_ini_line *no_pci = weft_ini_single(config, section, "NoPci");
	bool on;

	if (mask && !config->cpumask && !(config->cpumask = strdup(mask->values[0])))
		weft_config_keep(config, NULL);
	if (no_pci && weft_ini_switch(config, no_pci, &on) && on && !config->client)
		weft_pcie_block_all();
	limit_drives(config, section, "PciWhitelist", weft_pcie_allow);
	limit_drives(config, section, "PciBlacklist", weft_pcie_block);
	weft_list_for_each(line, &section->lines, struct weft_ini_line, link) {
		if (line->is_read)
			config->flags_place = section->place;
	}
	if (config->client && config->flags_place.line == section->place.line)
		weft_config_remark(config, &section->place, "skipped, as the target has started: %s",
				   WEFT_CONFIG_FLAGS_ADVICE);
}

/* One without a reader belongs to another of SPDK's programs, or only tunes it. */
static const struct kind {
	const char *name; /* digits may follow it */
	weft_ini_reader *read;
	/* Each between spaces: */
	const char *keys;   /* those that the reader asks for */
	const char *tuning; /* those without effect */
	const char *lacked; /* the kind of bdev that it makes, if weft has none such */
} kinds[] = {
	{ "Global", read_global, " ReactorMask NoPci PciWhitelist PciBlacklist ",
	  " TpointGroupMask SharedMemoryID LogFacility Comment " },
	{ "Malloc", weft_ini_malloc, " NumberOfLuns LunSizeInMB BlockSize " },
	{ "Null", weft_ini_null, " Dev " },
	{ "AIO", weft_ini_aio, " AIO " },
	{ "URING", weft_ini_uring, " URING " },
	{ "Nvme", weft_ini_nvme,
	  " TransportId HostNQN Timeout TimeoutUsec ActionOnTimeout HotplugEnable HotplugPollRate BDF "
	  "ResetControllerOnTimeout NvmeTimeoutValue ",
	  " AdminPollRate IOPollRate DelayCmdSubmit RetryCount NvmeRetryCount ClaimAllDevices "
	  "UnbindFromKernel " },
	{ "Ceph", weft_ini_ceph, " Ceph " },
	{ "BdevError", weft_ini_error, " BdevError " },
	{ "Split", weft_ini_split, " Split " },
	{ "Passthru", weft_ini_passthru, " PT " },
	{ "RAID", weft_ini_raid, " Name RaidLevel StripSize NumDevices Devices " },
	{ "QoS", weft_ini_qos, " Limit_IOPS Limit_BPS Limit_BWPS Limit_Read_BPS Limit_Write_BPS " },
	{ "Nvmf", weft_ini_nvmf, QUEUE_KEYS "MaxSubsystems AdminCmdPassthruIdentifyCtrlr ",
	  " AcceptorPollRate AcceptorCore ConnectionScheduler IOUnitSize MaxConnectionsPerSession "
	  "ResetControllerOnTimeout NvmeTimeoutValue " },
	{ "Transport", weft_ini_transport,
	  QUEUE_KEYS "Type MaxAQDepth MaxSRQDepth NoSRQ C2HSuccess SockPriority DifInsertOrStrip ",
	  " IOUnitSize NumSharedBuffers BufCacheSize " },
	{ "Subsystem", weft_ini_subsystem, ACCESS_KEYS "SN MN MaxNamespaces Namespace Listen Mode ",
	  " Core NVMe " },
	{ "Pmem", .lacked = "Pmem" },
	{ "crypto", .lacked = "AES-CBC crypto" },
	{ "OCF", .lacked = "OCF" },
	{ "Ftl", .lacked = "FTL" },
	{ "iSCSI_Initiator", .lacked = "iSCSI" },
	{ "VirtioUser", .lacked = "virtio" },
	{ "VirtioPci", .lacked = "virtio" },
	{ "Vmd", .lacked = "VMD" },
	{ "Bdev" },
	{ "Rpc" },
	{ "Ioat" },
	{ "Gpt" },
	{ "Blobfs" },
	{ "iSCSI" },
	{ "PortalGroup" },
	{ "InitiatorGroup" },
	{ "TargetNode" },
	{ "AuthGroup" },
	{ "VhostScsi" },
	{ "VhostBlk" },
	{ "VhostNvme" },
};

static const struct kind *kind_of(const struct weft_ini_section *section)
{
	for (const struct kind *kind = kinds; kind < kinds + WEFT_COUNT_OF(kinds); kind++) {
		size_t length = strlen(kind->name);

		if (strncasecmp(section->name, kind->name, length) == 0 &&
		    !section->name[length + strspn(section->name + length, "0123456789")])
			return kind;
	}
	return NULL;
}

static bool is_among(const char *key, const char *keys)
{
	char word[64];

	snprintf(word, sizeof(word), " %.60s ", key);
	return keys && !strchr(key, ' ') && strcasestr(keys, word);
}

static const char *nearer_key(struct weft_nearest *nearest, const struct kind *kind)
{
	const char *key = weft_nearest_offer_words(nearest, kind->keys ?: "");

	return weft_nearest_offer_words(nearest, kind->tuning ?: "") ?: key;
}

static void refuse_key(struct weft_config *config, const struct weft_ini_line *line, const struct kind *kind)
{
	struct weft_nearest nearest = weft_nearest_to(line->key);
	const char *meant = nearer_key(&nearest, kind);
	const struct kind *home = kind;
	char advice[128] = "";

	for (const struct kind *other = kinds; other < kinds + WEFT_COUNT_OF(kinds); other++) {
		const char *key = nearer_key(&nearest, other);

		if (key) {
			meant = key;
			home = other;
		}
	}
	if (meant && home == kind)
		snprintf(advice, sizeof(advice), ": did you mean %.*s?", (int)strcspn(meant, " "), meant);
	else if (meant)
		snprintf(advice, sizeof(advice), ": did you mean %.*s, which belongs in [%s]?",
			 (int)strcspn(meant, " "), meant, home->name);
	weft_config_problem(config, &line->place, "weft knows no such key in [%s]%s", kind->name, advice);
}

/* SPDK 16.06 alone had these. */
static bool is_for_netmasks(const struct weft_ini_section *section)
{
	return weft_ini_next(section, "Netmask", NULL) || weft_ini_next(section, "Mapping", NULL);
}

static void refuse_section(struct weft_config *config, const struct weft_ini_section *section)
{
	struct weft_nearest nearest = weft_nearest_to(section->name);
	const char *meant = NULL;

	while (nearest.edits && nearest.length > 1 &&
	       isdigit((unsigned char)nearest.letters[nearest.length - 1]))
		nearest.length--;
	for (const struct kind *kind = kinds; kind < kinds + WEFT_COUNT_OF(kinds); kind++) {
		if (weft_nearest_offer(&nearest, kind->name, strlen(kind->name)))
			meant = kind->name;
	}
	if (is_for_netmasks(section))
		weft_config_problem(config, &section->place,
				    "weft cannot admit hosts by Netmask: list their NQNs in a [Subsystem]");
	else if (meant)
		weft_config_problem(config, &section->place, "weft has no such section: did you mean [%s]?",
				    meant);
	else
		weft_config_problem(config, &section->place,
				    "weft has no such section: see doc/migrating.md");
}

/* The values of the lines that name a bdev in order to use it. */
static void find_used_names(struct weft_config *config, const struct weft_list *sections,
			    struct weft_index *names)
{
	weft_list_for_each(section, sections, struct weft_ini_section, link) {
		weft_list_for_each(line, &section->lines, struct weft_ini_line, link) {
			unsigned count = is_among(line->key, " Devices ")
						 ? line->count
						 : is_among(line->key, " Namespace Split PT BdevError ") &&
							   line->count;

			for (unsigned i = 0; i < count; i++) {
				if (weft_index_add_copy(names, line->values[i]))
					weft_config_keep(config, NULL);
			}
		}
	}
}

/* Its bases count too, as without their cipher or cache they hold other data than hosts wrote. */
static void refuse_if_used(struct weft_config *config, const struct weft_ini_section *section,
			   const struct kind *kind, const struct weft_index *used)
{
	weft_list_for_each(line, &section->lines, struct weft_ini_line, link) {
		for (unsigned i = 0; i < line->count; i++) {
			if (weft_index_find(used, line->values[i]))
				weft_config_problem(
					config, &line->place,
					"weft has no %s bdevs, but the file uses %.80s: see doc/migrating.md",
					kind->lacked, line->values[i]);
		}
	}
}

/* A line that has strayed from a subsystem is not skipped with the rest. */
static void skip(struct weft_config *config, const struct weft_ini_section *section, const struct kind *kind)
{
	weft_list_for_each(line, &section->lines, struct weft_ini_line, link) {
		if (is_among(line->key, ACCESS_KEYS))
			refuse_key(config, line, kind);
	}
	if (kind->lacked)
		weft_config_remark(config, &section->place, "skipped, as weft has no %s bdevs", kind->lacked);
	else
		weft_config_remark(config, &section->place,
				   "skipped, as it does not concern an NVMe-oF target's disks");
}

static void account_for_the_rest(struct weft_config *config, const struct weft_ini_section *section,
				 const struct kind *kind)
{
	char idle[256] = "";

	weft_list_for_each(line, &section->lines, struct weft_ini_line, link) {
		if (line->is_read)
			continue;
		if (is_among(line->key, kind->tuning))
			snprintf(strchr(idle, '\0'), sizeof(idle) - strlen(idle), "%s%s", idle[0] ? ", " : "",
				 line->key);
		else if (is_among(line->key, kind->keys))
			weft_config_problem(config, &line->place, "an earlier line has set this already");
		else
			refuse_key(config, line, kind);
	}
	if (idle[0])
		weft_config_remark(config, &section->place, "accepted, but without effect: %s", idle);
}

static void read_kind(struct weft_config *config, const struct weft_list *sections, const struct kind *wanted)
{
	weft_list_for_each(section, sections, struct weft_ini_section, link) {
		const struct kind *kind = kind_of(section);

		if (kind != wanted)
			continue;
		if (kind->read) {
			kind->read(config, section);
			account_for_the_rest(config, section, kind);
		} else {
			skip(config, section, kind);
		}
	}
}

void weft_config_add_ini(struct weft_config *config, char *text)
{
	struct weft_list sections = WEFT_LIST_INIT(sections);
	struct weft_index used = { 0 };

	weft_ini_parse(config, text, &sections);
	find_used_names(config, &sections, &used);
	weft_list_for_each(section, &sections, struct weft_ini_section, link) {
		const struct kind *kind = kind_of(section);

		if (!kind)
			refuse_section(config, section);
		else if (kind->lacked)
			refuse_if_used(config, section, kind, &used);
	}
	weft_index_free_copies(&used);
	/* It makes each Listen line imply its transport. */
	weft_config_add(config, &(struct weft_place){ .line = 1 }, &weft_method_set_nvmf_target_options,
			NULL);
	for (const struct kind *kind = kinds; kind < kinds + WEFT_COUNT_OF(kinds); kind++)
		read_kind(config, &sections, kind);
	weft_ini_free(&sections);
}
