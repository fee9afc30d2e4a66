/* An image as a bdev: its creation, its size and its end. */
#include "bdev/rbd/disk.h"

#include <errno.h>
#include <stdio.h>

#include "bdev/backend.h"
#include "bdev/rbd/channel.h"
#include "handover/inheritance.h"
#include "util/common.h"
#include "util/log.h"

/* Each object in the range takes a request to an OSD, and Linux would otherwise send 2 TiB in one command. */
#define ADVISED_UNMAP_BYTES (UINT32_C(1) << 30)

struct weft_list weft_rbd_disks = WEFT_LIST_INIT(weft_rbd_disks);

static struct weft_rbd_disk *disk_of(struct weft_rbd_object *object)
{
	return weft_container_of(object, struct weft_rbd_disk, object);
}

static void destroy(struct weft_rbd_object *object)
{
	struct weft_rbd_disk *disk = disk_of(object);

	weft_gateway_destroy(&disk->gateway);
	weft_rbd_release(&disk->gateway.cluster->object);
	free(disk);
}

static uint64_t blocks_in(const struct weft_rbd_disk *disk)
{
	return disk->gateway.image.size_bytes / disk->opts.block_size;
}

/*
 * Admin context. If the bdev outlived a loss, growing the image again would serve zeroes for what was lost.
 */
static void follow_size(struct weft_rbd_disk *disk)
{
	uint64_t blocks = blocks_in(disk);
	struct weft_error error;

	if (!disk->bdev || weft_bdev_resize(disk->bdev, blocks, &error) == 0)
		return;
	if (blocks >= weft_bdev_num_blocks(disk->bdev)) {
		weft_log_limited(WEFT_LOG_ERROR, "Ceph image %s/%s has grown, but %s", disk->opts.pool_name,
				 disk->opts.image_name, error.text);
		return;
	}
	weft_log(WEFT_LOG_ERROR,
		 "bdev %s: Ceph image %s/%s has been shrunk or deleted, so the bdev is removed",
		 disk->opts.name, disk->opts.pool_name, disk->opts.image_name);
	disk->gateway.image.has_lost_data = true;
	weft_bdev_remove(disk->bdev, WEFT_REMOVAL_LOST);
}

static void image_resized(struct weft_rbd_image *image)
{
	struct weft_rbd_disk *disk = weft_container_of(image, struct weft_rbd_disk, gateway.image);

	if (!weft_gateway_lock_admin(&disk->gateway))
		return;
	follow_size(disk);
	weft_gateway_unlock_admin(&disk->gateway);
}

static void gateway_lost(struct weft_gateway *gateway, const struct weft_error *cause)
{
	struct weft_rbd_disk *disk = weft_container_of(gateway, struct weft_rbd_disk, gateway);

	if (!disk->bdev)
		return;
	weft_log(WEFT_LOG_ERROR, "bdev %s cannot go on serving Ceph image %s/%s, and is removed: %s",
		 disk->opts.name, disk->opts.pool_name, disk->opts.image_name, cause->text);
	weft_bdev_remove(disk->bdev, WEFT_REMOVAL_LOST);
}

static void init_channel(void *channel, void *context, struct weft_reactor *reactor,
			 struct weft_bdev_direct direct[2])
{
	struct weft_rbd_disk *disk = context;

	*(struct weft_rbd_channel *)channel =
		(struct weft_rbd_channel){ &disk->gateway, &disk->opts, reactor };
}

static bool has_lost_data(void *disk)
{
	return ((struct weft_rbd_disk *)disk)->gateway.image.has_lost_data;
}

static struct weft_export *open_export(void *disk, const struct weft_export_identity *identity,
				       struct weft_error *error)
{
	return weft_rbd_export_open(&((struct weft_rbd_disk *)disk)->gateway, identity, error);
}

static void removed(void *disk)
{
	((struct weft_rbd_disk *)disk)->bdev = NULL;
	weft_gateway_stop_serving(&((struct weft_rbd_disk *)disk)->gateway);
}

/* Not at its removal, after which its writes may still be under way. */
static void unused(void *disk)
{
	weft_list_remove(&((struct weft_rbd_disk *)disk)->link);
}

