/* For those who submit to a reactor's AIO context from another thread. `context` is the engine's. */
#pragma once

#include <libaio.h>

#include "bdev/file/engine.h"

/* For the reactor. Afterwards the submission needs only the iocb, and the vectors that it points to. */
void weft_file_aio_prepare(const void *context, struct iocb *iocb, struct weft_bdev_io *io);

/* Any thread. Returns what the engine's `submit` does, and blocks unless every iocb has RWF_NOWAIT. */
int weft_file_aio_start(const void *context, struct iocb **iocbs, unsigned count);
