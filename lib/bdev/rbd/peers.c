/* The other gateways, as the keeper sees them: it calls the roll, and fences those that fail it. */
#include <errno.h>

#include "bdev/rbd/answerer.h"
#include "bdev/rbd/blocklist.h"
#include "bdev/rbd/notify.h"
#include "util/common.h"
#include "util/log.h"

#define HEARTBEAT_NS (2 * WEFT_NS_PER_SEC)
#define RETRY_MIN_NS (500 * WEFT_NS_PER_US)
#define RETRY_MAX_NS (100 * WEFT_NS_PER_MS)
#define SILENCE_MAX_NS (6 * WEFT_NS_PER_SEC)
#define OBSTRUCTION_MAX_NS (15 * WEFT_NS_PER_SEC)

enum {
	WATCH_AGE_MAX_MS = 12000,
	ANSWER_TIMEOUT_SEC = 1,
	PATIENT_TIMEOUT_SEC = 2, /* once somebody has missed a call, who may be merely slow */
};

/* ---- Processes that have fallen silent ---- */

/*
 * So that a machine which has died, or this one before it restarted, is not awaited for each of its images.
 */
static struct {
	pthread_mutex_t mutex;
	unsigned count;
	struct weft_uuid processes[WEFT_GATEWAYS_MAX];
} silenced = { .mutex = PTHREAD_MUTEX_INITIALIZER };

static bool find_silenced(const struct weft_peer *peer, bool forget)
{
	bool is_known = false;

	pthread_mutex_lock(&silenced.mutex);
	for (unsigned i = 0; i < WEFT_MIN(silenced.count, WEFT_GATEWAYS_MAX); i++) {
		if (!weft_uuid_equal(&silenced.processes[i], &peer->record.process))
			continue;
		is_known = true;
		if (forget)
			silenced.processes[i] = (struct weft_uuid){ 0 };
	}
	pthread_mutex_unlock(&silenced.mutex);
	return is_known;
}

static void note_silenced(const struct weft_peer *peer)
{
	find_silenced(peer, true);
	pthread_mutex_lock(&silenced.mutex);
	silenced.processes[silenced.count++ % WEFT_GATEWAYS_MAX] = peer->record.process;
	pthread_mutex_unlock(&silenced.mutex);
}

/* ---- Who they are ---- */

static struct weft_peer *find(const struct weft_gateway *gateway, uint64_t id)
{
	for (unsigned i = 0; i < gateway->peer_count; i++) {
		if (gateway->peers[i].id == id)
			return &gateway->peers[i];
	}
	return NULL;
}

static void replace(struct weft_gateway *gateway, struct weft_peer *peers, unsigned count)
{
	int change = (count > 0) - (gateway->peer_count > 0);

	if (change)
		weft_answerer_count_gateway_with_peers(change);
	pthread_mutex_lock(&gateway->mutex);
	free(gateway->peers);
	gateway->peers = peers;
	gateway->peer_count = count;
	pthread_mutex_unlock(&gateway->mutex);
}

void weft_peers_forget(struct weft_gateway *gateway)
{
	replace(gateway, NULL, 0);
}

static bool is_peer(const struct weft_gateway *gateway, const struct weft_roster_entry *entry)
{
	return entry->gateway && entry->gateway != gateway->id;
}

int weft_peers_update(struct weft_gateway *gateway, struct weft_error *error)
{
	unsigned count = 0, known = 0;

	weft_roster_for_each(entry, &gateway->roster) {
		count += is_peer(gateway, entry);
		known += find(gateway, entry->gateway) != NULL;
	}
	/* One that has gone may have been fenced, and its writes must not reach an OSD after ours. */
	if (known < gateway->peer_count && weft_blocklist_catch_up(gateway->connection, error))
		return error->code;

	struct weft_peer *peers = calloc(count ?: 1, sizeof(*peers)), *peer = peers;

	if (!peers)
		return weft_fail(error, -ENOMEM, "no memory for the list of gateways");
	weft_roster_for_each(entry, &gateway->roster) {
		const struct weft_peer *before = find(gateway, entry->gateway);

		if (!is_peer(gateway, entry))
			continue;
		*peer = before ? *before : (struct weft_peer){ .id = entry->gateway };
		memcpy(&peer++->record, entry->record, sizeof(struct weft_gateway_record));
	}
	replace(gateway, peers, count);
	if (count == 0 || known < count)
		weft_gate_set_alone(&gateway->gate, count == 0, weft_system_clock_ns());
	return 0;
}

