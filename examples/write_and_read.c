/*
 * Writes one block through the host library, reads it back and compares. It overwrites block 0.
 *
 *	build/examples/write_and_read 'trtype:TCP traddr:127.0.0.1 trsvcid:4420 subnqn:nqn... ns:1'
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <weft/host.h>

enum {
	TIMEOUT_S = 10
};

struct disk {
	struct weft_host_ctrlr *ctrlr;
	struct weft_host_ns ns;
	struct weft_region *region; /* two blocks: one to write from and one to read into */
	struct weft_host_qpair *qpair;
	/* The library has these until the I/O is done or the queue pair is destroyed. */
	struct weft_host_io io;
	struct iovec iov;
};

/* Runs inside a poll. A program with many I/Os in flight would submit the next one here. */
static void done(struct weft_host_io *io)
{
	printf("%s: %s\n", io->cmd.opcode == WEFT_NVME_READ ? "read" : "write",
	       weft_nvme_status_name(io->status));
}

static int transfer(struct disk *disk, uint8_t opcode, void *block, struct weft_error *error)
{
	time_t deadline = time(NULL) + TIMEOUT_S;

	disk->iov = (struct iovec){ block, disk->ns.block_size };
	disk->io = (struct weft_host_io){
		.iov = &disk->iov, .length = disk->ns.block_size, .region = disk->region, .done = done
	};
	weft_host_io_set_rw(&disk->io, &disk->ns, opcode, 0, 0);
	weft_host_submit(disk->qpair, &disk->io);
	while (weft_host_qpair_busy(disk->qpair)) {
		weft_host_qpair_poll(disk->qpair);
		if (weft_host_qpair_failure(disk->qpair))
			return (*error = *weft_host_qpair_failure(disk->qpair)).code;
		if (weft_host_tend(disk->ctrlr, error) < 0)
			return error->code;
		if (time(NULL) > deadline)
			return weft_fail(error, -ETIMEDOUT, "no answer within %d s", TIMEOUT_S);
	}
	return disk->io.status ? weft_fail(error, -EIO, "the command failed") : 0;
}

static int write_and_read(struct disk *disk, struct weft_error *error)
{
	char *written = disk->region->base, *read = written + disk->ns.block_size;

	snprintf(written, disk->ns.block_size, "Hello from weft");
	if (transfer(disk, WEFT_NVME_WRITE, written, error) || transfer(disk, WEFT_NVME_READ, read, error))
		return error->code;
	if (memcmp(written, read, disk->ns.block_size) != 0)
		return weft_fail(error, -EILSEQ, "the block that was read differs from the one written");
	printf("block 0 says: %s\n", read);
	return 0;
}

static bool open_disk(struct disk *disk, const char *where, struct weft_error *error)
{
	struct weft_host_trid trid;

	if (weft_host_trid_parse(&trid, where, error))
		return false;
	disk->ctrlr = weft_host_attach(&trid, &(struct weft_host_opts){ 0 }, error);
	if (!disk->ctrlr || weft_host_identify_ns(disk->ctrlr, trid.nsid ? trid.nsid : 1, &disk->ns, error))
		return false;
	if (disk->ns.unusable) {
		weft_fail(error, -EINVAL, "the namespace %s", disk->ns.unusable);
		return false;
	}
	disk->region = weft_region_create(2 * (size_t)disk->ns.block_size, WEFT_NUMA_ANY, 0, error);
	if (!disk->region)
		return false;
	disk->qpair = weft_host_qpair_create(disk->ctrlr, &(struct weft_host_qpair_opts){ 0 }, error);
	return disk->qpair != NULL;
}

static void close_disk(struct disk *disk)
{
	struct weft_list unfinished = WEFT_LIST_INIT(unfinished);
	struct weft_error error;

	/* Until this succeeds, the device may write to the region. */
	if (disk->qpair && weft_host_qpair_destroy(disk->qpair, &unfinished, &error))
		return;
	weft_region_destroy(disk->region);
	if (disk->ctrlr)
		weft_host_detach(disk->ctrlr);
}

int main(int argc, char **argv)
{
	struct disk disk = { 0 };
	struct weft_error error;

	if (argc != 2) {
		fprintf(stderr, "usage: %s 'trtype:... traddr:... ns:1'   (overwrites block 0)\n", argv[0]);
		return 2;
	}

	bool failed = !open_disk(&disk, argv[1], &error) || write_and_read(&disk, &error);

	if (failed)
		fprintf(stderr, "%s\n", error.text);
	close_disk(&disk);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
