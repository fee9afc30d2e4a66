/* The connections that have names, which bdevs can share. */
#include <errno.h>

#include "bdev/rbd/cluster.h"
#include "handover/inheritance.h"
#include "util/common.h"

static struct weft_list clusters = WEFT_LIST_INIT(clusters);
static unsigned count;

static struct weft_rbd_cluster *find(const char *name)
{
	weft_list_for_each(cluster, &clusters, struct weft_rbd_cluster, link) {
		if (strcmp(cluster->opts.name, name) == 0)
			return cluster;
	}
	return NULL;
}

struct weft_rbd_cluster *weft_rbd_lookup_cluster(const char *name, struct weft_error *error)
{
	struct weft_rbd_cluster *cluster = find(name);

	if (!cluster)
		weft_fail(error, -ENOENT, "there is no cluster '%.300s'; bdev_rbd_register_cluster adds one",
			  name);
	return cluster;
}

const struct weft_rbd_cluster *weft_rbd_next_cluster(const struct weft_rbd_cluster *previous)
{
	struct weft_list *link = previous ? previous->link.next : clusters.next;

	return link == &clusters ? NULL : weft_container_of(link, struct weft_rbd_cluster, link);
}

static int check_name(const char *name, struct weft_error *error)
{
	if (!name[0])
		return weft_fail(error, -EINVAL, "a cluster's name cannot be empty");
	if (find(name))
		return weft_fail(error, -EEXIST, "there is already a cluster called %s: choose another name",
				 name);
	if (count == WEFT_RBD_CLUSTERS_MAX)
		return weft_fail(error, -ENOSPC,
				 "there are %d clusters, which is the limit: unregister one first",
				 WEFT_RBD_CLUSTERS_MAX);
	return 0;
}

static int connect_to(struct weft_rbd_object *object, uint64_t unused, struct weft_error *error)
{
	struct weft_rbd_connection *connection = weft_rbd_cluster_connect(
		weft_container_of(object, struct weft_rbd_cluster, object), NULL, error);

	if (!connection)
		return error->code;
	weft_rbd_drop_hold(&connection->object);
	return 0;
}

int weft_rbd_register_cluster(const struct weft_rbd_cluster_opts *opts, struct weft_error *error)
{
	struct weft_note inherited = weft_inherited(WEFT_RBD_CLUSTERS_PART, opts->name);
	struct weft_rbd_cluster *cluster =
		check_name(opts->name, error) ? NULL : weft_rbd_cluster_create(opts, inherited, error);

	if (!cluster)
		return error->code;
	if (weft_rbd_call_blocking(connect_to, &cluster->object, 0, opts->timeout_sec, error) ||
	    check_name(opts->name, error)) {
		weft_rbd_release_unlocking(&cluster->object);
		return error->code;
	}
	weft_list_append(&clusters, &cluster->link);
	count++;
	return 0;
}

static void unregister(struct weft_rbd_cluster *cluster)
{
	weft_list_remove(&cluster->link);
	count--;
	weft_rbd_release_unlocking(&cluster->object);
}

int weft_rbd_unregister_cluster(struct weft_rbd_cluster *cluster, struct weft_error *error)
{
	for (const struct weft_bdev *bdev = NULL; (bdev = weft_bdev_next(bdev));) {
		if (weft_rbd_get_cluster(bdev) == cluster)
			return weft_fail(error, -EBUSY, "cluster %s is in use by bdev %s: delete that first",
					 cluster->opts.name, weft_bdev_get_info(bdev)->name);
	}
	unregister(cluster);
	return 0;
}

void weft_rbd_stop(void)
{
	while (count)
		unregister(weft_list_first(&clusters, struct weft_rbd_cluster, link));
	weft_rbd_calls_stop();
}
