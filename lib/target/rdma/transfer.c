/* Moving data to and from the host, and responding. */
#include "target/io/memory.h"
#include "target/queue/stall.h"
#include "target/rdma/connection.h"
#include "util/iov.h"

/*
 * For a function with `staged`, which is compiled once for iWARP and once for the rest, who so pay nothing.
 */
#define ALWAYS_INLINE inline __attribute__((always_inline))

/* A READ this large is signalled by itself, so that its write need not wait for the READs behind it. */
enum {
	LONG_READ = 32 << 10
};

static struct weft_rdma_chain *chain_of(const struct weft_rdma_connection *connection)
{
	return &connection->channel->chain;
}

static uint16_t tag_of(const struct weft_rdma_request *rdma)
{
	return rdma->request.index + 1;
}

static ALWAYS_INLINE void release(struct weft_rdma_connection *connection, struct weft_rdma_request *rdma)
{
	struct weft_rdma_counters *counters = &connection->channel->counters;

	connection->queue.answered -= rdma->answered;
	rdma->answered = false;
	weft_counter_add(&counters->requests, 1);
	weft_counter_add(&counters->request_latency_ns,
			 weft_reactor_now_ns(connection->queue.reactor) - rdma->request.arrived_ns);
	weft_request_release(&rdma->request);
}

void weft_rdma_release(struct weft_rdma_connection *connection, struct weft_rdma_request *rdma)
{
	release(connection, rdma);
}

static void post_chain(struct weft_rdma_connection *connection)
{
	weft_rdma_sends_post(&connection->sends, chain_of(connection), &connection->channel->counters.sends);
}

static inline struct ibv_send_wr *add_wr(struct weft_rdma_connection *connection, enum ibv_wr_opcode opcode)
{
	if (weft_unlikely(weft_rdma_chain_full(chain_of(connection))))
		post_chain(connection);
	return weft_rdma_sends_add(&connection->sends, chain_of(connection), opcode);
}

/* Moves on to a descriptor that has data left, and says how much. */
static inline uint32_t next_extent(struct weft_rdma_request *rdma)
{
	while (weft_unlikely(rdma->descriptor_offset == weft_keyed_sgl_length(rdma->descriptor))) {
		rdma->descriptor++;
		rdma->descriptor_offset = 0;
	}
	return weft_keyed_sgl_length(rdma->descriptor) - rdma->descriptor_offset;
}

static inline void aim_at_host(struct ibv_send_wr *wr, const struct weft_rdma_request *rdma)
{
	wr->wr.rdma.remote_addr = rdma->descriptor->address + rdma->descriptor_offset;
	wr->wr.rdma.rkey = weft_keyed_sgl_key(rdma->descriptor);
}

/* One work request: a chunk of one descriptor. False if the ring has no room for it. */
static bool add_staged_transfer(struct weft_rdma_connection *connection, struct weft_rdma_request *rdma,
				enum ibv_wr_opcode opcode)
{
	struct weft_rdma_staging *staging = connection->staging;
	struct weft_request *request = &rdma->request;
	uint32_t length = weft_rdma_staging_room(staging, next_extent(rdma));

	if (!length)
		return false;

	struct ibv_send_wr *wr = add_wr(connection, opcode);
	void *bytes = weft_rdma_staging_take(
		staging, (struct weft_rdma_chunk){ opcode == IBV_WR_RDMA_READ ? request : NULL,
						   rdma->posted_bytes, length, connection->sends.added });

	aim_at_host(wr, rdma);
	weft_rdma_chain_add_sge(chain_of(connection), bytes, length, staging->memory.lkey);
	/* Only a completion frees the chunk. Soft-iWARP would also leave an unsignalled write's pages with
	 * TCP. */
	weft_rdma_sends_signal(&connection->sends, chain_of(connection));
	if (opcode == IBV_WR_RDMA_WRITE) {
		weft_iov_read(request->iov, rdma->posted_bytes, bytes, length);
		request->partly_sent = true;
		if (rdma->posted_bytes + length == request->length)
			weft_request_release_memory(request);
	}
	rdma->descriptor_offset += length;
	rdma->posted_bytes += length;
	return true;
}

/*
 * One work request: as much of one descriptor as lies in one buffer. False if it must wait. A second SGE
 * would enlarge every entry of the send queue, and save only one work request in 256 KiB.
 */
static ALWAYS_INLINE bool add_transfer(struct weft_rdma_connection *connection,
				       struct weft_rdma_request *rdma, enum ibv_wr_opcode opcode, bool staged)
{
	if (staged)
		return add_staged_transfer(connection, rdma, opcode);

