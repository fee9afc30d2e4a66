#include "hosts.h"

#include <inttypes.h>

#include "weft/spec/nvme.h"

enum {
	DEPTH_MAX = 32,
	REQUESTS = DEPTH_MAX + 4, /* the rest are for fibers */
	BUFFER_BYTES = CRASH_IO_BYTES_MAX + WEFT_BDEV_IOV_MAX * WEFT_BDEV_BUFFER_ALIGN,
	SECTORS_MAX = CRASH_IO_BYTES_MAX / WEFT_BDEV_BLOCK_SIZE_MIN,
	UNFILLED = 0xee,
	SEAL = 0x5e,
};

struct request {
	struct crash_io io; /* without an export while it is idle */
	struct sim_actor actor;
	struct weft_msg msg;
	struct weft_reactor *reactor;
	struct weft_bdev *bdev; /* that has its I/O */
	struct iovec iov[WEFT_BDEV_IOV_MAX];
	struct crash_window window;
	struct crash_write write;
	uint32_t versions[SECTORS_MAX]; /* what is read, or compared with */
	uint8_t *loan;                  /* with direct access */
	struct sim_fiber *waiter;
	bool is_unchecked;
	unsigned sealed_vectors;
};

struct crash_hosts crash_hosts;

static struct {
	struct request requests[REQUESTS];
	struct crash_export *exports[CRASH_EXPORTS_MAX];
	unsigned export_count;
	uint32_t last_version;
	bool are_running;
} hosts;

static _Alignas(WEFT_BDEV_BUFFER_ALIGN) uint8_t buffers[REQUESTS][BUFFER_BYTES];
static struct weft_region region = { .base = buffers, .size_bytes = sizeof(buffers) };

static const char *const op_names[] = { "read", "write", "compare", "flush", "deallocate", "write zeroes" };

static void think(struct sim_actor *actor);
static bool choose(struct request *request);
static void begin(struct weft_msg *msg);

uint32_t crash_new_version(void)
{
	return ++hosts.last_version;
}

void crash_nap(uint64_t duration_ns)
{
	weft_admin_unlock();
	sim_sleep(duration_ns);
	weft_admin_lock();
}

/* ---- Exports ---- */

static void let_go(struct crash_export *export)
{
	struct weft_bdev *bdev = export->bdev;
	unsigned index = 0;

	while (hosts.exports[index] != export)
		index++;
	hosts.exports[index] = hosts.exports[--hosts.export_count];
	export->bdev = NULL;
	weft_bdev_close(bdev);
}

static void close_removed(struct weft_msg *msg)
{
	let_go(weft_container_of(msg, struct crash_export, closing));
}

static void close_if_unused(struct crash_export *export)
{
	if (export->is_removed && !export->requests && !export->is_pinned)
		weft_reactor_post(weft_admin_reactor(), &export->closing, close_removed);
}

static void removed(struct weft_bdev_user *user, enum weft_removal reason)
{
	struct crash_export *export = weft_container_of(user, struct crash_export, user);

	export->is_removed = true;
	close_if_unused(export);
}

static void resized(struct weft_bdev_user *user)
{
}

void crash_export_open(struct crash_export *export, struct weft_bdev *bdev)
{
	struct weft_error error;

	export->user = (struct weft_bdev_user){ "a host", resized, removed };
	SIM_REQUIRE(weft_bdev_open(bdev, &export->user, &error) == 0, "%s", error.text);
	export->bdev = bdev;
	export->is_removed = false;
	hosts.exports[hosts.export_count++] = export;
}

void crash_export_pin(struct crash_export *export)
{
	export->is_pinned = true;
}

void crash_export_unpin(struct crash_export *export)
{
	export->is_pinned = false;
	close_if_unused(export);
}

void crash_export_drain(struct crash_export *export)
{
	export->is_paused = true;
	CRASH_AWAIT(!export->requests, "an I/O of %s never ends", export->content.name);
}