static struct weft_gateway_info info_of(const struct weft_gateway_record *record, bool is_silent)
{
	return (struct weft_gateway_info){ record->hostname, record->pid, record->client_address,
					   .read_only = record->read_only,
					   .health = is_silent ? WEFT_GATEWAY_SILENT : WEFT_GATEWAY_SERVING };
}

/* A gateway without peers asks the cluster nothing, but Ceph's library confirms its watch every 5 s. */
static bool is_cut_off(const struct weft_gateway *gateway)
{
	uint64_t due_ns = gateway->answer_due_ns;

	return (due_ns && weft_system_clock_ns() > due_ns) ||
	       (gateway->watch &&
		weft_ceph.rados_watch_check(gateway->roster.pool, gateway->watch) > WATCH_AGE_MAX_MS);
}

void weft_peers_visit(struct weft_gateway *gateway, void (*visit)(const struct weft_gateway_info *, void *),
		      void *arg)
{
	if (!gateway->is_member)
		return;
	pthread_mutex_lock(&gateway->mutex);

	struct weft_gateway_info info = info_of(&gateway->record, is_cut_off(gateway));

	info.is_self = true;
	if (gateway->is_shut_out)
		info.health = WEFT_GATEWAY_SHUT_OUT;
	visit(&info, arg);
	for (unsigned i = 0; i < gateway->peer_count; i++) {
		info = info_of(&gateway->peers[i].record, gateway->peers[i].missed_calls);
		visit(&info, arg);
	}
	pthread_mutex_unlock(&gateway->mutex);
}

/* ---- When to call ---- */

static bool have_settled(const struct weft_gateway *gateway, uint64_t revision)
{
	for (unsigned i = 0; i < gateway->peer_count; i++) {
		if (gateway->peers[i].settled_revision < revision)
			return false;
	}
	return true;
}

bool weft_peers_await_revision(struct weft_gateway *gateway, uint64_t revision)
{
	if (revision > gateway->awaited_revision) {
		gateway->awaited_revision = revision;
		gateway->retry_ns = 0;
	}
	return have_settled(gateway, revision) && gateway->settled_revision >= revision;
}

bool weft_peers_await_call(struct weft_gateway *gateway, uint64_t number)
{
	if (number > gateway->awaited_call) {
		gateway->awaited_call = number;
		gateway->retry_ns = 0;
	}
	return !gateway->peer_count || gateway->last_full_call >= number;
}

static bool is_anyone_silent(const struct weft_gateway *gateway)
{
	for (unsigned i = 0; i < gateway->peer_count; i++) {
		if (gateway->peers[i].missed_calls)
			return true;
	}
	return false;
}

uint64_t weft_peers_next_call_ns(struct weft_gateway *gateway)
{
	const struct weft_gate_load load = weft_gate_get_load(&gateway->gate);

	if (!gateway->peer_count)
		return UINT64_MAX;
	/* A call to one that has no watch fails at once. */
	if (is_anyone_silent(gateway))
		return gateway->last_call_ns + gateway->retry_ns;
	if (load.has_news)
		return 0;
	if (load.has_blocked || gateway->last_full_call < gateway->awaited_call ||
	    !have_settled(gateway, gateway->awaited_revision))
		return gateway->last_call_ns + gateway->retry_ns;
	return gateway->last_call_ns + HEARTBEAT_NS;
}

/* ---- Calling ---- */

struct outcome {
	bool was_delivered; /* to this gateway at least, so the cluster is not to blame for a silence */
	unsigned answered;
	struct weft_roll_answer sum;
	uint64_t counted_ns; /* against those that are silent or obstruct */
};

static bool find_answer(const struct notify_ack_t *acks, size_t count, uint64_t id,
			struct weft_roll_answer *answer)
{
	for (size_t i = 0; i < count; i++) {
		if (acks[i].payload_len == sizeof(*answer) && memcmp(acks[i].payload, &id, sizeof(id)) == 0) {
			memcpy(answer, acks[i].payload, sizeof(*answer));
			return true;
		}
	}
	return false;
}