/* There is nothing to flush, so a cluster that does not answer is no reason to fail. */
static int close_disk(void *disk, struct weft_error *error)
{
	weft_gateway_detach(&((struct weft_rbd_disk *)disk)->gateway);
	weft_rbd_release(&((struct weft_rbd_disk *)disk)->object);
	return 0;
}

static const struct weft_bdev_backend rbd_backend = {
	.channel_size = sizeof(struct weft_rbd_channel),
	.init_channel = init_channel,
	.submit = weft_rbd_submit,
	.open_export = open_export,
	.has_lost_data = has_lost_data,
	.removed = removed,
	.unused = unused,
	.close = close_disk,
};

void weft_rbd_describe_disk(const struct weft_rbd_disk *disk, struct weft_parcel *out)
{
	const struct weft_gateway *gateway = &disk->gateway;

	weft_note_begin(out, "image");
	weft_note_put_text(out, "name", disk->opts.name);
	weft_note_put_number(out, "pool_id", (uint64_t)gateway->image.pool_id);
	weft_note_put_text(out, "image_id", gateway->image.id);
	weft_note_put_number(out, "user_only_reads", !gateway->is_member);
	weft_note_put_number(out, "gateway_id", gateway->id);
	if (!gateway->cluster->opts.name)
		weft_rbd_cluster_describe(gateway->cluster, out);
	weft_note_end(out);
}

static void inherit(struct weft_gateway *gateway, struct weft_note note)
{
	gateway->image.pool_id = (int64_t)weft_note_number(note, "pool_id", INT64_MAX);
	snprintf(gateway->image.id, sizeof(gateway->image.id), "%s", weft_note_text(note, "image_id"));
	gateway->image.needs_polling = weft_note_number(note, "user_only_reads", 1);
	gateway->predecessor.id = weft_note_number(note, "gateway_id", UINT64_MAX);
}

static struct weft_rbd_cluster *hold_cluster(const struct weft_rbd_cluster_opts *route,
					     struct weft_note inherited, struct weft_error *error)
{
	if (!route->name)
		return weft_rbd_cluster_create(route, inherited, error);

	struct weft_rbd_cluster *cluster = weft_rbd_lookup_cluster(route->name, error);

	if (cluster)
		weft_rbd_hold(&cluster->object);
	return cluster;
}

static struct weft_rbd_disk *new_disk(const struct weft_rbd_opts *opts,
				      const struct weft_rbd_cluster_opts *route, struct weft_note inherited,
				      struct weft_error *error)
{
	if (weft_is_taking_over() && !*weft_note_text(inherited, "image_id")) {
		weft_fail(error, -EPROTO, "the handover does not say which Ceph image it is");
		return NULL;
	}

	size_t pool_size = strlen(opts->pool_name) + 1, image_size = strlen(opts->image_name) + 1;
	struct weft_rbd_disk *disk = weft_bdev_allocate(sizeof(*disk) + pool_size + image_size, error);

	if (!disk)
		return NULL;
	disk->gateway.cluster = hold_cluster(route, inherited, error);
	if (!disk->gateway.cluster) {
		free(disk);
		return NULL;
	}
	disk->object = (struct weft_rbd_object){ .holds = 1, .destroy = destroy };
	disk->opts = *opts;
	disk->opts.pool_name = memcpy(disk->names, opts->pool_name, pool_size);
	disk->opts.image_name = memcpy(disk->names + pool_size, opts->image_name, image_size);
	disk->opts.image_id = opts->image_id ? disk->gateway.image.id : NULL;
	weft_list_init(&disk->link);
	snprintf(disk->gateway.image.id, sizeof(disk->gateway.image.id), "%s", opts->image_id ?: "");
	disk->gateway.opts = &disk->opts;
	disk->gateway.lost = gateway_lost;
	disk->gateway.gate.release = weft_rbd_release_io;
	weft_gateway_init(&disk->gateway, image_resized);
	if (weft_note_exists(inherited))
		inherit(&disk->gateway, inherited);
	return disk;
}

