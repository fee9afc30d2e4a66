/* Random 4 KiB reads through the PCIe driver and the software drive, for `make bench-pcie` to count. */
#include <stdio.h>
#include <stdlib.h>

#include "../unit/support/soft_nvme_rig.h"

enum {
	READ_BYTES = 4096,
	DEPTH_MAX = 1024,
};

static struct soft_rig rig;
static struct soft_rig_io ios[DEPTH_MAX];
static unsigned long to_submit, succeeded;

static void submit(struct weft_host_io *io)
{
	uint64_t place = --to_submit * 2654435761U % (SOFT_RIG_NS_BYTES / READ_BYTES);

	weft_host_io_set_rw(io, &rig.ns, WEFT_NVME_READ, place * (READ_BYTES / 512), 0);
	weft_host_submit(rig.qpair, io);
}

static void on_done(struct weft_host_io *io)
{
	succeeded += io->status == WEFT_NVME_SUCCESS;
	if (to_submit)
		submit(io);
}

/* Counting is turned on by this name. */
static __attribute__((noinline)) void counted_reads(unsigned long depth)
{
	for (unsigned long i = 0; i < depth; i++)
		submit(&ios[i].io);
	weft_host_qpair_flush(rig.qpair);
	while (weft_host_qpair_poll(rig.qpair))
		;
}

int main(int argc, char **argv)
{
	unsigned long depth = argc == 3 ? strtoul(argv[1], NULL, 10) : 0;
	unsigned long count = argc == 3 ? strtoul(argv[2], NULL, 10) : 0;

	if (depth < 1 || depth > DEPTH_MAX || count < depth) {
		fprintf(stderr, "usage: pcie_reads DEPTH COUNT\n");
		return EXIT_FAILURE;
	}
	soft_rig_start(&rig, &(struct soft_rig_opts){ .drive.mdts = 5, .depth = DEPTH_MAX });
	for (unsigned long i = 0; i < depth; i++) {
		soft_rig_add_piece(&rig, &ios[i], i * READ_BYTES, READ_BYTES);
		ios[i].io.done = on_done;
	}
	to_submit = count;
	counted_reads(depth);
	soft_rig_stop(&rig);
	return succeeded == count ? EXIT_SUCCESS : EXIT_FAILURE;
}