void crash_export_close(struct crash_export *export)
{
	crash_export_drain(export);
	if (export->bdev && !export->is_removed)
		let_go(export);
	CRASH_AWAIT(!export->bdev, "%s is never closed", export->content.name);
}

/* ---- One I/O ---- */

static void lay_out_vectors(struct request *request)
{
	struct weft_bdev_io *io = &request->io.bdev_io;
	uint32_t sector_bytes = request->io.export->sector_bytes, left = (uint32_t)io->blocks;
	uint32_t most = sim_one_in(3) ? sim_between(1, WEFT_BDEV_IOV_MAX) : 1;
	uint8_t *buffer = buffers[request - hosts.requests];

	for (io->iov_count = 0; left; io->iov_count++) {
		uint32_t pieces = most - io->iov_count;
		uint32_t sectors = pieces == 1 ? left : sim_between(1, WEFT_MIN(left, 2 * left / pieces + 1));

		request->iov[io->iov_count] = (struct iovec){ buffer, (size_t)sectors * sector_bytes };
		buffer += weft_round_up((size_t)sectors * sector_bytes + 1, WEFT_BDEV_BUFFER_ALIGN);
		left -= sectors;
	}
	io->iov = request->iov;
	io->region = &region;
	request->io.buffer = request->iov[0].iov_base;
	request->io.buffer_bytes = BUFFER_BYTES;
}

/* A late write then shows, and a late read takes garbage. */
static void seal_vectors(struct request *request)
{
	request->sealed_vectors = request->io.bdev_io.iov_count;
	for (unsigned i = 0; i < request->sealed_vectors; i++)
		memset(request->iov[i].iov_base, SEAL, sizeof(uint64_t));
}

static void check_seals(const struct request *request)
{
	for (unsigned i = 0; i < request->sealed_vectors; i++) {
		const uint8_t *bytes = request->iov[i].iov_base;

		SIM_REQUIRE(*bytes == SEAL && memcmp(bytes, bytes + 1, sizeof(uint64_t) - 1) == 0,
			    "a host's buffer was written after its I/O had been answered");
	}
}

void crash_hosts_check_buffers(void)
{
	for (unsigned i = 0; i < REQUESTS; i++)
		check_seals(&hosts.requests[i]);
}

bool crash_hosts_borrow(const void *memory, size_t size)
{
	for (unsigned i = 0; i < REQUESTS; i++) {
		if ((uintptr_t)hosts.requests[i].loan - (uintptr_t)memory < size)
			return true;
	}
	return false;
}

bool crash_hosts_use_only(const struct weft_bdev *bdev)
{
	for (unsigned i = 0; i < REQUESTS; i++) {
		if (hosts.requests[i].bdev && hosts.requests[i].bdev != bdev)
			return false;
	}
	return true;
}

/* Moves `versions` into the vectors, or out of them. */
static void move_data(struct request *request, bool is_read)
{
	const struct weft_bdev_io *io = &request->io.bdev_io;
	uint32_t size = request->io.export->sector_bytes, *version = request->versions;
	uint64_t offset = io->lba * size;

	for (const struct iovec *piece = io->iov; piece < io->iov + io->iov_count; piece++) {
		for (size_t at = 0; at < piece->iov_len; at += size, offset += size, version++) {
			if (is_read)
				*version = crash_version_of((char *)piece->iov_base + at, offset, size);
			else
				crash_stamp((char *)piece->iov_base + at, offset, size, *version);
		}
	}
}