static void note_answer(struct weft_peer *peer, const struct weft_roll_answer *answer, uint64_t revision,
			uint64_t counted_ns)
{
	bool is_behind = answer->settled_revision < revision;
	bool has_moved = answer->settled_revision > peer->settled_revision;

	find_silenced(peer, true);
	peer->missed_calls = 0;
	peer->silent_ns = 0;
	peer->obstructing_ns =
		answer->is_stuck || (is_behind && !has_moved) ? peer->obstructing_ns + counted_ns : 0;
	peer->settled_revision = answer->settled_revision;
}

static void take_answers(struct weft_gateway *gateway, const struct notify_ack_t *acks, size_t count,
			 struct outcome *outcome)
{
	for (size_t i = 0; i < count; i++)
		outcome->was_delivered |= acks[i].cookie == gateway->watch && !acks[i].payload_len;
	pthread_mutex_lock(&gateway->mutex);
	for (unsigned i = 0; i < gateway->peer_count; i++) {
		struct weft_peer *peer = &gateway->peers[i];
		struct weft_roll_answer answer;

		if (find_answer(acks, count, peer->id, &answer)) {
			note_answer(peer, &answer, gateway->awaited_revision, outcome->counted_ns);
			weft_roll_answer_add(&outcome->sum, &answer);
			outcome->answered++;
		} else if (outcome->was_delivered) {
			peer->missed_calls++;
			peer->silent_ns += outcome->counted_ns;
		}
	}
	pthread_mutex_unlock(&gateway->mutex);
}

static int notify(struct weft_gateway *gateway, const struct weft_roll_call *call, uint64_t timeout_sec,
		  struct weft_rbd_reply *reply)
{
	const struct weft_rbd_notice notice = { gateway->image.pool_id, gateway->roster.object, call,
						weft_roll_call_size(call->write_count), timeout_sec };

	return weft_rbd_notify(gateway->connection, &notice, reply);
}

static int send_call(struct weft_gateway *gateway, const struct weft_roll_call *call, struct outcome *outcome)
{
	uint64_t timeout_sec = is_anyone_silent(gateway) ? PATIENT_TIMEOUT_SEC : ANSWER_TIMEOUT_SEC;
	uint64_t began_ns = weft_system_clock_ns();
	uint64_t pause_ns = WEFT_MIN(began_ns - gateway->last_call_ns, RETRY_MAX_NS);
	struct notify_timeout_t *timeouts;
	struct notify_ack_t *acks;
	size_t ack_count, timeout_count;
	struct weft_rbd_reply reply;
	int status = notify(gateway, call, timeout_sec, &reply);

	gateway->last_call_ns = weft_system_clock_ns();
	/* A pause of the cluster, or of this process, is nobody else's fault. */
	outcome->counted_ns =
		pause_ns + WEFT_MIN(gateway->last_call_ns - began_ns, timeout_sec * WEFT_NS_PER_SEC);
	if (reply.size && (status == 0 || status == -ETIMEDOUT))
		status = weft_ceph.rados_decode_notify_response(reply.bytes, reply.size, &acks, &ack_count,
								&timeouts, &timeout_count);
	else
		status = status ?: -EIO;
	if (status == 0) {
		take_answers(gateway, acks, ack_count, outcome);
		weft_ceph.rados_free_notify_response(acks, ack_count, timeouts);
	}
	weft_ceph.rados_buffer_free(reply.bytes);
	return status;
}

/* ---- Fencing ---- */

/* Completes "it ...". NULL if there is none. */
static const char *reason_to_fence(const struct weft_gateway *gateway, const struct weft_peer *peer)
{
	if (peer->missed_calls && weft_gateway_has_exited(&gateway->record, &peer->record))
		return "has exited without leaving";
	if (peer->silent_ns >= SILENCE_MAX_NS)
		return "has not answered for 6 s";
	if (peer->missed_calls && find_silenced(peer, false))
		return "has not answered since it was fenced from another image";
	return peer->obstructing_ns >= OBSTRUCTION_MAX_NS ? "has held up the other gateways for 15 s" : NULL;
}

