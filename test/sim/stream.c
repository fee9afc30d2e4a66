/* TCP: bytes arrive late and in pieces of any size, and sends and receives fall short. */
#include <errno.h>

#include "sock/handover.h"
#include "system.h"

enum side {
	HOST,
	TARGET,
};

enum {
	HANDSHAKE_BYTES = 128 /* a new socket always has room for these */
};

/* The memory of a zero-copy send is read only as its bytes cross, so reusing it too soon spoils them. */
struct zerocopy_send {
	struct weft_list link;
	const uint8_t *memory;
	uint64_t begin, end; /* in the stream */
	uint32_t sequence;
};

/* One end of a connection, and the bytes that it has sent. Its actor carries those across. */
struct end {
	struct weft_sock sock;
	struct sim_descriptor descriptor;
	struct weft_watch watch;
	struct sim_actor actor, acknowledger;
	struct stream *stream;
	struct end *other;
	bool open, closed, close_is_reset;
	bool other_has_finished, has_sent, fell_short;
	int error;
	uint8_t *bytes;                /* twice the window */
	size_t read, arrived, written; /* offsets in them, in that order */
	uint64_t discarded;            /* bytes of the stream before them */
	struct weft_list zerocopy_sends;
	uint32_t finished; /* what `sock.zerocopy_done` is to become */
};

struct stream {
	struct sim_cable cable;
	struct end ends[2];
	struct weft_address address;
	bool established;
	struct weft_list link, backlog_link;
};

struct listener {
	struct sim_descriptor descriptor;
	struct weft_address address;
	struct weft_list link, backlog;
};

static struct {
	struct weft_list streams, listeners;
	size_t window;
	uint32_t split_odds, short_odds, slowness;
	bool has_zerocopy;
} net;

void sim_streams_start(void)
{
	weft_list_init(&net.streams);
	weft_list_init(&net.listeners);
	net.window =
		sim_one_in(16) ? sim_between(HANDSHAKE_BYTES, 2000) : SIM_PICK(5000, 20000, 65536, 262144);
	net.split_odds = SIM_PICK(0, 2, 4, 16);
	net.short_odds = SIM_PICK(0, 3, 8, 32);
	net.slowness = SIM_PICK(0, 0, 1, 3);
	net.has_zerocopy = !sim_one_in(4);
}

void sim_streams_finish(void)
{
	weft_list_for_each(stream, &net.streams, struct stream, link) {
		__real_free(stream->ends[HOST].bytes);
		__real_free(stream->ends[TARGET].bytes);
	}
}

static struct end *end_of(struct weft_sock *sock)
{
	struct end *end = weft_container_of(sock, struct end, sock);

	SIM_REQUIRE(end->open, "a socket was used after it was closed");
	return end;
}

static size_t room_in(const struct end *end)
{
	return end->stream->established ? net.window - (end->written - end->read) : 0;
}

static void update(struct end *end)
{
	bool readable = end->other->read < end->other->arrived || end->other_has_finished;
	unsigned events =
		(readable ? WEFT_WATCH_READ : 0) | (room_in(end) > net.window / 3 ? WEFT_WATCH_WRITE : 0);

	if (end->error)
		events = WEFT_WATCH_READ | WEFT_WATCH_WRITE | WEFT_WATCH_HANGUP;
	if (end->finished != end->sock.zerocopy_done)
		events |= WEFT_SOCK_ZEROCOPY_DONE;
	if (end->open)
		sim_descriptor_set(&end->descriptor, events);
}

static void tell(struct end *end)
{
	update(end);
	if (end == &end->stream->ends[HOST])
		sim_cable_tell_host(&end->stream->cable);
}

static void acknowledge_later(struct end *end)
{
	if (!weft_list_empty(&end->zerocopy_sends))
		sim_wake(&end->acknowledger);
}

static void break_end(struct end *end, int error)
{
	end->error = end->error ?: error;
	end->written = end->arrived;
	acknowledge_later(end);
	tell(end);
}

/* Anywhere, but mostly where the headers and digests are. */
static size_t cut(size_t length)
{
	size_t near = sim_between(1, WEFT_MIN(length, 80));

	switch (sim_below(3)) {
	case 0:
		return near;
	case 1:
		return length - near + 1;
	default:
		return sim_between(1, length);
	}
}

static struct listener *listener_at(const struct weft_address *address)
{
	weft_list_for_each(listener, &net.listeners, struct listener, link) {
		if (weft_address_equal(&listener->address, address))
			return listener;
	}
	return NULL;
}