	uint32_t lkey = weft_dma_mapping(connection->queue.dma, rdma->request.region)->rdma.lkey;
	struct weft_iov_cursor cursor = { rdma->request.iov, rdma->posted_bytes, next_extent(rdma) };
	struct iovec piece = { 0 };

	weft_iov_next(&cursor, &piece);

	uint32_t length = (uint32_t)piece.iov_len;

	aim_at_host(add_wr(connection, opcode), rdma);
	weft_rdma_chain_add_sge(chain_of(connection), piece.iov_base, length, lkey);
	rdma->descriptor_offset += length;
	rdma->posted_bytes += length;
	return true;
}

static void await_completion(struct weft_rdma_connection *connection, struct weft_rdma_request *rdma)
{
	weft_rdma_sends_tag(&connection->sends, chain_of(connection), tag_of(rdma));
	connection->awaited++;
}

static bool delay(struct weft_rdma_request *rdma, struct weft_counter *delays)
{
	weft_counter_add(delays, !rdma->delayed);
	rdma->delayed = true;
	return false;
}

/* These two return false if the request must wait for the send queue to move. */
static ALWAYS_INLINE bool add_fetch(struct weft_rdma_connection *connection, struct weft_rdma_request *rdma,
				    bool staged)
{
	do {
		if (!weft_rdma_sends_may_read(&connection->sends) ||
		    !add_transfer(connection, rdma, IBV_WR_RDMA_READ, staged))
			return delay(rdma, &connection->channel->counters.delayed_reads);
	} while (rdma->posted_bytes < rdma->request.length);
	weft_list_remove(&rdma->request.link);
	await_completion(connection, rdma);
	if (rdma->request.length >= LONG_READ)
		weft_rdma_sends_signal(&connection->sends, chain_of(connection));
	return true;
}

static ALWAYS_INLINE void add_completion(struct weft_rdma_connection *connection,
					 struct weft_rdma_request *rdma, bool staged)
{
	const struct weft_nvme_sgl *sgl = &rdma->request.cmd.sgl;
	bool invalidate = sgl->id == WEFT_NVME_SGL_KEYED_INVALIDATE && weft_keyed_sgl_length(sgl) &&
			  weft_rdma_can_invalidate(&connection->adapter->device);
	struct ibv_send_wr *wr = add_wr(connection, invalidate ? IBV_WR_SEND_WITH_INV : IBV_WR_SEND);

	wr->invalidate_rkey = invalidate ? weft_keyed_sgl_key(sgl) : 0;
	if (staged)
		wr->wr.rdma.rkey = wr->invalidate_rkey; /* where soft-iWARP's library looks for it */
	wr->send_flags = connection->requests_mr ? 0 : IBV_SEND_INLINE;
	rdma->completion = weft_request_completion(&rdma->request, weft_queue_sqhd(&connection->queue));
	weft_rdma_chain_add_sge(chain_of(connection), &rdma->completion, sizeof(rdma->completion),
				connection->requests_mr ? connection->requests_mr->lkey : 0);
}

static ALWAYS_INLINE bool add_response(struct weft_rdma_connection *connection,
				       struct weft_rdma_request *rdma, bool staged)
{
	struct weft_rdma_counters *counters = &connection->channel->counters;
	struct weft_queue *queue = &connection->queue;
	bool has_data = weft_request_returns_data(&rdma->request);

	while (has_data && rdma->posted_bytes < rdma->request.length) {
		if (weft_rdma_sends_full(&connection->sends) ||
		    !add_transfer(connection, rdma, IBV_WR_RDMA_WRITE, staged))
			return delay(rdma, &counters->delayed_writes);
	}
	if (weft_rdma_sends_full(&connection->sends) || queue->answered == queue->answered_max)
		return delay(rdma, &counters->delayed_sends);
	add_completion(connection, rdma, staged);
	weft_list_remove(&rdma->request.link);
	/* Any other command than I/O may be refused just before a close, which must not overtake the answer.
	 */
	if (has_data || connection->awaits_responses || !rdma->request.is_io) {
		rdma->answered = true;
		queue->answered++;
		await_completion(connection, rdma);
	} else {
		/* Nothing reuses the request, or the completion in it, before the chain is posted. */
		release(connection, rdma);
	}
	return true;
}

