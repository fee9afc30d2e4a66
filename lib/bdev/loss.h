/* Tells disks and paths that go by themselves from those that are deleted. Admin context. */
#pragma once

#include <stdbool.h>

/* `watch` is called just before each loss and just after, in one hold of the admin lock. NULL for none. */
void weft_loss_watch(void (*watch)(bool is_over), bool (*awaits_drive)(const char *pci_address));

/* Whether the watcher will attach this drive again, under its old name. */
bool weft_loss_awaits_drive(const char *pci_address);

/* Around whatever removes them. */
void weft_loss_begin(void);
void weft_loss_end(void);
