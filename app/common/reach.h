/* The flags that say which controllers a tool uses, and how it reaches them. */
#pragma once

#include "flags.h"
#include "weft/host.h"

extern const struct flag reach_flags[];

struct reach {
	struct weft_host_trid trids[WORDS_MAX];
	unsigned count;
	struct weft_host_opts opts;
	uint64_t timeout_ms; /* for any one command */
};

/* After flags_parse(). With `or_all_drives`, no -r means every PCIe drive that is bound for user space. */
int reach_resolve(struct reach *reach, bool or_all_drives, struct weft_error *error);

/* Takes hugepages only if some device will do DMA. Undone by weft_env_stop(). */
int reach_start_memory(const struct reach *reach, uint64_t mem_size_mib, struct weft_error *error);

#define REACH_HELP                                                                                           \
	"A TRID has trtype (TCP, RDMA or PCIe) and traddr. Fabrics also take trsvcid, adrfam, subnqn, "      \
	"hostnqn\n"                                                                                          \
	"and hostaddr; without subnqn, the discovery service is asked. ns:N picks one namespace. -r may "    \
	"be\n"                                                                                               \
	"repeated. With no device named, every PCIe drive that weft-setup has bound is used.\n"
