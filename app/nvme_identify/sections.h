/* What a controller says of itself, as text on standard output. */
#pragma once

#include "weft/host.h"

void print_controller(const struct weft_host_ctrlr_info *info);
void print_namespace(const struct weft_host_ns *ns);
void print_health(const struct weft_nvme_smart_log *log);
void print_discovery_entry(int number, const struct weft_nvmf_discovery_entry *entry);
