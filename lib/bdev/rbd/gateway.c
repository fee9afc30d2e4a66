/* A gateway's life: it joins, serves, is shut out, rejoins and leaves. */
#include <errno.h>
#include <unistd.h>

#include "bdev/rbd/answerer.h"
#include "bdev/rbd/blocklist.h"
#include "handover/inheritance.h"
#include "util/common.h"
#include "util/log.h"
#include "util/thread.h"

#define RETRY_NS (1 * WEFT_NS_PER_SEC)
#define CONFIRM_NS (2 * WEFT_NS_PER_SEC)
#define DRAIN_POLL_NS (20 * WEFT_NS_PER_MS)
#define CLUSTER_SILENCE_NS (5 * WEFT_NS_PER_SEC)

static void wake(struct weft_write_gate *gate)
{
	sem_post(&weft_container_of(gate, struct weft_gateway, gate)->wakeup);
}

void weft_gateway_init(struct weft_gateway *gateway, void (*resized)(struct weft_rbd_image *image))
{
	weft_rbd_image_init(&gateway->image, resized);
	weft_gate_init(&gateway->gate);
	gateway->gate.wants_call = wake;
	pthread_mutex_init(&gateway->mutex, NULL);
	pthread_mutex_init(&gateway->attachment, NULL);
	sem_init(&gateway->wakeup, 0, 0);
	weft_list_init(&gateway->exports);
}

bool weft_gateway_lock_admin(struct weft_gateway *gateway)
{
	pthread_mutex_lock(&gateway->attachment);

	if (!gateway->is_attached) {
		pthread_mutex_unlock(&gateway->attachment);
		return false;
	}
	weft_admin_lock();
	/* So the successor has committed, and this process must neither adopt a record nor rejoin. */
	if (gateway->is_packed) {
		weft_admin_unlock();
		for (;;)
			pause();
	}
	return true;
}

void weft_gateway_unlock_admin(struct weft_gateway *gateway)
{
	weft_admin_unlock();
	pthread_mutex_unlock(&gateway->attachment);
}

static void sleep_until(struct weft_gateway *gateway, uint64_t deadline_ns)
{
	gateway->answer_due_ns = 0;
	if (deadline_ns > weft_system_clock_ns())
		weft_sem_wait_until(&gateway->wakeup, deadline_ns);
	while (sem_trywait(&gateway->wakeup) == 0)
		;
	gateway->answer_due_ns = weft_system_clock_ns() + CLUSTER_SILENCE_NS;
}

/* ---- The roster ---- */

int weft_gateway_refresh(struct weft_gateway *gateway, struct weft_error *error)
{
	uint64_t began_ns = weft_system_clock_ns();

	gateway->must_refresh = true;
	if (weft_roster_read(&gateway->roster, error))
		return error->code;
	if (gateway->has_joined && !weft_roster_find(&gateway->roster, weft_roster_gateway_key(gateway->id)))
		return weft_fail(error, -ESHUTDOWN, "this gateway has been struck from the image's list");
	if (gateway->roster.revision != gateway->revision || !gateway->revision) {
		if (weft_peers_update(gateway, error) || weft_rbd_exports_adopt(gateway, error))
			return error->code;
		gateway->revision = gateway->roster.revision;
	}
	gateway->must_refresh = false;
	gateway->confirmed_ns = began_ns;
	return 0;
}

bool weft_gateway_is_rival(const struct weft_gateway *gateway, const struct weft_roster_entry *entry)
{
	const struct weft_gateway_record *other = entry->record;

	return entry->gateway &&
	       memcmp(&other->process, &gateway->record.process, sizeof(other->process)) != 0;
}

static int check_rivals(const struct weft_gateway *gateway, const struct weft_gateway_record *record,
			struct weft_error *error)
{
	if (gateway->peer_count >= WEFT_GATEWAYS_MAX)
		return weft_fail(error, -EEXIST, "the image has %d gateways, which is the limit",
				 WEFT_GATEWAYS_MAX);
	weft_roster_for_each(entry, &gateway->roster) {
		if (!weft_gateway_is_rival(gateway, entry))
			continue;
		if (weft_gateway_check_disk(record, entry->record, error))
			return error->code;
		for (unsigned i = 0; i < record->export_count; i++) {
			if (weft_gateway_check_export(&weft_gateway_record_exports(record)[i], entry->record,
						      error))
				return error->code;
		}
	}
	return 0;
}

