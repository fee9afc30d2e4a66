#include "bdev/file/engine_choice.h"

#include "bdev/file/kernel.h"
#include "util/log.h"

/* Without RWF_NOWAIT a submission could block the reactor, so the only other way is a worker's. */
static bool may_use_ring(const struct weft_file_disk *disk)
{
	if (!disk->file.direct || disk->opts.workers_only)
		return false;
	if (!weft_file_nowait_endangers_mirror("", &disk->file))
		return true;
	weft_log_limited(WEFT_LOG_NOTICE,
			 "bdev %s: worker threads do its I/O, because this kernel may damage an md mirror "
			 "that is given RWF_NOWAIT; Linux 6.16 does not",
			 disk->opts.name);
	return false;
}

/* The engines differ only in speed, and a saved configuration should load wherever its files are. */
int weft_file_choose_engine(struct weft_file_disk *disk, struct weft_error *error)
{
	disk->uses_ring = may_use_ring(disk);
	disk->may_use_submitters = disk->uses_ring && weft_file_blocking_aio_is_async(&disk->file);

	bool can_freeze = !disk->file.is_device && !disk->opts.read_only && disk->uses_ring;
	bool uring_helps = can_freeze && weft_file_uring_minds_a_freeze();
	struct weft_error cause;

	disk->engine = uring_helps ? WEFT_FILE_URING : disk->opts.engine;
	if (disk->engine == WEFT_FILE_URING && weft_file_rings_get(WEFT_FILE_URING, &cause)) {
		weft_log_limited(WEFT_LOG_WARNING, "bdev %s uses libaio instead: %s", disk->opts.name,
				 cause.text);
		disk->engine = WEFT_FILE_AIO;
	}
	disk->ring_takes_writes = !can_freeze || (uring_helps && disk->engine == WEFT_FILE_URING);
	if (!disk->ring_takes_writes)
		weft_log_limited(
			WEFT_LOG_NOTICE,
			"bdev %s: worker threads do its writes, because only the io_uring of Linux 6.12 "
			"or an updated stable kernel can start one without waiting for a frozen file "
			"system",
			disk->opts.name);
	return disk->engine == WEFT_FILE_AIO ? weft_file_rings_get(WEFT_FILE_AIO, error) : 0;
}
