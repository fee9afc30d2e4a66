/*
 * Ceph's parts of a live upgrade. After the commit, the two processes each send one byte on a socket of their
 * own: the successor when it has taken every place, and the predecessor when it has closed every image.
 */
#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "bdev/rbd/answerer.h"
#include "bdev/rbd/disk.h"
#include "bdev/reopening.h"
#include "handover/channel.h"
#include "handover/part.h"
#include "util/common.h"
#include "util/thread.h"

#define CONFIRMED_NS (2 * WEFT_NS_PER_SEC)
#define RELIEF_NS (4 * WEFT_NS_PER_SEC)
#define CLOSING_NS (3 * WEFT_NS_PER_SEC)

static void send_byte(int socket)
{
	send(socket, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

static unsigned count_members(void)
{
	unsigned count = 0;

	weft_rbd_for_each_disk(disk)
		count += disk->gateway.is_member;
	return count;
}

/* ---- In the predecessor ---- */

static struct {
	int socket, successors_end;
	uint64_t first_check_ns;
	bool is_paused, is_resuming;
	struct weft_msg resumption;
	sem_t closed;
} giving = { -1, -1 };

static int describe_clusters(struct weft_parcel *out, struct weft_error *error)
{
	for (const struct weft_rbd_cluster *cluster = NULL; (cluster = weft_rbd_next_cluster(cluster));) {
		weft_note_begin(out, "cluster");
		weft_note_put_text(out, "name", cluster->opts.name);
		weft_rbd_cluster_describe(cluster, out);
		weft_note_end(out);
	}
	return 0;
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	int ends[2];

	weft_rbd_for_each_disk(disk) {
		if (disk->bdev)
			weft_rbd_describe_disk(disk, out);
	}
	if (!count_members())
		return 0;
	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends))
		return weft_fail(error, -errno, "cannot make a socket: %s", strerror(errno));
	giving.socket = ends[0];
	giving.successors_end = ends[1];
	weft_note_put_descriptor(out, "socket", giving.successors_end);
	return 0;
}

static int put_off(const struct weft_rbd_disk *disk, const char *obstacle, struct weft_error *error)
{
	return weft_fail(error, -EAGAIN, "Ceph image %.200s/%.200s, under bdev %.255s, %s",
			 disk->opts.pool_name, disk->opts.image_name, disk->opts.name, obstacle);
}

/* Each of these obstacles completes the name of an image, and is NULL if there is none. */
static const char *obstacle_to_crossing(const struct weft_rbd_disk *disk)
{
	const struct weft_gateway *gateway = &disk->gateway;

	if (!disk->bdev)
		return "is being closed";
	if (gateway->is_shut_out)
		return "has shut this gateway out";
	if (gateway->succession != WEFT_SUCCESSION_NONE || gateway->predecessor.must_be_fenced)
		return "has yet to finish the last upgrade";
	return weft_rbd_exports_are_idle(gateway) ? NULL : "has a change of reservations under way";
}

static void note_silence(const struct weft_gateway_info *gateway, void *obstacle)
{
	if (!gateway->is_self && gateway->health == WEFT_GATEWAY_SILENT)
		*(const char **)obstacle = "has another gateway that does not answer";
}

static const char *obstacle_to_pausing(struct weft_rbd_disk *disk, uint64_t now_ns)
{
	struct weft_gateway *gateway = &disk->gateway;
	const char *obstacle = obstacle_to_crossing(disk);
	uint64_t confirmed_ns = gateway->confirmed_ns;

	if (obstacle || !gateway->is_member)
		return obstacle;
	if (confirmed_ns < giving.first_check_ns || confirmed_ns + CONFIRMED_NS < now_ns) {
		gateway->must_confirm = true;
		sem_post(&gateway->wakeup);
		return "is in a cluster that does not answer: check `ceph status`";
	}
	weft_peers_visit(gateway, note_silence, (void *)&obstacle);
	return obstacle;
}