static void check_data(struct request *request)
{
	const struct weft_bdev_io *io = &request->io.bdev_io;
	struct crash_content *content = &request->io.export->content;
	bool may_differ = false;

	if (io->status == WEFT_NVME_SUCCESS) {
		for (uint64_t i = 0; i < io->blocks; i++)
			crash_content_saw(content, &request->window, io->lba + i, request->versions[i],
					  io->flags & WEFT_BDEV_FUA);
		return;
	}
	for (uint64_t i = 0; i < io->blocks; i++)
		may_differ |= crash_content_may_differ(content, &request->window, io->lba + i,
						       request->versions[i]);
	SIM_REQUIRE(may_differ, "a compare with what %s holds at %" PRIu64 " failed", content->name, io->lba);
	SIM_EVENT("compare failed", "%s", content->name);
}

static bool modifies(const struct weft_bdev_io *io)
{
	return WEFT_BDEV_MODIFYING_OPS & 1U << io->op;
}

static void hear(struct request *request)
{
	const struct weft_bdev_io *io = &request->io.bdev_io;
	struct crash_export *export = request->io.export;
	bool is_durable = io->flags & WEFT_BDEV_FUA || !weft_bdev_get_info(request->bdev)->volatile_cache;
	bool differs = io->op == WEFT_BDEV_COMPARE &&
		       (io->status & WEFT_NVME_STATUS_MASK) == WEFT_NVME_COMPARE_FAILURE;

	SIM_TRACE("%s: %s %" PRIu64 "+%" PRIu64 " ends with %#x", export->content.name, op_names[io->op],
		  io->lba, io->blocks, io->status);
	sim_mix(io->status);
	crash_hosts.answers++;
	if (io->op == WEFT_BDEV_READ && !io->status)
		move_data(request, true);
	if (modifies(io))
		crash_write_end(&export->content, &request->write,
				io->status   ? CRASH_FAILED
				: is_durable ? CRASH_DURABLE
					     : CRASH_ANSWERED);
	else if (io->op == WEFT_BDEV_FLUSH && !io->status)
		crash_content_flushed(&export->content, request->io.began_at);
	else if ((!io->status || differs) && !request->is_unchecked)
		check_data(request);
}

static void release(struct request *request)
{
	struct crash_export *export = request->io.export;

	request->io.export = NULL;
	request->bdev = NULL;
	crash_hosts.requests--;
	export->requests--;
	close_if_unused(export);
	if (request->waiter)
		sim_wake(&request->waiter->actor);
}

static void end(struct weft_bdev_io *io)
{
	struct request *request = weft_container_of(io, struct request, io.bdev_io);

	crash_hosts.workload.ended(&request->io);
	if (!crash_hosts.are_deaf)
		hear(request);
	if (weft_bdev_io_reads(io))
		crash_window_close(&request->window);
	if (io->iov_count)
		seal_vectors(request);
	release(request);
	if (request->waiter || !hosts.are_running)
		return;
	request->actor.run = think;
	if (sim_one_in(crash_hosts.workload.pause_odds))
		sim_wake_at(&request->actor,
			    sim.now_ns + (US << crash_hosts.workload.pause_shift << sim_below(14)));
	else if (sim_one_in(2) && choose(request))
		begin(&request->msg);
	else
		sim_wake(&request->actor);
}

static void use_loan(struct request *request)
{
	const struct weft_bdev_io *io = &request->io.bdev_io;
	uint8_t *memory = request->loan;

	for (const struct iovec *piece = io->iov; piece < io->iov + io->iov_count;
	     memory += piece++->iov_len) {
		if (io->op == WEFT_BDEV_READ)
			memcpy(piece->iov_base, memory, piece->iov_len);
		else if (!crash_hosts.are_deaf)
			memcpy(memory, piece->iov_base, piece->iov_len);
	}
	weft_bdev_direct_done(&request->io.bdev_io);
}

static void return_loan(struct weft_msg *msg)
{
	struct request *request = weft_container_of(msg, struct request, msg);

	use_loan(request);
	request->loan = NULL;
	weft_bdev_direct_release(&request->io.bdev_io);
	end(&request->io.bdev_io);
}

