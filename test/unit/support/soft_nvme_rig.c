#include "soft_nvme_rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void require(bool succeeded, const struct weft_error *error)
{
	if (succeeded)
		return;
	fprintf(stderr, "%s\n", error->text);
	abort();
}

void soft_rig_fill_with_noise(void *memory, size_t length)
{
	static uint64_t state = 1;

	for (size_t at = 0; at < length; at += sizeof(uint32_t)) {
		state = state * 6364136223846793005U + 1442695040888963407U;
		memcpy((char *)memory + at, &(uint32_t){ state >> 32 }, sizeof(uint32_t));
	}
}

void soft_rig_attach(struct soft_rig *rig, const struct soft_rig_opts *opts)
{
	struct weft_error error;

	rig->ctrlr = soft_nvme_attach(rig->drive, &opts->host, &error);
	require(rig->ctrlr && weft_host_identify_ns(rig->ctrlr, 1, &rig->ns, &error) == 0, &error);
	rig->qpair = weft_host_qpair_create(rig->ctrlr,
					    &(struct weft_host_qpair_opts){ .depth = opts->depth }, &error);
	require(rig->qpair, &error);
}

void soft_rig_start(struct soft_rig *rig, const struct soft_rig_opts *opts)
{
	uint32_t block_size = opts->block_size ?: 512;
	struct weft_error error;

	rig->region = weft_region_create(SOFT_RIG_REGION_BYTES, WEFT_NUMA_ANY, 0, &error);
	require(rig->region, &error);
	rig->memory = rig->region->base;
	rig->drive = soft_nvme_create(&opts->drive);
	rig->media = soft_nvme_add_ns(rig->drive, 1, SOFT_RIG_NS_BYTES / block_size, block_size,
				      opts->stripe_blocks);
	soft_rig_fill_with_noise(rig->media, SOFT_RIG_NS_BYTES);
	soft_rig_attach(rig, opts);
}

unsigned soft_rig_destroy_qpair(struct soft_rig *rig)
{
	struct weft_list unfinished = WEFT_LIST_INIT(unfinished);
	struct weft_error error;
	unsigned count = 0;

	require(weft_host_qpair_destroy(rig->qpair, &unfinished, &error) == 0, &error);
	rig->qpair = NULL;
	weft_list_for_each(io, &unfinished, struct weft_host_io, link)
		count++;
	return count;
}

void soft_rig_stop(struct soft_rig *rig)
{
	if (rig->qpair)
		soft_rig_destroy_qpair(rig);
	if (rig->ctrlr)
		weft_host_detach(rig->ctrlr);
	if (rig->drive)
		soft_nvme_destroy(rig->drive);
	weft_region_destroy(rig->region);
	*rig = (struct soft_rig){ 0 };
}

void soft_rig_add_piece(struct soft_rig *rig, struct soft_rig_io *io, size_t offset, size_t length)
{
	io->iov[io->pieces++] = (struct iovec){ rig->memory + offset, length };
	io->io.iov = io->iov;
	io->io.region = rig->region;
	io->io.length += (uint32_t)length;
}

static void count_completion(struct weft_host_io *io)
{
	weft_container_of(io, struct soft_rig_io, io)->completions++;
}

void soft_rig_submit(struct soft_rig *rig, struct soft_rig_io *io, uint8_t opcode, uint64_t lba)
{
	weft_host_io_set_rw(&io->io, &rig->ns, opcode, lba, io->flags);
	io->io.done = count_completion;
	io->completions = 0;
	weft_host_submit(rig->qpair, &io->io);
}

void soft_rig_settle(struct soft_rig *rig)
{
	weft_host_qpair_flush(rig->qpair);
	while (weft_host_qpair_poll(rig->qpair))
		;
}
