#include "target/queue/load.h"

#include "target/queue/context.h"
#include "target/queue/queue.h"

enum {
	COMMAND_BYTES = 12 << 10 /* moving this much data costs about what a command itself does */
};

static struct {
	_Alignas(WEFT_CACHE_LINE) atomic_bool is_awaited;
	atomic_bool is_posted;
	struct weft_msg msg;
} news;

void weft_load_count(struct weft_queue *queue, uint32_t sample_bytes)
{
	struct weft_queue_load *load = &queue->load;
	uint32_t commands = load->lapped + queue->sqhd - load->counted;

	load->counted += commands;
	/* The sample may be what a command asked for and was refused. */
	weft_counter_add(&load->work,
			 (uint64_t)commands * (COMMAND_BYTES + WEFT_MIN(sample_bytes, WEFT_IO_SIZE_MAX)));
	weft_load_announce();
}

static void deliver(struct weft_msg *msg)
{
	news.is_awaited = false;
	news.is_posted = false;
	weft_context.upcalls->on_load();
}

void weft_load_announce(void)
{
	if (news.is_awaited && !atomic_exchange(&news.is_posted, true))
		weft_reactor_post(weft_admin_reactor(), &news.msg, deliver);
}

void weft_load_listen(bool listens)
{
	news.is_awaited = listens;
}