static void come_back(struct sim_actor *actor)
{
	struct request *request = weft_container_of(actor, struct request, actor);

	weft_reactor_post(request->reactor, &request->msg, return_loan);
}

/* The data moves late, as a transport's may. */
static bool borrow(struct request *request, struct weft_bdev_channel *channel)
{
	struct weft_bdev_io *io = &request->io.bdev_io;
	struct weft_region *lent;

	if (io->op > WEFT_BDEV_WRITE || sim_one_in(3))
		return false;
	request->loan = weft_bdev_direct_access(channel, io, &lent);
	if (!request->loan)
		return false;
	SIM_EVENT("direct access", "%s", request->io.export->content.name);
	weft_bdev_direct_keep(io);
	request->actor.run = come_back;
	sim_wake_at(&request->actor, sim.now_ns + (sim_one_in(8) ? sim_below(2000) * US : 0));
	return true;
}

static void prepare_data(struct request *request)
{
	const struct weft_bdev_io *io = &request->io.bdev_io;
	const struct crash_content *content = &request->io.export->content;

	check_seals(request);
	request->sealed_vectors = 0;
	lay_out_vectors(request);
	if (io->op == WEFT_BDEV_READ) {
		for (unsigned i = 0; i < io->iov_count; i++)
			memset(io->iov[i].iov_base, UNFILLED, io->iov[i].iov_len);
		return;
	}
	for (uint64_t i = 0; i < io->blocks; i++)
		request->versions[i] = io->op == WEFT_BDEV_WRITE ? request->write.version
								 : crash_content_get(content, io->lba + i);
	if (io->op == WEFT_BDEV_COMPARE && sim_one_in(3)) {
		uint32_t *wrong = &request->versions[sim_below((uint32_t)io->blocks)];

		*wrong = *wrong == CRASH_ZEROES ? crash_new_version() : CRASH_ZEROES;
	}
	move_data(request, false);
}

static void begin(struct weft_msg *msg)
{
	struct request *request = weft_container_of(msg, struct request, msg);
	struct weft_bdev_io *io = &request->io.bdev_io;
	struct crash_export *export = request->io.export;
	struct weft_bdev *bdev = export->routes[weft_reactor_index(request->reactor)] ?: export->bdev;
	struct weft_bdev_channel *channel = weft_bdev_channel(bdev, request->reactor);

	if (crash_hosts.are_deaf) {
		release(request);
		return;
	}
	request->bdev = bdev;
	if (io->op == WEFT_BDEV_UNMAP && !weft_bdev_get_info(bdev)->unmap_reads_zeroes)
		io->op = WEFT_BDEV_WRITE_ZEROES;
	request->io.began_at = crash_now();
	request->io.began_ns = sim.now_ns;
	request->write =
		(struct crash_write){ .first = io->lba,
				      .count = io->blocks,
				      .version = io->op == WEFT_BDEV_WRITE ? crash_new_version() : 0 };
	SIM_TRACE("%s: %s %" PRIu64 "+%" PRIu64 " begins, flags %u, v%u", export->content.name,
		  op_names[io->op], io->lba, io->blocks, io->flags, request->write.version);
	if (modifies(io))
		crash_write_begin(&export->content, &request->write);
	if (weft_bdev_io_reads(io))
		crash_window_open(&export->content, &request->window);
	if (weft_bdev_io_reads(io) || io->op == WEFT_BDEV_WRITE)
		prepare_data(request);
	if (crash_hosts.workload.began)
		crash_hosts.workload.began(&request->io);
	if (!borrow(request, channel))
		weft_bdev_submit(channel, io);
}

static void aim(struct request *request, struct crash_export *export, enum weft_bdev_op op, uint64_t first,
		uint64_t count)
{
	request->io = (struct crash_io){ export, { .done = end, .op = op, .lba = first, .blocks = count } };
	export->requests++;
	crash_hosts.requests++;
}

/* ---- What hosts do by themselves ---- */