static int open_disk(struct weft_rbd_object *object, uint64_t nothing, struct weft_error *error)
{
	return weft_gateway_open(&disk_of(object)->gateway, error);
}

static int join_gateways(struct weft_rbd_object *object, uint64_t nothing, struct weft_error *error)
{
	return weft_gateway_join(&disk_of(object)->gateway, error);
}

static int check_still_registered(const struct weft_rbd_cluster *cluster, struct weft_error *error)
{
	if (cluster->opts.name && !weft_list_linked(&cluster->link))
		return weft_fail(error, -ENOENT, "cluster %s has been unregistered", cluster->opts.name);
	return 0;
}

static int check_unshared(const struct weft_rbd_disk *disk, struct weft_error *error)
{
	weft_rbd_for_each_disk(other) {
		if (strcmp(other->gateway.image.storage, disk->gateway.image.storage) == 0 &&
		    !(other->opts.read_only && disk->opts.read_only))
			return weft_fail(
				error, -EBUSY,
				"%.200s/%.200s is under bdev %s already, and only read-only bdevs can "
				"share an image: use that bdev, or delete it first",
				disk->opts.pool_name, disk->opts.image_name, other->opts.name);
	}
	return 0;
}

static int choose_name(struct weft_bdev_info *info, const char *wanted, struct weft_error *error)
{
	unsigned number = 0;

	if (wanted)
		return weft_bdev_set_name(info, wanted, error);
	weft_bdev_generate_name(info, "Ceph", &number);
	return 0;
}

static void choose_uuid(struct weft_bdev_info *info, const struct weft_rbd_disk *disk)
{
	const struct weft_bdev *twin = weft_bdev_choose_uuid(info, &disk->gateway.image.uuid);

	if (twin)
		weft_log(WEFT_LOG_WARNING,
			 "bdev %s: its image is under bdev %s too, so its UUID is derived from its name as "
			 "well",
			 info->name, weft_bdev_get_info(twin)->name);
}

/* Another call may have taken the name or the image meanwhile, or unregistered the cluster. */
static int call_and_recheck(weft_rbd_work *work, struct weft_rbd_disk *disk, struct weft_bdev_info *info,
			    struct weft_error *error)
{
	const struct weft_rbd_cluster *cluster = disk->gateway.cluster;

	return weft_rbd_call_blocking(work, &disk->object, 0, cluster->opts.timeout_sec, error)
		?: check_still_registered(cluster, error) ?: check_unshared(disk, error)
		?: choose_name(info, disk->opts.name, error);
}

struct weft_bdev *weft_rbd_create(const struct weft_rbd_opts *opts, const struct weft_rbd_cluster_opts *route,
				  struct weft_error *error)
{
	struct weft_bdev_info info = {
		.product_name = "Ceph Rbd Disk",
		.uuid = opts->uuid,
		.block_size = opts->block_size,
		.numa_node = WEFT_NUMA_ANY,
		.ops = WEFT_BDEV_ALL_OPS,
		.read_only = opts->read_only,
		.unmap_reads_zeroes = true,
		.shared = true,
	};

	if (choose_name(&info, opts->name, error) || weft_bdev_check(&info, 1, error))
		return NULL;

	struct weft_note inherited = weft_inherited(WEFT_RBD_IMAGES_PART, info.name);
	struct weft_rbd_disk *disk = new_disk(opts, route, inherited, error);

	if (!disk)
		return NULL;
	if (call_and_recheck(open_disk, disk, &info, error) ||
	    call_and_recheck(join_gateways, disk, &info, error)) {
		weft_rbd_release_unlocking(&disk->object);
		return NULL;
	}
	if (weft_uuid_is_zero(&info.uuid))
		choose_uuid(&info, disk);
	info.storage = disk->gateway.image.storage;
	info.advised_unmap_blocks = ADVISED_UNMAP_BYTES / opts->block_size;
	info.refuses_if_expected = weft_ceph.compares_only_sectors &&
				   opts->block_size > WEFT_BDEV_BLOCK_SIZE_MIN && !opts->read_only;
	if (info.refuses_if_expected)
		weft_log(WEFT_LOG_WARNING,
			 "bdev %s has no fused Compare and Write, which this librbd does only with a block "
			 "size of 512",
			 info.name);

