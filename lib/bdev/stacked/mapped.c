/*
 * An I/O goes to the bases in pieces, which point into its own buffers. One with data takes a step for each
 * extent. One without takes a step for each base, so that deallocating a whole disk costs no more than a
 * strip.
 */
#include "bdev/stacked/mapped.h"

#include "bdev/layer.h"
#include "util/iov.h"
#include "weft/spec/nvme.h"

enum {
	PIECES_AT_ONCE = 64 /* of one I/O, so that small strips cannot make the pool grow far */
};

enum {        /* an I/O's scratch */
	SENT, /* blocks if it has data, and otherwise bases */
	PIECES_OUT,
	STATUS, /* of the first piece to fail, after which no more are sent */
};

static struct weft_bdev_channel *base_channel(const struct weft_mapped_channel *channel, unsigned base)
{
	return channel->stacked.bases[base]->channel;
}

static bool has_data(const struct weft_bdev_io *io)
{
	return weft_bdev_io_reads(io) || io->op == WEFT_BDEV_WRITE;
}

static bool has_more_to_send(const struct weft_mapped_channel *channel, const struct weft_bdev_io *io)
{
	return io->scratch[SENT] < (has_data(io) ? io->blocks : channel->layout.bases) &&
	       !io->scratch[STATUS];
}

/* False if the bases that are left have no part in the I/O. */
static bool find_next_piece(const struct weft_mapped_channel *channel, struct weft_bdev_io *io,
			    struct weft_extent *piece)
{
	uint64_t *sent = &io->scratch[SENT];

	if (has_data(io)) {
		*piece = weft_layout_locate(&channel->layout, io->lba + *sent, io->blocks - *sent);
		return true;
	}
	for (; *sent < channel->layout.bases; ++*sent) {
		*piece = io->op == WEFT_BDEV_FLUSH
				 ? (struct weft_extent){ .base = (unsigned)*sent }
				 : weft_layout_share(&channel->layout, (unsigned)*sent, io->lba, io->blocks);
		if (piece->blocks || io->op == WEFT_BDEV_FLUSH)
			return true;
	}
	return false;
}

static void send_piece(struct weft_mapped_channel *channel, struct weft_bdev_child *child,
		       const struct weft_extent *piece)
{
	struct weft_bdev_io *io = child->parent;

	child->io.lba = piece->lba;
	child->io.blocks = piece->blocks;
	if (has_data(io) && piece->blocks < io->blocks) {
		child->io.iov = child->slice;
		child->io.iov_count = (uint8_t)weft_iov_slice(child->slice, io->iov,
							      io->scratch[SENT] * channel->stacked.block_size,
							      piece->blocks * channel->stacked.block_size);
	}
	io->scratch[SENT] += has_data(io) ? piece->blocks : 1;
	io->scratch[PIECES_OUT]++;
	weft_bdev_submit(base_channel(channel, piece->base), &child->io);
}

static void piece_done(struct weft_bdev_io *child_io);

/* A child is free, so the I/O never stands still. */
static void send_more(struct weft_mapped_channel *channel, struct weft_bdev_io *io)
{
	struct weft_bdev_children *children = &channel->stacked.children;
	struct weft_extent piece;

	while (has_more_to_send(channel, io) && io->scratch[PIECES_OUT] < PIECES_AT_ONCE &&
	       find_next_piece(channel, io, &piece) && weft_bdev_children_available(children))
		send_piece(channel, weft_bdev_child_take(children, io, piece_done), &piece);
}

static void piece_done(struct weft_bdev_io *child_io)
{
	struct weft_bdev_child *child = weft_container_of(child_io, struct weft_bdev_child, io);
	struct weft_bdev_io *io = child->parent;
	struct weft_mapped_channel *channel = weft_bdev_io_channel(io);

	if (!io->scratch[STATUS])
		io->scratch[STATUS] = child_io->status;
	io->scratch[PIECES_OUT]--;
	weft_bdev_child_put(&channel->stacked.children, child);
	if (has_more_to_send(channel, io))
		send_more(channel, io);
	if (!io->scratch[PIECES_OUT])
		weft_bdev_complete_now(io, (uint16_t)io->scratch[STATUS]);
	if (weft_unlikely(!weft_list_empty(&channel->stacked.waiting)))
		weft_stacked_resume_waiting(&channel->stacked);
}

void weft_mapped_submit(void *channel, struct weft_bdev_io *io)
{
	if (!weft_stacked_admit(channel, io))
		return;
	io->scratch[SENT] = io->scratch[PIECES_OUT] = 0;
	io->scratch[STATUS] = WEFT_NVME_SUCCESS;
	send_more(channel, io);
}

/* Asks one base after another about its share of a range. */
struct inquiry {
	struct weft_hole_query of_base, *query;
	const struct weft_mapped_channel *channel;
	unsigned next_base;
};

static void ask_next_base(struct weft_hole_query *of_base)
{
	struct inquiry *inquiry = weft_container_of(of_base, struct inquiry, of_base);
	const struct weft_mapped_channel *channel = inquiry->channel;
	struct weft_hole_query *query = inquiry->query;

	while (of_base->is_hole && inquiry->next_base < channel->layout.bases) {
		struct weft_extent share =
			weft_layout_share(&channel->layout, inquiry->next_base++, query->lba, query->blocks);

		of_base->lba = share.lba;
		of_base->blocks = share.blocks;
		if (share.blocks && weft_bdev_find_hole(base_channel(channel, share.base), of_base))
			return;
	}
	weft_hole_answer(query, channel->stacked.reactor, of_base->is_hole);
	free(inquiry);
}

bool weft_mapped_find_hole(void *state, struct weft_hole_query *query)
{
	const struct weft_mapped_channel *channel = state;

	if (channel->layout.bases == 1) {
		query->lba = weft_layout_locate(&channel->layout, query->lba, query->blocks).lba;
		return weft_bdev_find_hole(base_channel(channel, 0), query);
	}

	struct inquiry *inquiry = malloc(sizeof(*inquiry));

	if (inquiry) {
		*inquiry = (struct inquiry){ { .done = ask_next_base, .is_hole = true }, query, channel };
		ask_next_base(&inquiry->of_base);
	} else {
		weft_hole_answer(query, channel->stacked.reactor, false);
	}
	return true;
}

static struct weft_bdev_channel *find_base(void *state, uint64_t *lba, uint64_t blocks)
{
	const struct weft_mapped_channel *channel = state;
	struct weft_extent extent = weft_layout_locate(&channel->layout, *lba, blocks);

	*lba = extent.lba;
	return extent.blocks == blocks ? base_channel(channel, extent.base) : NULL;
}

void weft_mapped_init_channel(struct weft_mapped_channel *channel, struct weft_bdev_direct direct[2])
{
	const struct weft_stacked *stacked = channel->stacked.stacked;

	channel->layout = stacked->kind->map(stacked);
	for (unsigned op = WEFT_BDEV_READ; op <= WEFT_BDEV_WRITE; op++) {
		direct[op].find_base = find_base;
		for (unsigned i = 0; i < stacked->base_count; i++)
			direct[op].max_blocks = WEFT_MAX(direct[op].max_blocks,
							 base_channel(channel, i)->direct[op].max_blocks);
	}
	/* One base that is read-only makes the bdev so, and direct access is not checked for that. */
	if (stacked->bdev->info.read_only)
		direct[WEFT_BDEV_WRITE].max_blocks = 0;
}