/* Roll calls do this for a gateway that has peers. See weft_export_is_current(). */
static uint64_t next_confirmation_ns(const struct weft_gateway *gateway)
{
	return !gateway->peer_count && weft_roster_has_lasting_records(&gateway->roster)
		       ? gateway->confirmed_ns + CONFIRM_NS
		       : UINT64_MAX;
}

/* Does what is due, and returns when more will be. */
static int keep_in_touch(struct weft_gateway *gateway, uint64_t *next_ns, struct weft_error *error)
{
	uint64_t heard_revision = atomic_exchange(&gateway->heard_revision, 0);

	gateway->must_refresh |= atomic_exchange(&gateway->must_confirm, false);
	/* Calls may have been missed while there was no watch. */
	gateway->must_refresh |= gateway->has_broken_watch || heard_revision > gateway->revision ||
				 next_confirmation_ns(gateway) <= weft_system_clock_ns();
	if ((gateway->must_refresh && weft_gateway_refresh(gateway, error)) ||
	    (gateway->roster.revision && weft_answerer_watch(gateway, error)))
		return error->code;
	*next_ns = weft_peers_next_call_ns(gateway);
	if (*next_ns > weft_system_clock_ns()) {
		*next_ns = WEFT_MIN(*next_ns, next_confirmation_ns(gateway));
		return 0;
	}
	*next_ns = 0;
	return weft_peers_call_roll(gateway, error);
}

/* ---- Joining ---- */

static int await_peers(struct weft_gateway *gateway, bool (*has_happened)(struct weft_gateway *, uint64_t),
		       uint64_t what, struct weft_error *error)
{
	for (uint64_t next_ns = 0; !has_happened(gateway, what);) {
		sleep_until(gateway, next_ns);
		if (gateway->is_leaving)
			return weft_fail(error, -ECANCELED, "the bdev has been deleted");
		/* Errands wait until it serves, but one of them may be the end of an abort. */
		if (weft_rbd_exports_adopt(gateway, error) || keep_in_touch(gateway, &next_ns, error))
			return error->code;
	}
	return 0;
}

static int try_to_enrol(struct weft_gateway *gateway, struct weft_error *error)
{
	if (weft_gateway_refresh(gateway, error))
		return error->code;

	struct weft_gateway_record *record = weft_rbd_exports_describe(gateway);

	if (!record)
		return weft_fail(error, -ENOMEM, "no memory for this gateway's record");

	int status = check_rivals(gateway, record, error);

	if (status == 0) {
		gateway->stored_id = gateway->id;
		status = weft_roster_put(&gateway->roster, weft_roster_gateway_key(gateway->id), record,
					 weft_gateway_record_size(record->export_count), error);
	}
	free(record);
	return status;
}

/* A conflict counts only once the other gateway has shown that it lives. */
static int enrol(struct weft_gateway *gateway, struct weft_error *error)
{
	for (bool has_asked = false;;) {
		int status = try_to_enrol(gateway, error);

		if (status == -EEXIST && !has_asked) {
			has_asked = true;
			status = await_peers(gateway, weft_peers_await_call, gateway->calls_begun + 1, error)
					 ?: -ERANGE;
		}
		/* The object goes with its last gateway. */
		if (status != -ERANGE && !(status == -ENOENT && gateway->roster.revision))
			return status;
	}
}

static void describe_self(struct weft_gateway *gateway)
{
	const struct weft_rbd_opts *opts = gateway->opts;
	struct weft_gateway_record record = gateway->record;
	struct weft_uuid random;
	uint64_t id;

	if (!record.version) {
		record.block_size = opts->block_size;
		record.uuid = weft_uuid_is_zero(&opts->uuid) ? gateway->image.uuid : opts->uuid;
		record.read_only = opts->read_only;
	}
	weft_gateway_record_describe_process(&record);
	memcpy(record.client_address, gateway->connection->address.text, sizeof(record.client_address));
	pthread_mutex_lock(&gateway->mutex);
	gateway->record = record;
	pthread_mutex_unlock(&gateway->mutex);
	weft_uuid_generate(&random);
	memcpy(&id, &random, sizeof(id));
	gateway->id = id;
}

static int open_roster(struct weft_gateway *gateway, struct weft_error *error)
{
	describe_self(gateway);
	return weft_blocklist_check_right(gateway->cluster, gateway->connection, error)
		       ?: weft_roster_open(&gateway->roster, gateway->connection->rados,
					   gateway->image.pool_id, gateway->image.id, error);
}