static void establish(struct stream *stream)
{
	struct listener *listener = listener_at(&stream->address);

	if (!listener) {
		break_end(&stream->ends[HOST], -ECONNREFUSED);
		return;
	}
	stream->established = true;
	weft_list_append(&listener->backlog, &stream->backlog_link);
	sim_descriptor_set(&listener->descriptor, WEFT_WATCH_READ);
	tell(&stream->ends[HOST]);
}

static void arrive(struct end *end, size_t length)
{
	uint64_t from = end->discarded + end->arrived;

	weft_list_for_each(send, &end->zerocopy_sends, struct zerocopy_send, link) {
		uint64_t begin = WEFT_MAX(send->begin, from), stop = WEFT_MIN(send->end, from + length);

		if (begin < stop)
			memcpy(end->bytes + (begin - end->discarded), send->memory + (begin - send->begin),
			       stop - begin);
	}
	end->arrived += length;
}

/* Those whose bytes have crossed, or never will. */
static void finish_zerocopy_sends(struct sim_actor *actor)
{
	struct end *end = weft_container_of(actor, struct end, acknowledger);

	end->finished = end->sock.zerocopy_sent;
	weft_list_for_each_safe(send, &end->zerocopy_sends, struct zerocopy_send, link) {
		if (!end->error && send->end > end->discarded + end->arrived) {
			end->finished = send->sequence - 1;
			break;
		}
		weft_list_remove(&send->link);
	}
	update(end);
}

static void carry_bytes(struct end *end)
{
	size_t length = end->written - end->arrived;

	if (sim_one_in(net.split_odds)) {
		length = cut(length);
		SIM_EVENT("stream split", "%zu of %zu bytes arrive", length, end->written - end->arrived);
	}
	arrive(end, length);
	acknowledge_later(end);
	tell(end->other);
	if (end->arrived < end->written || end->closed)
		sim_wake(&end->actor);
}

static void carry(struct sim_actor *actor)
{
	struct end *end = weft_container_of(actor, struct end, actor);

	if (!sim_cable_carries(&end->stream->cable, actor))
		return;
	if (!end->stream->established) {
		if (!end->closed && !end->error)
			establish(end->stream);
	} else if (end->arrived < end->written && end->other->closed) {
		/* What the other end sent before it closed comes ahead of its reset. */
		arrive(end->other, end->other->written - end->other->arrived);
		break_end(end, -EPIPE);
	} else if (end->arrived < end->written) {
		carry_bytes(end);
	} else if (end->error || end->close_is_reset) {
		break_end(end->other, -ECONNRESET);
	} else if (end->closed) {
		end->other->other_has_finished = true;
		tell(end->other);
	}
}

static void reset(struct sim_cable *cable)
{
	struct end *end = &weft_container_of(cable, struct stream, cable)->ends[sim_below(2)];

	break_end(end, -ECONNRESET);
	sim_wake(&end->actor);
}

static void watch_ready(struct weft_watch *watch, unsigned events)
{
	struct end *end = weft_container_of(watch, struct end, watch);

	if (events & WEFT_SOCK_ZEROCOPY_DONE) {
		end->sock.zerocopy_done = end->finished;
		update(end);
	}
	end->sock.ready(end->sock.owner, events);
}

static int stream_start(struct weft_sock *sock, struct weft_waitset *waitset)
{
	return weft_waitset_add(waitset, &end_of(sock)->watch, WEFT_WATCH_READ);
}

static void stream_stop(struct weft_sock *sock)
{
	struct end *end = end_of(sock);

	weft_waitset_remove(end->descriptor.waitset, &end->watch);
}

static void stream_want(struct weft_sock *sock, unsigned events)
{
	struct end *end = end_of(sock);

	weft_waitset_change(end->descriptor.waitset, &end->watch, events);
}

static ssize_t stream_receive(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	struct end *end = end_of(sock), *from = end->other;
	size_t before = from->read;

	if (from->read == from->arrived)
		return end->error ?: end->other_has_finished ? 0 : -EAGAIN;
	for (unsigned i = 0; i < count; i++) {
		size_t length = WEFT_MIN(iov[i].iov_len, from->arrived - from->read);

		memcpy(iov[i].iov_base, from->bytes + from->read, length);
		from->read += length;
	}

	size_t received = from->read - before;
	bool was_full = !(from->descriptor.events & WEFT_WATCH_WRITE);

	SIM_TRACE("socket %d receives %zu bytes", end->descriptor.fd & 0xffff, received);
	sim_mix(received);
	update(end);
	if (was_full && !end->stream->cable.severed)
		tell(from);
	return (ssize_t)received;
}

