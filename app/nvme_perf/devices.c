#include "devices.h"

#include <errno.h>
#include <inttypes.h>

#include "../common/discover.h"
#include "../common/say.h"
#include "file.h"
#include "namespace.h"
#include "options.h"
#include "util/common.h"

static int check_fit(const struct device *device, struct weft_error *error)
{
	if (options.io_bytes % device->block_size || options.piece_bytes % device->block_size)
		return weft_fail(error, -EINVAL, "%s has blocks of %u bytes: make %s a multiple of that",
				 device->name, device->block_size,
				 options.io_bytes % device->block_size ? "-o" : "-O");
	if (device->size_bytes < options.io_bytes)
		return weft_fail(error, -EINVAL, "%s has only %" PRIu64 " bytes, which is less than one I/O",
				 device->name, device->size_bytes);
	return 0;
}

/* Takes over `device`, which is NULL if it could not be opened. */
static int add(struct devices *devices, struct device *device, struct weft_error *error)
{
	if (!device)
		return error->code;

	int status = devices->count < DEVICES_MAX
			     ? check_fit(device, error)
			     : weft_fail(error, -E2BIG,
					 "there are more than %d devices: pick some with ns:", DEVICES_MAX);

	if (status) {
		device->ops->close(device);
		return status;
	}
	weft_list_append(&devices->all, &device->link);
	devices->count++;
	return 0;
}

static int add_namespaces(struct devices *devices, struct attachment *attachment, uint32_t nsid,
			  struct weft_error *error)
{
	uint32_t *nsids = NULL;

	if (nsid)
		return add(devices, namespace_open(attachment, nsid, error), error);

	int count = weft_host_list_namespaces(attachment->ctrlr, &nsids, error);
	int status = WEFT_MIN(count, 0);

	for (int i = 0; i < count && status == 0; i++) {
		status = add(devices, namespace_open(attachment, nsids[i], error), error);
		if (status == -EINVAL) {
			say("left out: %s", error->text);
			status = 0;
		}
	}
	free(nsids);
	return status;
}

static struct attachment *attach(struct devices *devices, const struct weft_host_trid *trid,
				 const struct weft_host_opts *opts, struct weft_error *error)
{
	struct attachment *attachment = attachment_open(trid, opts, error);

	if (attachment)
		weft_list_append(&devices->attachments, &attachment->link);
	return attachment;
}

static int add_controller(struct devices *devices, const struct weft_host_trid *trid,
			  const struct weft_host_opts *opts, struct weft_error *error)
{
	struct attachment *attachment = attach(devices, trid, opts, error);
	struct weft_host_trid *found = NULL;

	if (!attachment)
		return error->code;
	if (!attachment->info->is_discovery)
		return add_namespaces(devices, attachment, trid->nsid, error);

	int count = discover_subsystems(attachment->ctrlr, &found, error);
	int status = WEFT_MIN(count, 0);

	weft_list_remove(&attachment->link);
	attachment_close(attachment);
	for (int i = 0; i < count && status == 0; i++) {
		attachment = attach(devices, &found[i], opts, error);
		status = attachment ? add_namespaces(devices, attachment, trid->nsid, error) : error->code;
	}
	free(found);
	return status;
}

/* Writes by one way would look like corruption by the other. */
static int check_distinct(const struct devices *devices, struct weft_error *error)
{
	weft_list_for_each(device, &devices->all, struct device, link) {
		weft_list_for_each(other, &devices->all, struct device, link) {
			if (other != device && strcmp(other->identity, device->identity) == 0)
				return weft_fail(error, -EINVAL,
						 "%s and %s hold the same data: with --verify, name only one",
						 device->name, other->name);
		}
	}
	return 0;
}

static int open_unused_qpairs(struct devices *devices, const struct attachment *attachment,
			      struct weft_error *error)
{
	struct weft_host_qpair **qpairs =
		reallocarray(devices->unused_qpairs, devices->unused_count + options.unused_queues,
			     sizeof(struct weft_host_qpair *));
	struct weft_error cause;

	if (!qpairs)
		return weft_fail(error, -ENOMEM, "out of memory");
	devices->unused_qpairs = qpairs;
	for (uint64_t i = 0; i < options.unused_queues; i++) {
		qpairs[devices->unused_count] = weft_host_qpair_create(
			attachment->ctrlr, &(struct weft_host_qpair_opts){ 0 }, &cause);
		if (!qpairs[devices->unused_count])
			return weft_fail(error, cause.code, "-U (--num-unused-qpairs): %s", cause.text);
		devices->unused_count++;
	}
	return 0;
}

/* Having carried no I/O, they leave a device nothing to write to, even if it fails to delete them. */
static void close_unused_qpairs(struct devices *devices)
{
	struct weft_list unfinished = WEFT_LIST_INIT(unfinished);
	struct weft_error error;

	while (devices->unused_count) {
		if (weft_host_qpair_destroy(devices->unused_qpairs[--devices->unused_count], &unfinished,
					    &error))
			say("%s", error.text);
	}
	free(devices->unused_qpairs);
}

int devices_open(struct devices *devices, const atomic_bool *cancel, struct weft_error *error)
{
	struct weft_host_opts opts = options.reach.opts;

	opts.cancel = cancel;
	opts.rdma_expose_regions = true; /* they hold only the data of this run */
	*devices = (struct devices){ 0 };
	weft_list_init(&devices->all);
	weft_list_init(&devices->attachments);
	for (unsigned i = 0; i < options.reach.count; i++) {
		if (add_controller(devices, &options.reach.trids[i], &opts, error))
			return error->code;
	}
	weft_list_for_each(attachment, &devices->attachments, struct attachment, link) {
		if (options.unused_queues && open_unused_qpairs(devices, attachment, error))
			return error->code;
	}
	for (unsigned i = 0; i < options.paths.count; i++) {
		if (add(devices, file_open(options.paths.items[i], error), error))
			return error->code;
	}
	if (!devices->count)
		return weft_fail(error, -ENODEV,
				 "there is no namespace to measure: nvme_identify shows what -r leads to");
	return options.verify && options.read_percent < 100 ? check_distinct(devices, error) : 0;
}

void devices_close(struct devices *devices)
{
	close_unused_qpairs(devices);
	weft_list_for_each_safe(device, &devices->all, struct device, link)
		device->ops->close(device);
	weft_list_for_each_safe(attachment, &devices->attachments, struct attachment, link)
		attachment_close(attachment);
}
