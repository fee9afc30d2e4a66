/* The software drive's view of memory, and its reading of PRPs and SGLs. */
#include <errno.h>

#include "soft_nvme_parts.h"

#define FIRST_BUS_ADDRESS (UINT64_C(1) << 40)

enum {
	PAGE_BYTES = WEFT_NVME_PAGE_SIZE
};

/* Bus addresses are never used twice, so a late access to a freed region is caught. */
struct window {
	struct weft_list link;
	const struct weft_region *region;
	uint64_t address;
	char *memory;
	size_t length;
};

/* Returns the offset from our addresses to the drive's. */
static uint64_t open_window(struct soft_nvme *drive, const struct weft_region *region, char *memory,
			    size_t length)
{
	struct window *window = malloc(sizeof(*window));
	uint64_t address =
		FIRST_BUS_ADDRESS + drive->next_bus_address + (uintptr_t)memory % WEFT_DMA_EXTENT_BYTES;

	SOFT_NVME_EXPECT(window);
	*window = (struct window){ .region = region, .address = address, .memory = memory, .length = length };
	weft_list_append(&drive->windows, &window->link);
	drive->next_bus_address += weft_round_up(length, WEFT_DMA_EXTENT_BYTES) + 2 * WEFT_DMA_EXTENT_BYTES;
	return address - (uintptr_t)memory;
}

static uint64_t *scatter(struct soft_nvme *drive, const struct weft_region *region)
{
	uint64_t *offsets = calloc(region->size_bytes / WEFT_DMA_EXTENT_BYTES + 2, sizeof(*offsets));

	SOFT_NVME_EXPECT(offsets);
	for (size_t at = 0, extent = 0, length; at < region->size_bytes; at += length) {
		char *memory = (char *)region->base + at;

		length = WEFT_MIN(WEFT_DMA_EXTENT_BYTES - (uintptr_t)memory % WEFT_DMA_EXTENT_BYTES,
				  region->size_bytes - at);
		offsets[extent++] = open_window(drive, region, memory, length);
	}
	return offsets;
}

static int map(struct weft_dma_domain *domain, const struct weft_region *region,
	       struct weft_dma_mapping *mapping)
{
	struct soft_nvme *drive = weft_container_of(domain, struct soft_nvme, domain);
	int status = 0;

	pthread_mutex_lock(&drive->mutex);
	if (drive->faults & SOFT_NVME_UNMAPPABLE)
		status = -ENOMEM;
	else if (drive->opts.scattered)
		mapping->bus.offsets = scatter(drive, region);
	else
		mapping->bus.offset = open_window(drive, region, region->base, region->size_bytes);
	pthread_mutex_unlock(&drive->mutex);
	return status;
}

static void unmap(struct weft_dma_domain *domain, const struct weft_region *region,
		  struct weft_dma_mapping *mapping)
{
	struct soft_nvme *drive = weft_container_of(domain, struct soft_nvme, domain);

	pthread_mutex_lock(&drive->mutex);
	weft_list_for_each_safe(window, &drive->windows, struct window, link) {
		if (window->region == region) {
			weft_list_remove(&window->link);
			free(window);
		}
	}
	pthread_mutex_unlock(&drive->mutex);
	free(mapping->bus.offsets);
}

static int explain(int status, struct weft_error *error)
{
	return weft_fail(error, status, "the software drive was told not to map memory");
}

const struct weft_dma_domain soft_nvme_domain = { .map = map, .unmap = unmap, .explain = explain };

void *soft_nvme_reach(struct soft_nvme *drive, uint64_t address, size_t length)
{
	weft_list_for_each(window, &drive->windows, struct window, link) {
		uint64_t offset = address - window->address;

		if (offset < window->length && length <= window->length - offset)
			return window->memory + offset;
	}
	soft_nvme_die("DMA to stay within mapped memory", __FILE__, __LINE__);
}

struct transfer {
	struct soft_nvme *drive;
	bool to_host;
	char *data;
	size_t left;
};

static void move(struct transfer *transfer, uint64_t address, size_t length)
{
	void *memory = soft_nvme_reach(transfer->drive, address, length);

	SOFT_NVME_EXPECT(address % 4 == 0 && length && length <= transfer->left);
	if (transfer->to_host)
		memcpy(memory, transfer->data, length);
	else
		memcpy(transfer->data, memory, length);
	transfer->data += length;
	transfer->left -= length;
}

static void move_page(struct transfer *transfer, uint64_t address)
{
	SOFT_NVME_EXPECT(address % PAGE_BYTES == 0);
	move(transfer, address, WEFT_MIN(transfer->left, PAGE_BYTES));
}

/* A list that went past the end of its page would have to be chained, which the driver never does. */
static void follow_prps(struct transfer *transfer, uint64_t first, uint64_t second)
{
	move(transfer, first, WEFT_MIN(transfer->left, PAGE_BYTES - first % PAGE_BYTES));

	size_t count = (transfer->left + PAGE_BYTES - 1) / PAGE_BYTES;

	if (count == 1)
		move_page(transfer, second);
	if (count <= 1)
		return;
	SOFT_NVME_EXPECT(second % sizeof(uint64_t) == 0);
	SOFT_NVME_EXPECT(second % PAGE_BYTES + count * sizeof(uint64_t) <= PAGE_BYTES);

	const uint64_t *list = soft_nvme_reach(transfer->drive, second, count * sizeof(*list));

	transfer->drive->stats.prp_lists++;
	for (size_t i = 0; i < count; i++)
		move_page(transfer, list[i]);
}

static void follow_sgl(struct transfer *transfer, const struct weft_nvme_sgl *first)
{
	const struct weft_nvme_sgl *blocks = first;
	size_t count = 1;

	SOFT_NVME_EXPECT(transfer->drive->opts.sgls);
	transfer->drive->stats.sgl_commands++;
	if (first->id == WEFT_NVME_SGL_LAST_SEGMENT) {
		SOFT_NVME_EXPECT(first->length % sizeof(*blocks) == 0);
		blocks = soft_nvme_reach(transfer->drive, first->address, first->length);
		count = first->length / sizeof(*blocks);
		transfer->drive->stats.sgl_segments++;
	}
	for (size_t i = 0; i < count; i++) {
		SOFT_NVME_EXPECT(blocks[i].id == WEFT_NVME_SGL_DATA_BLOCK);
		move(transfer, blocks[i].address, blocks[i].length);
	}
}

void soft_nvme_transfer(struct soft_nvme *drive, const struct weft_nvme_cmd *cmd, void *data, size_t length)
{
	struct transfer transfer = { drive, cmd->opcode & WEFT_NVME_CTRLR_TO_HOST, data, length };

	if (cmd->flags & WEFT_NVME_CMD_PSDT_MASK)
		follow_sgl(&transfer, &cmd->sgl);
	else
		follow_prps(&transfer, cmd->sgl.address, cmd->sgl.keyed);
	SOFT_NVME_EXPECT(transfer.left == 0);
}