static int fence(struct weft_gateway *gateway, const struct weft_peer *peer, struct weft_error *error)
{
	const char *address = peer->record.client_address, *reason = reason_to_fence(gateway, peer);

	if (!reason)
		return 0;

	/* A bdev of this process that is stuck in closing has no I/O left. */
	if (memcmp(&peer->record.process, &gateway->record.process, sizeof(peer->record.process)) == 0)
		return weft_roster_strike(&gateway->roster, peer->id, error);
	if (weft_blocklist_add(gateway->cluster, gateway->connection, address, error) ||
	    weft_roster_strike(&gateway->roster, peer->id, error))
		return error->code;
	if (peer->silent_ns >= SILENCE_MAX_NS)
		note_silenced(peer);
	gateway->gateways_fenced++;
	weft_log_limited(WEFT_LOG_WARNING, "Ceph image %s/%s: fenced the gateway on %s, client %s, as it %s",
			 gateway->opts->pool_name, gateway->opts->image_name,
			 weft_gateway_name(&peer->record).text, address, reason);
	return 0;
}

static const struct weft_peer *next_to_fence(const struct weft_gateway *gateway)
{
	for (unsigned i = 0; i < gateway->peer_count && !gateway->is_leaving; i++) {
		if (reason_to_fence(gateway, &gateway->peers[i]))
			return &gateway->peers[i];
	}
	return NULL;
}

/* The roster is read before each: that one may have left, or this one may have been fenced first. */
static int fence_the_failed(struct weft_gateway *gateway, struct weft_error *error)
{
	for (const struct weft_peer *peer;;) {
		if (weft_gateway_refresh(gateway, error))
			return error->code;
		peer = next_to_fence(gateway);
		if (!peer)
			return 0;
		if (fence(gateway, peer, error))
			return error->code;
	}
}

int weft_peers_call_roll(struct weft_gateway *gateway, struct weft_error *error)
{
	struct weft_roll_call call;
	struct outcome outcome = { 0 };

	if (weft_answerer_watch(gateway, error))
		return error->code;
	memset(&call, 0, weft_roll_call_size(0));
	call.gateway = gateway->id;
	call.revision = gateway->revision;
	if (weft_gate_get_load(&gateway->gate).has_news && !is_anyone_silent(gateway))
		gateway->retry_ns = 0;
	gateway->retry_ns = WEFT_MIN(gateway->retry_ns * 2 ?: RETRY_MIN_NS, RETRY_MAX_NS);
	gateway->calls_begun++;

	uint64_t began_ns = weft_system_clock_ns();

	weft_gate_begin_call(&gateway->gate, &call, began_ns);

	int status = send_call(gateway, &call, &outcome);

	if (status == WEFT_RBD_NOTIFY_LOST) {
		weft_log_limited(
			WEFT_LOG_WARNING,
			"Ceph image %s/%s: the cluster has lost the answers to a roll call; calling again",
			gateway->opts->pool_name, gateway->opts->image_name);
		/* They may have told of a change, and being fenced is one way to lose them. */
		return weft_gateway_refresh(gateway, error);
	}
	if (status)
		return weft_fail(error, status, "cannot call the other gateways: %s",
				 weft_ceph_strerror(status));
	gateway->confirmed_ns = began_ns;
	if (outcome.answered == gateway->peer_count) {
		weft_gate_end_call(&gateway->gate, &outcome.sum, weft_system_clock_ns());
		if (!outcome.sum.is_changing)
			gateway->last_full_call = gateway->calls_begun;
	}
	if (outcome.answered < gateway->peer_count || outcome.sum.revision > gateway->revision ||
	    next_to_fence(gateway))
		return fence_the_failed(gateway, error);
	return 0;
}

void weft_peers_say_farewell(struct weft_gateway *gateway)
{
	const struct weft_roll_call call = { .gateway = gateway->id, .revision = gateway->roster.revision };
	struct weft_rbd_reply reply;

	notify(gateway, &call, ANSWER_TIMEOUT_SEC, &reply);
	weft_ceph.rados_buffer_free(reply.bytes);
}
