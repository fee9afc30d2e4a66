#include "bdev/loss.h"

static void (*watcher)(bool is_over);

void weft_loss_watch(void (*watch)(bool is_over))
{
	watcher = watch;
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