static size_t stream_count_arrived(struct weft_sock *sock)
{
	const struct end *from = end_of(sock)->other;

	SIM_EVENT("large write to memory", "%zu bytes have arrived", from->arrived - from->read);
	return from->arrived - from->read;
}

static void make_room(struct end *end)
{
	if (!end->bytes)
		end->bytes = __real_malloc(2 * net.window);
	if (end->read < end->written && end->read < net.window)
		return;
	memmove(end->bytes, end->bytes + end->read, end->written - end->read);
	end->written -= end->read;
	end->arrived -= end->read;
	end->discarded += end->read;
	end->read = 0;
}

static size_t bytes_to_take(struct end *end, const struct iovec *iov, unsigned count)
{
	size_t offered = 0;

	for (unsigned i = 0; i < count; i++)
		offered += iov[i].iov_len;

	size_t length = WEFT_MIN(offered, room_in(end));

	/* Never twice running, or a host that polls its admin queue seldom could miss its Keep Alive. */
	end->fell_short = length && end->has_sent && !end->fell_short && sim_one_in(net.short_odds);
	if (end->fell_short) {
		length = cut(length) - 1;
		sim_cable_tell_host(&end->stream->cable);
	}
	if (length < offered)
		SIM_EVENT("short send", "%zu of %zu bytes", length, offered);
	end->has_sent |= length > 0;
	return length;
}

static void send_in_place(struct end *end, const void *memory, size_t length, uint32_t sequence)
{
	struct zerocopy_send *send = sim_allocate(sizeof(*send));
	uint64_t begin = end->discarded + end->written;

	SIM_EVENT("sent without a copy", "%zu bytes", length);
	*send = (struct zerocopy_send){
		.memory = memory, .begin = begin, .end = begin + length, .sequence = sequence
	};
	weft_list_append(&end->zerocopy_sends, &send->link);
	end->sock.zerocopy_sent = sequence;
}

static ssize_t take(struct end *end, const struct iovec *iov, unsigned count, bool zerocopy)
{
	uint32_t sequence = end->sock.zerocopy_sent + 1;

	if (end->error)
		return end->error;

	size_t taken = bytes_to_take(end, iov, count);

	if (!taken)
		return 0;
	make_room(end);
	for (size_t left = taken, length; left; left -= length, iov++) {
		length = WEFT_MIN(iov->iov_len, left);
		if (zerocopy && iov->iov_len >= WEFT_SOCK_ZEROCOPY_MIN)
			send_in_place(end, iov->iov_base, length, sequence);
		else
			memcpy(end->bytes + end->written, iov->iov_base, length);
		end->written += length;
	}
	SIM_TRACE("socket %d sends %zu bytes", end->descriptor.fd & 0xffff, taken);
	update(end);
	sim_wake(&end->actor);
	return (ssize_t)taken;
}

static ssize_t stream_send(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	return take(end_of(sock), iov, count, false);
}

static ssize_t stream_send_zerocopy(struct weft_sock *sock, const struct iovec *iov, unsigned count)
{
	return take(end_of(sock), iov, count, net.has_zerocopy);
}

static bool stream_abandon(struct weft_sock *sock)
{
	struct end *end = end_of(sock);

	stream_stop(sock);
	sock->zerocopy_done = end->finished;
	if (sock->zerocopy_done == sock->zerocopy_sent)
		return true;
	SIM_EVENT("zero-copy sends abandoned", "socket %d", end->descriptor.fd & 0xffff);
	break_end(end, -ECONNRESET);
	sim_wake(&end->actor);
	return false;
}

static void stream_close(struct weft_sock *sock)
{
	struct end *end = end_of(sock);

	SIM_REQUIRE(sock->zerocopy_done == sock->zerocopy_sent,
		    "a socket was closed while it had zero-copy sends under way");
	SIM_TRACE("socket %d closes", end->descriptor.fd & 0xffff);
	stream_stop(sock);
	sim_descriptor_close(&end->descriptor);
	end->open = false;
	end->closed = true;
	if (end == &end->stream->ends[HOST]) {
		end->written = end->arrived;
		end->close_is_reset = !sim_one_in(4);
		weft_list_remove(&end->stream->cable.link);
	}
	/* Bytes that nobody will read bring a reset, which frees a sender that waits for room. */
	end->close_is_reset |= end->other->read < end->other->arrived;
	sim_wake(&end->actor);
}

