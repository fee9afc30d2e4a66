#include "reach.h"

#include <errno.h>

#include "env/env.h"
#include "host/pcie/scan.h"
#include "util/common.h"
#include "util/log.h"

enum {
	CONNECT_TIMEOUT_MS = 10000
};

static struct {
	struct words transports, allowed_drives;
	unsigned header_digest, data_digest, allow_uio, no_huge;
	uint64_t kato_ms, srq_size, timeout_s;
	const char *key_files[WEFT_SECRET_ROLES];
} given = { .timeout_s = 30 };

const struct flag reach_flags[] = {
	{ "transport", 'r', "TRID", "'trtype:TCP traddr:IP trsvcid:PORT subnqn:NQN'; see below",
	  .list = &given.transports },
	{ "enable-tcp-hdgst", 'H', NULL, "TCP header digests", .times = &given.header_digest },
	{ "enable-tcp-ddgst", 'I', NULL, "TCP data digests", .times = &given.data_digest },
	{ "psk-path", 0, "FILE", "connect by TLS, with this pre-shared key",
	  .text = &given.key_files[WEFT_PSK] },
	{ "dhchap-key", 0, "FILE", "authenticate with this key", .text = &given.key_files[WEFT_DHCHAP_KEY] },
	{ "dhchap-ctrlr-key", 0, "FILE", "make the target authenticate too, with this one",
	  .text = &given.key_files[WEFT_DHCHAP_CTRLR_KEY] },
	{ "rdma-srq-size", 0, "COUNT", "share this many RDMA receives on each core (0: no sharing)",
	  .number = &given.srq_size, 0, 65535 },
	{ "keepalive", 'k', "MS", "the keep-alive timeout (10000)", .number = &given.kato_ms, 1000, 3600000 },
	{ "timeout", 0, "SECONDS", "give up on a command that takes this long (30)",
	  .number = &given.timeout_s, 1, 3600 },
	{ "allowed-pci-addr", 'b', "ADDRESS", "use no PCIe drives but these", .list = &given.allowed_drives },
	{ "allow-uio", 0, NULL, "use drives on uio_pci_generic, which can write to any memory",
	  .times = &given.allow_uio },
	{ "no-huge", 0, NULL, "use ordinary pages even if hugepages are free", .times = &given.no_huge },
	{ "shmem-grp-id", 'i', "ID", "no memory is shared with other processes" },
	{ "mem-single-seg", 'g', NULL, "the memory layout needs no tuning" },
	{ NULL },
};

static int find_drives(struct reach *reach, struct weft_error *error)
{
	struct weft_host_trid *drives = NULL;
	int count = weft_pcie_scan(&drives, error);

	if (count == 0)
		count = weft_fail(error, -ENODEV,
				  "no PCIe drive is bound for user space: run weft-setup, or name a "
				  "target with -r");
	if (count > WORDS_MAX)
		count = weft_fail(error, -E2BIG, "there are more than %d drives: pick some with -b",
				  WORDS_MAX);
	if (count > 0) {
		memcpy(reach->trids, drives, count * sizeof(*drives));
		reach->count = count;
	}
	free(drives);
	return WEFT_MIN(count, 0);
}

int reach_resolve(struct reach *reach, bool or_all_drives, struct weft_error *error)
{
	reach->timeout_ms = given.timeout_s * 1000;
	reach->opts = (struct weft_host_opts){
		.connect_timeout_ms = WEFT_MIN(reach->timeout_ms, CONNECT_TIMEOUT_MS),
		.admin_timeout_ms = reach->timeout_ms,
		.kato_ms = given.kato_ms,
		.header_digest = given.header_digest,
		.data_digest = given.data_digest,
		.rdma_srq_size = given.srq_size,
		.allow_physical_dma = given.allow_uio,
	};
	for (enum weft_secret_role role = 0; role < WEFT_SECRET_ROLES; role++) {
		if (given.key_files[role] &&
		    weft_secret_read(&reach->opts.secrets[role], given.key_files[role], error))
			return error->code;
	}
	for (unsigned i = 0; i < given.allowed_drives.count; i++) {
		if (weft_pcie_allow(given.allowed_drives.items[i], error))
			return error->code;
	}
	for (reach->count = 0; reach->count < given.transports.count; reach->count++) {
		if (weft_host_trid_parse(&reach->trids[reach->count], given.transports.items[reach->count],
					 error))
			return error->code;
	}
	return !reach->count && or_all_drives ? find_drives(reach, error) : 0;
}

int reach_start_memory(const struct reach *reach, uint64_t mem_size_mib, struct weft_error *error)
{
	bool dma = false;

	for (unsigned i = 0; i < reach->count; i++)
		dma |= reach->trids[i].is_pcie || reach->trids[i].address.trtype == WEFT_TRTYPE_RDMA;
	weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_WARNING);
	weft_log_set_level(WEFT_LOG_SYSLOG, WEFT_LOG_DISABLED);
	return weft_env_start(
		&(struct weft_env_opts){ .no_huge = !dma || given.no_huge, .mem_size_mib = mem_size_mib },
		error);
}