static enum weft_bdev_op choose_op(const struct crash_export *export)
{
	const unsigned *weights = crash_hosts.workload.weights;
	unsigned total = 0, op = 0;

	if (export->is_read_only || export->is_cold)
		return SIM_PICK(WEFT_BDEV_READ, WEFT_BDEV_READ, WEFT_BDEV_READ, WEFT_BDEV_COMPARE);
	for (unsigned i = 0; i < WEFT_BDEV_OP_COUNT; i++)
		total += weights[i];
	for (unsigned left = sim_below(total); left >= weights[op]; op++)
		left -= weights[op];
	return op;
}

static uint32_t choose_count(const struct crash_export *export, enum weft_bdev_op op)
{
	const struct crash_workload *workload = &crash_hosts.workload;
	uint32_t unit = workload->unit_bytes, sectors = (uint32_t) export->content.sectors;
	uint32_t bytes = SIM_PICK(512, 4096, 4096, 4096, 8192, unit, unit, 2 * unit, 4 * unit);

	if (sim_one_in(3))
		bytes = sim_between(1, 2 * bytes);
	bytes = WEFT_MIN(bytes, workload->largest_bytes);
	if (op >= WEFT_BDEV_UNMAP && sim_one_in(workload->vast_odds))
		return sim_one_in(3) ? sectors : sim_between(1, sectors);
	return WEFT_MIN(WEFT_MAX(bytes / export->sector_bytes, 1U), sectors);
}

static uint64_t choose_first(const struct crash_export *export, uint32_t count)
{
	uint32_t step = SIM_PICK(1, 4096, 4096, crash_hosts.workload.unit_bytes) / export->sector_bytes ?: 1;
	uint64_t last = export->content.sectors - count, first = sim_below((uint32_t)last + 1);

	if (sim_one_in(crash_hosts.workload.collision_odds)) {
		first = export->last_sector + sim_below(16);
		first -= WEFT_MIN(first, 8U);
	}
	return WEFT_MIN(first - first % step, last);
}

static struct crash_export *choose_export(void)
{
	struct crash_export *export = crash_hosts.favourite;

	if (!hosts.export_count)
		return NULL;
	if (!export || !export->bdev || sim_one_in(2))
		export = hosts.exports[sim_below(hosts.export_count)];
	for (unsigned i = 0; i < 2 && export->is_read_only; i++)
		export = hosts.exports[sim_below(hosts.export_count)];
	return export->is_paused || export->is_removed || !export->content.sectors ? NULL : export;
}

static bool choose(struct request *request)
{
	const struct crash_workload *workload = &crash_hosts.workload;
	struct crash_export *export = choose_export();

	if (!export)
		return false;

	enum weft_bdev_op op = choose_op(export);
	uint64_t count = choose_count(export, op), first = choose_first(export, (uint32_t)count);

	if (op == WEFT_BDEV_WRITE && sim_one_in(workload->sequential_odds)) {
		first = export->next_sector < export->content.sectors ? export->next_sector : 0;
		count = sim_one_in(4) ? count : workload->largest_bytes / export->sector_bytes;
		count = WEFT_MIN(count, export->content.sectors - first);
		export->next_sector = first + count;
	}
	export->last_sector = first;
	aim(request, export, op, op == WEFT_BDEV_FLUSH ? 0 : first, op == WEFT_BDEV_FLUSH ? 0 : count);
	if (op != WEFT_BDEV_FLUSH && op != WEFT_BDEV_UNMAP && sim_one_in(workload->fua_odds))
		request->io.bdev_io.flags |= WEFT_BDEV_FUA;
	if (op == WEFT_BDEV_WRITE_ZEROES && sim_one_in(2))
		request->io.bdev_io.flags |= WEFT_BDEV_MAY_UNMAP;
	return true;
}