/* Work requests complete in order, whichever way their data goes, so there is only one flow to watch. */
unsigned weft_rdma_owed(const struct weft_queue *queue)
{
	const struct weft_rdma_connection *connection = weft_rdma_connection_of(queue);
	bool waits = connection->awaited || !weft_list_empty(&connection->fetches) ||
		     !weft_list_empty(&connection->responses);

	return waits ? 1U << WEFT_TO_HOST : 0;
}

static struct weft_rdma_request *first_of(const struct weft_list *list)
{
	return weft_list_empty(list) ? NULL
				     : weft_rdma_request_of(weft_list_first(list, struct weft_request, link));
}

static ALWAYS_INLINE void flush(struct weft_rdma_connection *connection, bool staged)
{
	struct weft_rdma_channel *channel = connection->channel;
	struct weft_rdma_request *rdma;

	/* Receives go first: a host that sees a response may send its next command at once. */
	int status = weft_rdma_receives_flush(connection->receives, &channel->counters.receives);

	if (connection->queue.disconnected)
		return;
	/* READs go next, or responses could keep them out for ever. Their completion waits for no WRITE. */
	while ((rdma = first_of(&connection->fetches)) && add_fetch(connection, rdma, staged))
		;
	if (channel->chain.awaited)
		weft_rdma_sends_signal(&connection->sends, &channel->chain);
	while ((rdma = first_of(&connection->responses)) && add_response(connection, rdma, staged))
		;
	post_chain(connection);
	weft_stall_watch(&connection->queue);
	if (weft_unlikely(status || connection->sends.refusal))
		weft_queue_break(&connection->queue, "its device refused a work request");
}

void weft_rdma_flush(struct weft_task *task)
{
	flush(weft_container_of(task, struct weft_rdma_connection, flush), false);
}

void weft_rdma_flush_staged(struct weft_task *task)
{
	flush(weft_container_of(task, struct weft_rdma_connection, flush), true);
}

static void enqueue(struct weft_rdma_connection *connection, struct weft_list *list,
		    struct weft_rdma_request *rdma)
{
	rdma->posted_bytes = rdma->descriptor_offset = 0;
	rdma->delayed = false;
	weft_list_append(list, &rdma->request.link);
	if (weft_unlikely(connection->queue.transport->opts.rdma.no_wr_batching))
		connection->flush.run(&connection->flush);
	else
		weft_reactor_flush_later(connection->queue.reactor, &connection->flush);
}

void weft_rdma_fetch_data(struct weft_request *request)
{
	struct weft_rdma_connection *connection = weft_rdma_connection_of(request->queue);

	enqueue(connection, &connection->fetches, weft_rdma_request_of(request));
}

void weft_rdma_respond(struct weft_request *request)
{
	struct weft_rdma_connection *connection = weft_rdma_connection_of(request->queue);

	weft_rdma_release_capsule(request);
	if (weft_unlikely(connection->queue.disconnected))
		weft_rdma_release(connection, weft_rdma_request_of(request));
	else
		enqueue(connection, &connection->responses, weft_rdma_request_of(request));
}

/* Nothing may use a request before its data has been copied out of the ring. */
static ALWAYS_INLINE uint16_t retire(struct weft_rdma_connection *connection, const struct ibv_wc *wc,
				     bool staged)
{
	uint16_t tag = weft_rdma_sends_retire(&connection->sends, wc);

	if (staged)
		weft_rdma_staging_retire(connection->staging, connection->sends.completed);
	return tag;
}

static ALWAYS_INLINE void complete(struct weft_rdma_connection *connection, const struct ibv_wc *wc,
				   bool staged)
{
	struct weft_queue *queue = &connection->queue;
	uint16_t tag;

	queue->stall.moved[WEFT_TO_HOST] = true;
	while ((tag = retire(connection, wc, staged)) != WEFT_RDMA_NO_TAG) {
		struct weft_request *request = weft_queue_request_at(queue, tag - 1U);

		connection->awaited--;
		if (request->waiting_for == WEFT_WAIT_HOST_DATA && queue->state != WEFT_QUEUE_CLOSING)
			weft_request_data_arrived(request);
		else
			release(connection, weft_rdma_request_of(request));
	}
	if (!weft_list_empty(&connection->fetches) || !weft_list_empty(&connection->responses))
		weft_reactor_flush_later(queue->reactor, &connection->flush);
}

void weft_rdma_sends_completed(struct weft_rdma_connection *connection, const struct ibv_wc *wc)
{
	if (weft_unlikely(connection->staging))
		complete(connection, wc, true);
	else
		complete(connection, wc, false);
}
