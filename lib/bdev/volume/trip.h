/* Hosts' I/O that needs more than a lookup. It travels to the store's home reactor, and its status comes
 * back. */
#pragma once

#include "bdev/bdev.h"

/* On the I/O's own reactor. */
void weft_trip_begin(struct weft_bdev_io *io);
