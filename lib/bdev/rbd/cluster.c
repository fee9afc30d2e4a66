#include "bdev/rbd/cluster.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "bdev/rbd/caches.h"
#include "bdev/rbd/notify.h"
#include "env/cpu.h"
#include "util/common.h"
#include "util/log.h"
#include "util/secret_option.h"

static pthread_mutex_t swapping = PTHREAD_MUTEX_INITIALIZER; /* any cluster's connection */

static void destroy(struct weft_rbd_object *object)
{
	struct weft_rbd_cluster *cluster = weft_container_of(object, struct weft_rbd_cluster, object);

	if (cluster->connection)
		weft_rbd_drop_hold(&cluster->connection->object);
	pthread_mutex_destroy(&cluster->connecting);
	explicit_bzero(cluster->text, cluster->text_size);
	free(cluster);
}

static size_t size_of(const char *text)
{
	return text ? strlen(text) + 1 : 0;
}

static const char *keep(struct weft_rbd_cluster *cluster, const char *text)
{
	char *copy = cluster->text + cluster->text_size;

	cluster->text_size += size_of(text);
	return text ? memcpy(copy, text, size_of(text)) : NULL;
}

static struct weft_rbd_cluster *create(const struct weft_rbd_cluster_opts *opts, struct weft_error *error)
{
	const struct weft_rbd_option *given = opts->options.items;
	size_t text_size = size_of(opts->name) + size_of(opts->user_id) + size_of(opts->config_file) +
			   size_of(opts->key_file) + size_of(opts->core_mask);

	for (unsigned i = 0; i < opts->options.count; i++)
		text_size += size_of(given[i].name) + size_of(given[i].value);

	struct weft_rbd_cluster *cluster = calloc(1, sizeof(*cluster) + text_size);

	if (!cluster) {
		weft_fail(error, -ENOMEM, "no memory for a connection to Ceph");
		return NULL;
	}
	cluster->object = (struct weft_rbd_object){ .holds = 1, .destroy = destroy };
	weft_list_init(&cluster->link);
	pthread_mutex_init(&cluster->connecting, NULL);
	cluster->opts.name = keep(cluster, opts->name);
	cluster->opts.user_id = keep(cluster, opts->user_id);
	cluster->opts.config_file = keep(cluster, opts->config_file);
	cluster->opts.key_file = keep(cluster, opts->key_file);
	cluster->opts.core_mask = keep(cluster, opts->core_mask);
	cluster->opts.timeout_sec = opts->timeout_sec;
	for (unsigned i = 0; i < opts->options.count; i++) {
		struct weft_rbd_options *options =
			weft_option_holds_secret(given[i].name) ? &cluster->secrets : &cluster->opts.options;
		struct weft_rbd_option *option = &options->items[options->count++];

		option->name = keep(cluster, given[i].name);
		option->value = keep(cluster, given[i].value);
	}
	return cluster;
}

void weft_rbd_cluster_describe(const struct weft_rbd_cluster *cluster, struct weft_parcel *out)
{
	weft_note_put_text(out, "fsid", cluster->fsid);
	for (unsigned i = 0; i < cluster->secrets.count; i++) {
		weft_note_begin(out, "secret");
		weft_note_put_text(out, "option", cluster->secrets.items[i].name);
		weft_note_put_text(out, "value", cluster->secrets.items[i].value);
		weft_note_end(out);
	}
}

struct weft_rbd_cluster *weft_rbd_cluster_create(const struct weft_rbd_cluster_opts *opts,
						 struct weft_note inherited, struct weft_error *error)
{
	struct weft_rbd_cluster_opts whole = *opts;

	weft_note_for_each(secret, inherited, "secret") {
		if (whole.options.count == WEFT_RBD_OPTIONS_MAX) {
			weft_fail(error, -EPROTO, "the handover has more than %d options for Ceph",
				  WEFT_RBD_OPTIONS_MAX);
			return NULL;
		}
		whole.options.items[whole.options.count++] =
			(struct weft_rbd_option){ weft_note_text(secret, "option"),
						  weft_note_text(secret, "value") };
	}

	struct weft_rbd_cluster *cluster = create(&whole, error);

	if (cluster)
		snprintf(cluster->fsid, sizeof(cluster->fsid), "%s", weft_note_text(inherited, "fsid"));
	return cluster;
}

