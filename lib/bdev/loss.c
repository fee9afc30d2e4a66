#include "bdev/loss.h"

static void (*watcher)(bool is_over);
static bool (*awaits)(const char *pci_address);

void weft_loss_watch(void (*watch)(bool is_over), bool (*awaits_drive)(const char *pci_address))
{
	watcher = watch;
	awaits = awaits_drive;
}

bool weft_loss_awaits_drive(const char *pci_address)
{
	return awaits && awaits(pci_address);
}

void weft_loss_begin(void)
{
	if (watcher)
		watcher(false);
}

void weft_loss_end(void)
{
	if (watcher)
		watcher(true);
}