	struct weft_bdev *bdev = weft_bdev_register(&rbd_backend, disk, &info, blocks_in(disk), error);

	if (!bdev)
		return NULL;
	disk->opts.name = weft_bdev_get_info(bdev)->name;
	disk->opts.uuid = info.uuid;
	disk->bdev = bdev;
	weft_gateway_attach(&disk->gateway);
	weft_list_append(&weft_rbd_disks, &disk->link);
	follow_size(disk);
	if (!disk->bdev)
		weft_fail(error, -ESTALE, "the image was shrunk or deleted while it was being opened");
	return disk->bdev;
}

static int grow(struct weft_rbd_object *object, uint64_t size_bytes, struct weft_error *error)
{
	struct weft_gateway *gateway = &disk_of(object)->gateway;

	if (weft_gate_enter(&gateway->gate, NULL, (struct weft_gate_time){ 0 }) == WEFT_GATE_SHUT)
		return weft_fail(error, -EAGAIN,
				 "this gateway is shut out of the image: try again once it has rejoined");

	int status = weft_rbd_image_grow(&gateway->image, size_bytes, error);

	weft_gate_leave(&gateway->gate, NULL);
	return status;
}

static bool has_taken_its_place(void *gateway)
{
	return ((struct weft_gateway *)gateway)->succession == WEFT_SUCCESSION_NONE || weft_rbd_is_stopping();
}

int weft_rbd_resize(struct weft_bdev *bdev, uint64_t size_mib, struct weft_error *error)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(bdev);
	struct weft_rbd_disk *disk = weft_bdev_disk(bdev, &rbd_backend);

	if (!disk)
		return weft_fail(error, -EINVAL, "bdev %s is not a Ceph bdev (its product name is \"%s\")",
				 info->name, info->product_name);
	if (info->read_only)
		return weft_fail(error, -EROFS, "bdev %s is read-only", info->name);

	uint32_t timeout_sec = disk->gateway.cluster->opts.timeout_sec;

	weft_bdev_hold(bdev);
	weft_admin_wait(has_taken_its_place, &disk->gateway, timeout_sec * UINT64_C(1000));

	int status = weft_rbd_call_blocking(grow, &disk->object, size_mib << 20, timeout_sec, error);

	if (status == 0)
		status = weft_bdev_resize(bdev, blocks_in(disk), error);
	weft_bdev_release(bdev);
	return status;
}

struct weft_rbd_disk *weft_rbd_find_disk(const char *name)
{
	const struct weft_bdev *bdev = weft_bdev_find(name);

	return bdev ? weft_bdev_disk(bdev, &rbd_backend) : NULL;
}

const struct weft_rbd_opts *weft_rbd_get_opts(const struct weft_bdev *bdev)
{
	const struct weft_rbd_disk *disk = weft_bdev_disk(bdev, &rbd_backend);

	return disk ? &disk->opts : NULL;
}

const struct weft_rbd_cluster *weft_rbd_get_cluster(const struct weft_bdev *bdev)
{
	const struct weft_rbd_disk *disk = weft_bdev_disk(bdev, &rbd_backend);

	return disk ? disk->gateway.cluster : NULL;
}

void weft_rbd_visit_gateways(const struct weft_bdev *bdev,
			     void (*visit)(const struct weft_gateway_info *gateway, void *arg), void *arg)
{
	struct weft_rbd_disk *disk = weft_bdev_disk(bdev, &rbd_backend);

	weft_peers_visit(&disk->gateway, visit, arg);
}

struct weft_fencing_stats weft_rbd_get_fencing_stats(const struct weft_bdev *bdev)
{
	struct weft_gateway *gateway = &((struct weft_rbd_disk *)weft_bdev_disk(bdev, &rbd_backend))->gateway;

	return (struct weft_fencing_stats){ weft_gate_get_load(&gateway->gate).held, gateway->calls_begun,
					    gateway->gateways_fenced, gateway->times_shut_out };
}