/* It goes on past an obstacle, so that all images ask their clusters at once. */
static int check_ready(struct weft_error *error)
{
	uint64_t now_ns = weft_system_clock_ns();
	int status = 0;

	giving.first_check_ns = giving.first_check_ns ?: now_ns;
	weft_rbd_for_each_disk(disk) {
		const char *obstacle = obstacle_to_pausing(disk, now_ns);

		if (obstacle && status == 0)
			status = put_off(disk, obstacle, error);
	}
	return status;
}

static void pause_answers(void)
{
	giving.is_paused = true;
	weft_answerer_pause();
}

static int check_still(struct weft_error *error)
{
	weft_rbd_for_each_disk(disk) {
		const char *obstacle = obstacle_to_crossing(disk);

		if (obstacle || weft_gate_get_load(&disk->gateway.gate).inside)
			return put_off(disk, obstacle ?: "has I/O that has not ended", error);
	}
	return 0;
}

static void pack_disk(struct weft_rbd_disk *disk, struct weft_parcel *out)
{
	struct weft_gateway *gateway = &disk->gateway;

	gateway->is_packed = true;
	weft_note_begin(out, "image");
	weft_note_put_text(out, "name", disk->opts.name);
	weft_note_put_number(out, "gateway_id", gateway->id);
	weft_note_put_text(out, "client_address", gateway->connection->address.text);
	weft_note_put_number(out, "confirmed_ns", gateway->confirmed_ns);
	weft_note_put_number(out, "roll_calls", gateway->calls_begun);
	weft_note_put_number(out, "gateways_fenced", gateway->gateways_fenced);
	weft_note_put_number(out, "times_shut_out", gateway->times_shut_out);
	weft_gate_pack(&gateway->gate, out);
	weft_rbd_exports_pack(gateway, out);
	weft_note_end(out);
}

static void pack(struct weft_parcel *out)
{
	weft_note_put_number(out, "unread_since_ns", weft_answerer_last_tick_ns());
	weft_rbd_for_each_disk(disk)
		pack_disk(disk, out);
}

static void resume_answers(struct weft_msg *msg)
{
	giving.is_resuming = false;
	if (!giving.is_paused)
		weft_answerer_resume();
}

static void resume(void)
{
	weft_rbd_for_each_disk(disk)
		disk->gateway.is_packed = false;
	if (giving.socket >= 0) {
		close(giving.socket);
		close(giving.successors_end);
	}
	giving.socket = giving.successors_end = -1;
	giving.first_check_ns = 0;
	/* As a message, because the queues resume after this part. */
	if (giving.is_paused && !giving.is_resuming) {
		giving.is_resuming = true;
		weft_reactor_post(weft_admin_reactor(), &giving.resumption, resume_answers);
	}
	giving.is_paused = false;
}

static void withdraw(void *gateway)
{
	weft_gateway_withdraw(gateway);
	sem_post(&giving.closed);
}

static bool withdraw_all(uint64_t deadline_ns)
{
	sem_init(&giving.closed, 0, 0);
	weft_rbd_for_each_disk(disk) {
		if (disk->gateway.is_member && weft_thread_start(NULL, "ceph", withdraw, &disk->gateway))
			return false;
	}
	for (unsigned left = count_members(); left; left--) {
		if (!weft_sem_wait_until(&giving.closed, deadline_ns))
			return false;
	}
	return true;
}

/* It answers roll calls until it has been relieved, or the others would fence it for having exited. */
static void await_relief(void *unused)
{
	close(giving.successors_end);
	weft_await_descriptor(giving.socket, POLLIN, weft_system_clock_ns() + RELIEF_NS);
	if (withdraw_all(weft_system_clock_ns() + CLOSING_NS))
		send_byte(giving.socket);
}

/* The list of disks stays as it is, because the admin lock is kept until the exit. */
static void release(void)
{
	if (giving.socket >= 0)
		weft_close_for_successor(await_relief, NULL);
}

/* ---- In the successor ---- */

static struct {
	int socket;
	atomic_uint places_left;
	atomic_uint socket_users;
} taking = { -1 };

