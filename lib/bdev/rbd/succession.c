/*
 * A successor's gateway takes its predecessor's place: doc/architecture.md has the argument. It has an ID of
 * its own, so another gateway that is about to fence the predecessor cannot strike it instead.
 */
#include <errno.h>
#include <unistd.h>

#include "bdev/rbd/answerer.h"
#include "bdev/rbd/blocklist.h"
#include "util/common.h"
#include "util/log.h"

enum {
	DRAIN_POLL_US = 1000
};

static bool is_listed(const struct weft_gateway *gateway, uint64_t id)
{
	return weft_roster_find(&gateway->roster, weft_roster_gateway_key(id));
}

int weft_succession_prepare(struct weft_gateway *gateway, struct weft_error *error)
{
	if (weft_roster_check_right(&gateway->roster, error) || weft_gateway_refresh(gateway, error))
		return error->code;
	if (!is_listed(gateway, gateway->predecessor.id))
		return weft_fail(
			error, -EAGAIN,
			"the running target is shut out of Ceph image %.200s/%.200s: try again once it "
			"has rejoined",
			gateway->opts->pool_name, gateway->opts->image_name);
	/* The records that it has in effect will be the predecessor's, and not these. */
	gateway->revision = gateway->settled_revision = 0;
	gateway->succession = WEFT_SUCCESSION_PREPARED;
	return 0;
}

void weft_succession_begin(struct weft_gateway *gateway, void (*relieved)(void))
{
	weft_gate_hold_reads(&gateway->gate);
	gateway->predecessor.relieved = relieved;
	gateway->stored_id = gateway->predecessor.id;
	gateway->succession = WEFT_SUCCESSION_DUE;
	sem_post(&gateway->wakeup);
}

void weft_succession_relieve(struct weft_gateway *gateway)
{
	if (gateway->predecessor.relieved)
		gateway->predecessor.relieved();
	gateway->predecessor.relieved = NULL;
}

/* While the predecessor is listed, no gateway has written past it, or changed a record twice. */
static int try_to_take_place(struct weft_gateway *gateway, struct weft_error *error)
{
	struct weft_gateway_record *record = weft_rbd_exports_describe(gateway);

	if (!record)
		return weft_fail(error, -ENOMEM, "no memory for this gateway's record");

	int status = weft_roster_read(&gateway->roster, error);

	if (status == 0 && is_listed(gateway, gateway->predecessor.id))
		status = weft_roster_replace(&gateway->roster, gateway->predecessor.id, gateway->id, record,
					     error);
	else if (status == 0 && !is_listed(gateway, gateway->id))
		status = weft_fail(error, -ESHUTDOWN, "the earlier process has been fenced");
	free(record);
	return status;
}

static int take_place(struct weft_gateway *gateway, struct weft_error *error)
{
	int status;

	while ((status = try_to_take_place(gateway, error)) == -ERANGE)
		;
	if (status)
		return status;
	gateway->stored_id = gateway->id;
	gateway->has_joined = true;
	weft_succession_relieve(gateway);
	return 0;
}

/* So far it has had only a handle for reading, which the cluster knows nothing of. */
static int reopen_image(struct weft_gateway *gateway, struct weft_error *error)
{
	while (weft_gate_get_load(&gateway->gate).let_in)
		usleep(DRAIN_POLL_US);
	weft_rbd_image_close(&gateway->image);
	return weft_rbd_image_open(&gateway->image, gateway->cluster, gateway->connection, gateway->opts,
				   error);
}

int weft_succession_run(struct weft_gateway *gateway, struct weft_error *error)
{
	/* The refresh sees the predecessor go, and so fetches the latest blocklist before any write. */
	if ((!gateway->has_joined && take_place(gateway, error)) || weft_answerer_watch(gateway, error) ||
	    reopen_image(gateway, error) || weft_gateway_refresh(gateway, error))
		return error->code;
	weft_gate_release_reads(&gateway->gate);
	gateway->succession = WEFT_SUCCESSION_NONE;
	gateway->image.resized(&gateway->image);
	return 0;
}

int weft_succession_fence(struct weft_gateway *gateway, struct weft_error *error)
{
	const char *address = gateway->predecessor.address.text;

	if (!gateway->predecessor.must_be_fenced)
		return 0;
	if (weft_blocklist_add(gateway->cluster, gateway->connection, address, error))
		return error->code;
	gateway->gateways_fenced++;
	gateway->predecessor.must_be_fenced = false;
	weft_log_limited(WEFT_LOG_WARNING,
			 "Ceph image %s/%s: fenced the earlier process, client %s, as it has not closed its "
			 "images",
			 gateway->opts->pool_name, gateway->opts->image_name, address);
	return 0;
}