static void think(struct sim_actor *actor)
{
	struct request *request = weft_container_of(actor, struct request, actor);

	if (!hosts.are_running)
		return;
	if (choose(request))
		weft_reactor_post(request->reactor, &request->msg, begin);
	else
		sim_wake_at(actor, sim.now_ns + (US << sim_between(4, 12)));
}

void crash_hosts_start(void)
{
	hosts.are_running = true;
	for (struct request *request = hosts.requests; request < hosts.requests + crash_hosts.workload.depth;
	     request++) {
		if (!request->io.export) {
			request->actor.run = think;
			sim_wake(&request->actor);
		}
	}
}

void crash_hosts_stop(void)
{
	hosts.are_running = false;
	for (struct request *request = hosts.requests; request < hosts.requests + DEPTH_MAX; request++) {
		if (!request->io.export)
			sim_cancel(&request->actor);
	}
}

void crash_hosts_init(const struct crash_workload *workload)
{
	memset(&hosts, 0, sizeof(hosts));
	crash_hosts = (struct crash_hosts){ .workload = *workload };
	for (unsigned i = 0; i < REQUESTS; i++) {
		sim_actor_init(&hosts.requests[i].actor, "host", think);
		hosts.requests[i].reactor = weft_reactor_at(i % weft_reactor_count());
	}
}

/* ---- What fibers ask for ---- */

static bool run(struct request *request, struct crash_export *export, enum weft_bdev_op op, uint64_t first,
		uint64_t count)
{
	uint64_t deadline_ns = sim.now_ns + (crash_hosts.workload.patience_ns ?: CRASH_PATIENCE_NS);

	if (!export->bdev || export->is_removed)
		return false;
	aim(request, export, op, first, count);
	weft_reactor_post(request->reactor, &request->msg, begin);
	weft_admin_unlock();
	while (request->io.export) {
		SIM_REQUIRE(sim.now_ns < deadline_ns, "a %s of %s never ends", op_names[op],
			    export->content.name);
		sim_park(deadline_ns);
	}
	weft_admin_lock();
	return !crash_hosts.are_deaf && !request->io.bdev_io.status;
}

static struct request *take_request(bool is_unchecked)
{
	struct request *request = &hosts.requests[DEPTH_MAX];

	while (request->waiter)
		request++;
	request->waiter = sim_self;
	request->is_unchecked = is_unchecked;
	return request;
}

bool crash_export_run(struct crash_export *export, enum weft_bdev_op op, uint64_t first, uint64_t count)
{
	struct request *request = take_request(false);
	bool is_well = run(request, export, op, first, count);

	request->waiter = NULL;
	return is_well;
}

/* With `content`, it counts the sectors that differ from that. */
static bool cover(struct crash_export *export, enum weft_bdev_op op, const struct crash_content *content,
		  uint64_t *differences)
{
	struct request *request = take_request(content);
	uint64_t sectors = export->content.sectors;
	uint64_t step = op >= WEFT_BDEV_UNMAP ? sectors : CRASH_IO_BYTES_MAX / export->sector_bytes;
	bool is_well = true;

	if (op == WEFT_BDEV_FLUSH)
		is_well = run(request, export, op, 0, 0);
	for (uint64_t first = 0; first < sectors && is_well && op != WEFT_BDEV_FLUSH; first += step) {
		uint64_t count = WEFT_MIN(step, sectors - first);

		is_well = run(request, export, op, first, count);
		for (uint64_t i = 0; content && i < count; i++)
			*differences += request->versions[i] != crash_content_get(content, first + i);
	}
	request->waiter = NULL;
	return is_well;
}

bool crash_export_cover(struct crash_export *export, enum weft_bdev_op op)
{
	return cover(export, op, NULL, NULL);
}

bool crash_export_equals(struct crash_export *export, const struct crash_content *content, bool *is_equal)
{
	uint64_t differences = 0;
	bool is_well = cover(export, WEFT_BDEV_READ, content, &differences);

	*is_equal = !differences;
	return is_well;
}