static int expect(struct weft_note description, struct weft_error *error)
{
	taking.socket = weft_note_take_descriptor(description, "socket");
	return 0;
}

static int unpack_disk(struct weft_rbd_disk *disk, struct weft_note note, struct weft_error *error)
{
	struct weft_gateway *gateway = &disk->gateway;
	const char *address = weft_note_text(note, "client_address");

	gateway->predecessor.id = weft_note_number(note, "gateway_id", UINT64_MAX);
	if (gateway->is_member && (!gateway->predecessor.id || !weft_gateway_is_client_address(address)))
		return weft_fail(error, -EPROTO, "the handover does not say which gateway bdev %s has been",
				 disk->opts.name);
	if (gateway->is_member)
		memcpy(gateway->predecessor.address.text, address, strlen(address) + 1);
	gateway->confirmed_ns = weft_note_number(note, "confirmed_ns", weft_system_clock_ns());
	gateway->calls_begun = weft_note_number(note, "roll_calls", INT64_MAX);
	gateway->gateways_fenced = weft_note_number(note, "gateways_fenced", INT64_MAX);
	gateway->times_shut_out = weft_note_number(note, "times_shut_out", INT64_MAX);
	weft_gate_unpack(&gateway->gate, note);
	return weft_rbd_exports_unpack(gateway, note, error);
}

static int unpack(struct weft_note state, struct weft_error *error)
{
	weft_note_for_each(note, state, "image") {
		const char *name = weft_note_text(note, "name");
		struct weft_rbd_disk *disk = weft_rbd_find_disk(name);

		if (!disk)
			return weft_fail(error, -ENODEV, "the new process has no Ceph bdev %.255s", name);
		if (unpack_disk(disk, note, error))
			return error->code;
	}
	weft_rbd_for_each_disk(disk) {
		if (disk->gateway.is_member &&
		    (!disk->gateway.predecessor.address.text[0] || taking.socket < 0))
			return weft_fail(error, -EPROTO, "the handover lacks the state of Ceph bdev %s",
					 disk->opts.name);
	}
	weft_answerer_set_last_tick(weft_note_number(state, "unread_since_ns", weft_system_clock_ns()));
	return 0;
}

static void let_go_of_socket(void)
{
	if (--taking.socket_users == 0)
		close(taking.socket);
}

/* Any thread. */
static void relieved(void)
{
	if (--taking.places_left)
		return;
	send_byte(taking.socket);
	let_go_of_socket();
}

/* Each keeper begins by taking the admin lock, so the queues are awake before a roll call is answered. */
static void wake(void)
{
	taking.places_left = count_members();
	taking.socket_users = taking.places_left ? 2 : 1;
	weft_rbd_for_each_disk(disk) {
		if (disk->gateway.is_member)
			weft_succession_begin(&disk->gateway, relieved);
	}
}

/* The watches and locks of a client that has not closed hold up the others, until it is on the blocklist. */
static void follow(void)
{
	char byte;
	bool has_closed = taking.socket < 0 || recv(taking.socket, &byte, 1, MSG_DONTWAIT) == 1;

	if (taking.socket >= 0)
		let_go_of_socket();
	weft_rbd_for_each_disk(disk) {
		if (!has_closed && disk->gateway.predecessor.address.text[0]) {
			disk->gateway.predecessor.must_be_fenced = true;
			sem_post(&disk->gateway.wakeup);
		}
	}
}

const struct weft_handover_part weft_rbd_clusters_handover = {
	.name = WEFT_RBD_CLUSTERS_PART,
	.describe = describe_clusters,
};

const struct weft_handover_part weft_rbd_images_handover = {
	.name = WEFT_RBD_IMAGES_PART,
	.describe = describe,
	.check_ready = check_ready,
	.pause = pause_answers,
	.check_still = check_still,
	.pack = pack,
	.resume = resume,
	.release = release,
	.expect = expect,
	.unpack = unpack,
	.wake = wake,
	.follow = follow,
};