static const struct weft_sock_ops stream_ops = {
	.start = stream_start,
	.stop = stream_stop,
	.want = stream_want,
	.receive = stream_receive,
	.send = stream_send,
	.count_arrived = stream_count_arrived,
	.close = stream_close,
	.send_zerocopy = stream_send_zerocopy,
	.abandon = stream_abandon,
};

static struct weft_sock *open_end(struct end *end)
{
	sim_descriptor_open(&end->descriptor);
	end->watch = (struct weft_watch){ end->descriptor.fd, watch_ready };
	end->sock.ops = &stream_ops;
	end->sock.local = end->sock.peer = end->stream->address;
	end->open = true;
	update(end);
	return &end->sock;
}

struct weft_sock *weft_sock_connect(const struct weft_address *address, const struct weft_address *source,
				    struct weft_error *error)
{
	if (sim_refuses("a socket")) {
		weft_fail(error, -EMFILE, "cannot make a socket");
		return NULL;
	}

	struct stream *stream = sim_allocate(sizeof(*stream));

	sim_cable_init(&stream->cable, reset);
	stream->address = *address;
	weft_list_append(&net.streams, &stream->link);
	for (enum side side = HOST; side <= TARGET; side++) {
		struct end *end = &stream->ends[side];

		end->stream = stream;
		end->other = &stream->ends[!side];
		sim_actor_init(&end->actor, "network", carry);
		end->actor.slowness = net.slowness;
		sim_actor_init(&end->acknowledger, "network", finish_zerocopy_sends);
		end->acknowledger.slowness = net.slowness + 3;
		weft_list_init(&end->zerocopy_sends);
	}
	sim_wake(&stream->ends[HOST].actor);
	return open_end(&stream->ends[HOST]);
}

static void listener_closed(struct sim_descriptor *descriptor)
{
	struct listener *listener = weft_container_of(descriptor, struct listener, descriptor);

	weft_list_remove(&listener->link);
	weft_list_for_each(stream, &listener->backlog, struct stream, backlog_link) {
		stream->ends[TARGET].closed = stream->ends[TARGET].close_is_reset = true;
		sim_wake(&stream->ends[TARGET].actor);
	}
}

int weft_sock_listen(const struct weft_address *address, const struct weft_sock_opts *opts,
		     struct weft_error *error)
{
	SIM_REQUIRE(!listener_at(address), "one address was listened on twice");
	if (sim_refuses("a listening socket"))
		return weft_fail(error, -EMFILE, "cannot make a socket");

	struct listener *listener = sim_allocate(sizeof(*listener));

	sim_descriptor_open(&listener->descriptor);
	listener->descriptor.closed = listener_closed;
	listener->address = *address;
	weft_list_init(&listener->backlog);
	weft_list_append(&net.listeners, &listener->link);
	return listener->descriptor.fd;
}

int weft_sock_accept(int fd, const struct weft_sock_opts *opts, struct weft_sock **sock)
{
	struct listener *listener = weft_container_of(sim_descriptor_of(fd), struct listener, descriptor);

	if (weft_list_empty(&listener->backlog))
		return -EAGAIN;
	if (sim_refuses("an accepted socket"))
		return -EMFILE;

	struct stream *stream = weft_list_first(&listener->backlog, struct stream, backlog_link);

	weft_list_remove(&stream->backlog_link);
	if (weft_list_empty(&listener->backlog))
		sim_descriptor_set(&listener->descriptor, 0);
	*sock = open_end(&stream->ends[TARGET]);
	return 0;
}

/* No story has TLS, so the target never calls these two. The real ones would bring in the real waitsets. */
ssize_t weft_sock_peek(struct weft_sock *sock, uint8_t *byte)
{
	SIM_REQUIRE(false, "a connection was suspected of TLS");
	return -EIO;
}

struct weft_sock *weft_sock_without_tls(struct weft_sock *sock)
{
	SIM_REQUIRE(false, "a connection was accepted for TLS");
	return sock;
}

/* Nor has any a successor. */
void weft_sock_pack(struct weft_sock *sock, struct weft_parcel *out)
{
	sim_fail("a connection was handed over");
}

struct weft_sock *weft_sock_unpack(struct weft_note note, struct weft_error *error)
{
	sim_fail("a connection was taken over");
}