/* The threads that Ceph starts inherit this one's CPUs. */
static int move_to_cpus(const char *mask, struct weft_error *error)
{
	struct weft_error cause;
	cpu_set_t cpus;

	if (weft_cpu_parse_mask(&cpus, mask, &cause))
		return weft_fail(error, cause.code, "core_mask: %s", cause.text);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		return weft_fail(error, -EINVAL, "core_mask %.100s has no CPU that this process may use",
				 mask);
	return 0;
}

/* No value is quoted, and no name that could be a key in the wrong place. */
static int set_options(rados_t rados, const struct weft_rbd_options *options, struct weft_error *error)
{
	for (unsigned i = 0; i < options->count; i++) {
		const char *name = options->items[i].name;
		int status = weft_ceph.rados_conf_set(rados, name, options->items[i].value);

		if (name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_- ")])
			name = "(not shown)";
		if (status == -ENOENT)
			return weft_fail(error, -EINVAL, "Ceph has no option %.100s", name);
		if (status < 0)
			return weft_fail(error, -EINVAL, "Ceph does not accept the value of option %.100s",
					 name);
	}
	return 0;
}

static int read_config_file(const struct weft_rbd_cluster *cluster, rados_t rados, struct weft_error *error)
{
	const struct weft_rbd_cluster_opts *opts = &cluster->opts;

	/* As in SPDK, a bdev's own options stand in place of the usual files. */
	if (!opts->name && opts->options.count + cluster->secrets.count)
		return 0;

	int status = weft_ceph.rados_conf_read_file(rados, opts->config_file);

	if (status == 0 || (status == -ENOENT && !opts->config_file))
		return 0;
	return weft_fail(error, status, "cannot read %.400s: %s", opts->config_file ?: "the usual ceph.conf",
			 status == -EINVAL ? "it is not in Ceph's format" : strerror(-status));
}

static int set_key_file(rados_t rados, const char *path, struct weft_error *error)
{
	int status = access(path, R_OK) ? -errno : weft_ceph.rados_conf_set(rados, "keyring", path);

	if (status < 0)
		return weft_fail(error, status, "cannot read key_file (%s): give the path of a Ceph keyring",
				 strerror(-status));
	return 0;
}

static int configure(const struct weft_rbd_cluster *cluster, rados_t rados, struct weft_error *error)
{
	const struct weft_rbd_cluster_opts *opts = &cluster->opts;
	char timeout[16];

	if (read_config_file(cluster, rados, error))
		return error->code;
	/* So that an attempt that has been given up on ends some time. */
	snprintf(timeout, sizeof(timeout), "%" PRIu32, opts->timeout_sec);
	weft_ceph.rados_conf_set(rados, "client_mount_timeout", timeout);
	/* An answer to a roll call must not wait behind I/O, which the target's buffers limit anyway. */
	weft_ceph.rados_conf_set(rados, "objecter_inflight_ops", "0");
	weft_ceph.rados_conf_set(rados, "objecter_inflight_op_bytes", "0");
	weft_rbd_turn_off_caches(rados);
	if (set_options(rados, &opts->options, error) || set_options(rados, &cluster->secrets, error))
		return error->code;
	return opts->key_file ? set_key_file(rados, opts->key_file, error) : 0;
}

static int explain_failure(const struct weft_rbd_cluster *cluster, int status, struct weft_error *error)
{
	const char *user = cluster->opts.user_id ?: "admin";

	switch (status) {
	case -EACCES:
	case -EPERM:
		return weft_fail(
			error, -EACCES,
			"the Ceph cluster does not accept client.%.200s with this key: check both, and "
			"give user_id without \"client.\"",
			user);
	case -ENOENT:
		return weft_fail(
			error, status,
			"there is no key for client.%.200s, or no monitor's address: give a keyring that "
			"has the one, and mon_host",
			user);
	case -EINVAL:
	case -EIO:
		return weft_fail(error, -EINVAL,
				 "Ceph cannot make sense of the key of client.%.200s, or of mon_host", user);
	case -ETIMEDOUT:
		return weft_fail(error, status,
				 "the Ceph cluster has not answered: check the monitors' addresses, and "
				 "`ceph status`");
	default:
		return weft_fail(error, status, "cannot connect to the Ceph cluster as client.%.200s: %s",
				 user, strerror(-status));
	}
}

static void destroy_connection(struct weft_rbd_object *object)
{
	struct weft_rbd_connection *connection =
		weft_container_of(object, struct weft_rbd_connection, object);

	if (connection->rados)
		weft_ceph.rados_shutdown(connection->rados);
	weft_rbd_notify_forget_lost(connection);
	free(connection);
}

static int learn_fsid(struct weft_rbd_cluster *cluster, const char *fsid, struct weft_error *error)
{
	if (cluster->fsid[0] && strcmp(cluster->fsid, fsid) != 0)
		return weft_fail(error, -EXDEV, "the monitors are now those of Ceph cluster %s, not %s", fsid,
				 cluster->fsid);
	if (cluster->fsid[0])
		return 0;
	memcpy(cluster->fsid, fsid, sizeof(cluster->fsid));
	if (cluster->secrets.count)
		weft_log(WEFT_LOG_WARNING,
			 "a key for Ceph cluster %s was given as an option, and keys are never saved: for a "
			 "saved configuration to load, use key_file, or the option keyring or keyfile",
			 fsid);
	return 0;
}

static int dial(struct weft_rbd_cluster *cluster, struct weft_rbd_connection *connection,
		struct weft_error *error)
{
	const struct weft_rbd_cluster_opts *opts = &cluster->opts;
	char fsid[sizeof(cluster->fsid)], *address;

	if (weft_ceph_load(error) || (opts->core_mask && move_to_cpus(opts->core_mask, error)))
		return error->code;

	int status = weft_ceph.rados_create(&connection->rados, opts->user_id);

	if (status < 0)
		return weft_fail(error, status, "cannot make a Ceph client: %s", strerror(-status));
	if (configure(cluster, connection->rados, error))
		return error->code;
	status = weft_ceph.rados_connect(connection->rados);
	if (status >= 0)
		status = weft_ceph.rados_cluster_fsid(connection->rados, fsid, sizeof(fsid));
	if (status >= 0)
		status = weft_ceph.rados_getaddrs(connection->rados, &address);
	if (status < 0)
		return explain_failure(cluster, status, error);
	snprintf(connection->address.text, sizeof(connection->address.text), "%s", address);
	free(address);
	if (learn_fsid(cluster, fsid, error))
		return error->code;
	weft_log(WEFT_LOG_NOTICE, "connected to Ceph cluster %s, from %s", fsid, connection->address.text);
	return 0;
}

/* The old connection is not destroyed here, since whoever found it blocklisted still holds it. */
static int reconnect(struct weft_rbd_cluster *cluster, struct weft_error *error)
{
	struct weft_rbd_connection *connection = calloc(1, sizeof(*connection)), *old = cluster->connection;

	if (!connection)
		return weft_fail(error, -ENOMEM, "no memory for a connection to Ceph");
	connection->object = (struct weft_rbd_object){ .holds = 1, .destroy = destroy_connection };
	weft_list_init(&connection->lost_notifies);
	if (dial(cluster, connection, error)) {
		destroy_connection(&connection->object);
		return error->code;
	}
	pthread_mutex_lock(&swapping);
	cluster->connection = connection;
	pthread_mutex_unlock(&swapping);
	if (old)
		weft_rbd_drop_hold(&old->object);
	return 0;
}

struct weft_rbd_connection *weft_rbd_cluster_connect(struct weft_rbd_cluster *cluster,
						     const struct weft_rbd_connection *blocklisted,
						     struct weft_error *error)
{
	struct weft_rbd_connection *connection = NULL;

	pthread_mutex_lock(&cluster->connecting);
	if ((cluster->connection && cluster->connection != blocklisted) || reconnect(cluster, error) == 0) {
		connection = cluster->connection;
		weft_rbd_hold(&connection->object);
	}
	pthread_mutex_unlock(&cluster->connecting);
	return connection;
}

const struct weft_rbd_cluster_opts *weft_rbd_cluster_get_opts(const struct weft_rbd_cluster *cluster)
{
	return &cluster->opts;
}

struct weft_rbd_address weft_rbd_cluster_client_address(const struct weft_rbd_cluster *cluster)
{
	pthread_mutex_lock(&swapping);

	const struct weft_rbd_address address = cluster->connection->address;

	pthread_mutex_unlock(&swapping);
	return address;
}
