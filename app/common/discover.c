#include "discover.h"

#include <errno.h>
#include <stdlib.h>

static int select_entries(const struct weft_host_trid *service,
			  const struct weft_nvmf_discovery_entry *entries, int entry_count,
			  struct weft_host_trid *trids, struct weft_error *error)
{
	bool tcp = service->address.trtype == WEFT_TRTYPE_TCP;
	int count = 0;

	for (int i = 0; i < entry_count; i++) {
		if (entries[i].subtype != WEFT_NVMF_SUBTYPE_NVM ||
		    entries[i].trtype != (tcp ? WEFT_NVMF_TRTYPE_TCP : WEFT_NVMF_TRTYPE_RDMA))
			continue;
		trids[count] = *service;
		if (weft_host_trid_from_entry(&trids[count++], &entries[i], error))
			return error->code;
	}
	return count;
}

int discover_subsystems(struct weft_host_ctrlr *ctrlr, struct weft_host_trid **trids,
			struct weft_error *error)
{
	struct weft_nvmf_discovery_entry *entries = NULL;
	int count = weft_host_discover(ctrlr, &entries, error);

	*trids = NULL;
	if (count > 0) {
		*trids = calloc(count, sizeof(**trids));
		count = *trids ? select_entries(&weft_host_get_info(ctrlr)->trid, entries, count, *trids,
						error)
			       : weft_fail(error, -ENOMEM, "out of memory");
	}
	free(entries);
	return count;
}
