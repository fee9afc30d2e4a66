/* Compare. Every namespace has it, since one may move to a bdev that does not. */
#include "bdev/backend.h"
#include "target/io/io.h"
#include "util/iov.h"
#include "util/undumped.h"

static void compared(struct weft_bdev_io *io)
{
	weft_io_finish(weft_io_request_of(io), io->status);
}

static void read_for_comparison(struct weft_bdev_io *io)
{
	if (io->status == WEFT_NVME_SUCCESS &&
	    !weft_bdev_io_matches(io, 0, io->expected, weft_io_request_of(io)->length))
		io->status = WEFT_REFUSE(WEFT_NVME_COMPARE_FAILURE);
	weft_undumped_free((void *)io->expected);
	compared(io);
}

void weft_compare_execute(struct weft_request *request, struct weft_ns *ns)
{
	struct weft_bdev_io *io = &request->io.bdev;

	weft_io_begin(request, ns);
	io->done = compared;
	if (!(weft_bdev_channel_info(request->io.channel->bdev)->ops & 1U << WEFT_BDEV_COMPARE)) {
		void *expected = weft_undumped_alloc(request->length);

		if (!expected) {
			weft_io_finish(request, WEFT_NVME_INTERNAL_ERROR);
			return;
		}
		weft_iov_read(request->iov, 0, expected, request->length);
		io->expected = expected;
		io->op = WEFT_BDEV_READ;
		io->done = read_for_comparison;
	}
	weft_bdev_submit(request->io.channel->bdev, io);
}