/* Its former self has no I/O left, and so needs no fencing. */
static int enter_roster(struct weft_gateway *gateway, struct weft_error *error)
{
	struct weft_roster *roster = &gateway->roster;

	if (open_roster(gateway, error) ||
	    (gateway->stored_id && weft_roster_strike(roster, gateway->stored_id, error)) ||
	    enrol(gateway, error))
		return error->code;
	gateway->has_joined = true;
	if (weft_answerer_watch(gateway, error) || weft_gateway_refresh(gateway, error) ||
	    weft_blocklist_catch_up(gateway->connection, error))
		return error->code;
	/* Until then, one of them may think that it need not ask before it writes. */
	return await_peers(gateway, weft_peers_await_revision, roster->revision, error);
}

static void close_all(struct weft_gateway *gateway)
{
	weft_answerer_unwatch(gateway);
	weft_peers_forget(gateway);
	weft_roster_close(&gateway->roster);
	weft_rbd_image_close(&gateway->image);
	gateway->has_joined = false;
	gateway->revision = gateway->settled_revision = gateway->awaited_revision = 0;
}

/* Fencing takes a whole connection, so this may be the first to find that a registered one is of no use. */
int weft_gateway_open(struct weft_gateway *gateway, struct weft_error *error)
{
	for (bool is_blocklisted = false;; is_blocklisted = true) {
		struct weft_rbd_connection *old = gateway->connection;
		struct weft_rbd_connection *connection =
			weft_rbd_cluster_connect(gateway->cluster, is_blocklisted ? old : NULL, error);

		if (!connection)
			return error->code;
		gateway->connection = connection;
		if (old)
			weft_rbd_release(&old->object);

		int status = weft_rbd_image_open(&gateway->image, gateway->cluster, connection, gateway->opts,
						 error);

		if (status != -ESHUTDOWN || is_blocklisted)
			return status;
		weft_rbd_image_close(&gateway->image);
	}
}

/* ---- Being shut out ---- */

void weft_gateway_shut_out(struct weft_gateway *gateway)
{
	if (gateway->is_removed || atomic_exchange(&gateway->is_shut_out, true))
		return;
	gateway->times_shut_out++;
	weft_log_limited(
		WEFT_LOG_ERROR,
		"bdev %s: this gateway has been shut out of Ceph image %s/%s, so it drops its hosts and "
		"their I/O, and rejoins",
		gateway->opts->name, gateway->opts->pool_name, gateway->opts->image_name);
	weft_rbd_exports_set_shut_out(gateway, true);
	weft_gate_shut(&gateway->gate);
	sem_post(&gateway->wakeup);
}

static int rejoin(struct weft_gateway *gateway, struct weft_error *error)
{
	weft_succession_relieve(gateway);
	gateway->succession = WEFT_SUCCESSION_NONE;
	close_all(gateway);
	if (weft_gateway_open(gateway, error) || (gateway->is_member && enter_roster(gateway, error)))
		return error->code;
	gateway->image.resized(&gateway->image);
	if (!weft_gateway_lock_admin(gateway))
		return 0;
	gateway->is_shut_out = false;
	gateway->has_errands = true;
	if (!gateway->is_removed) {
		weft_gate_open(&gateway->gate);
		weft_rbd_exports_set_shut_out(gateway, false);
		weft_log_limited(WEFT_LOG_NOTICE,
				 "bdev %s: this gateway has rejoined Ceph image %s/%s, as client %s",
				 gateway->opts->name, gateway->opts->pool_name, gateway->opts->image_name,
				 gateway->connection->address.text);
	}
	weft_gateway_unlock_admin(gateway);
	return 0;
}

/* ---- The keeper ---- */

static int serve(struct weft_gateway *gateway, uint64_t *next_ns, struct weft_error *error)
{
	if (!gateway->is_member || gateway->succession == WEFT_SUCCESSION_PREPARED)
		return 0;
	if (gateway->succession == WEFT_SUCCESSION_DUE && weft_succession_run(gateway, error))
		return error->code;

	uint64_t revision = gateway->revision;
	int status = weft_rbd_exports_run(gateway, error) ?: keep_in_touch(gateway, next_ns, error)
		?: weft_succession_fence(gateway, error);

	if (status)
		gateway->must_refresh = true;
	/* An errand may have been waiting for a gateway that has now left. */
	if (status == -ERANGE || gateway->revision != revision)
		*next_ns = 0;
	return status == -ERANGE ? 0 : status;
}

/* No further attempt can cure these. */
static bool is_final(const struct weft_gateway *gateway, int status)
{
	return status == -EILSEQ || status == -EEXIST || gateway->image.has_lost_data;
}

static void deal_with(struct weft_gateway *gateway, int status, const struct weft_error *error)
{
	if (status == -ESHUTDOWN || is_final(gateway, status)) {
		if (!weft_gateway_lock_admin(gateway))
			return;
		gateway->is_lost = status != -ESHUTDOWN || gateway->is_removed;
		if (gateway->is_lost)
			gateway->lost(gateway, error);
		else
			weft_gateway_shut_out(gateway);
		weft_gateway_unlock_admin(gateway);
	} else if (!gateway->is_leaving) {
		weft_log_limited(WEFT_LOG_ERROR, "Ceph image %s/%s: %s; trying again",
				 gateway->opts->pool_name, gateway->opts->image_name, error->text);
	}
}

static uint64_t take_step(struct weft_gateway *gateway)
{
	static const struct weft_error cut_off = { -ESHUTDOWN,
						   "this gateway has been shut out of the image" };
	bool was_shut_out = gateway->is_shut_out;
	uint64_t next_ns = UINT64_MAX;
	struct weft_error error;

	if (was_shut_out || gateway->is_lost)
		weft_rbd_exports_fail_turns(gateway, &cut_off);
	if (gateway->is_lost || (was_shut_out && gateway->is_removed))
		return UINT64_MAX;
	if (was_shut_out && weft_gate_get_load(&gateway->gate).inside)
		return weft_system_clock_ns() + DRAIN_POLL_NS;

	int status = was_shut_out ? rejoin(gateway, &error) : serve(gateway, &next_ns, &error);

	if (status == 0)
		return was_shut_out ? 0 : next_ns;
	deal_with(gateway, status, &error);
	return gateway->is_lost || gateway->is_shut_out != was_shut_out ? 0
									: weft_system_clock_ns() + RETRY_NS;
}

static void keep(void *arg)
{
	struct weft_gateway *gateway = arg;

	while (!gateway->is_leaving)
		sleep_until(gateway, take_step(gateway));
}

int weft_gateway_join(struct weft_gateway *gateway, struct weft_error *error)
{
	gateway->is_member = !gateway->image.needs_polling;
	if (gateway->is_member &&
	    (weft_is_taking_over() ? open_roster(gateway, error) || weft_succession_prepare(gateway, error)
				   : enter_roster(gateway, error)))
		return error->code;
	if (weft_thread_start(&gateway->keeper, "ceph-keeper", keep, gateway))
		return weft_fail(error, -EAGAIN, "cannot start a thread: raise the limit on processes");
	gateway->has_keeper = true;
	return 0;
}

/* ---- Its bdev ---- */

void weft_gateway_attach(struct weft_gateway *gateway)
{
	weft_gate_open(&gateway->gate);
	gateway->is_attached = true;
}

void weft_gateway_stop_serving(struct weft_gateway *gateway)
{
	gateway->is_removed = true;
	weft_gate_shut(&gateway->gate);
}

void weft_gateway_detach(struct weft_gateway *gateway)
{
	pthread_mutex_lock(&gateway->attachment);
	gateway->is_attached = false;
	pthread_mutex_unlock(&gateway->attachment);
	weft_answerer_wait();
}

/* ---- Leaving ---- */

static void leave(struct weft_gateway *gateway)
{
	struct weft_roster *roster = &gateway->roster;
	struct weft_error error;

	if (!gateway->stored_id || !roster->pool || weft_roster_strike(roster, gateway->stored_id, &error))
		return;
	weft_answerer_unwatch(gateway);
	if (weft_roster_read(roster, &error) || !roster->revision)
		return;
	if (weft_roster_has_gateways(roster) || weft_roster_has_lasting_records(roster))
		weft_peers_say_farewell(gateway);
	else
		weft_roster_delete(roster, &error);
}

/* The keeper may be waiting for the admin lock, and is left to the exit. It has no use for the image. */
void weft_gateway_withdraw(struct weft_gateway *gateway)
{
	gateway->is_leaving = true;
	pthread_detach(gateway->keeper);
	weft_answerer_unwatch(gateway);
	weft_rbd_image_close(&gateway->image);
}

void weft_gateway_destroy(struct weft_gateway *gateway)
{
	gateway->is_leaving = true;
	sem_post(&gateway->wakeup);
	if (gateway->has_keeper)
		pthread_join(gateway->keeper, NULL);
	leave(gateway);
	weft_succession_relieve(gateway);
	close_all(gateway);
	if (gateway->connection)
		weft_rbd_drop_hold(&gateway->connection->object);
	weft_rbd_image_destroy(&gateway->image);
	weft_gate_destroy(&gateway->gate);
	pthread_mutex_destroy(&gateway->mutex);
	pthread_mutex_destroy(&gateway->attachment);
	sem_destroy(&gateway->wakeup);
}
