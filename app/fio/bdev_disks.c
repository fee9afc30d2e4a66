/* weft_bdev: its options, and the block layer that all jobs share. */
#include "bdev.h"

#include "env/env.h"
#include "mgmt/compat/read.h"
#include "mgmt/mgmt.h"
#include "options.h"
#include "reactor/runtime.h"
#include "util/common.h"

#define EVERY_BDEV "*"

static struct fio_option options[] = {
	WAIT_ASLEEP,
	OPTION("spdk_json_conf", FIO_OPT_STR_STORE, config_path, .alias = "spdk_conf",
	       .help = "The configuration that makes the bdevs, as save_config writes it"),
	OPTION("spdk_rpc_listen_addr", FIO_OPT_STR_STORE, rpc_socket,
	       .help = "Answer JSON-RPC on this socket"),
	REFUSED("initial_zone_reset", "0", NO_ZONES),
	REFUSED("zone_append", "0", NO_ZONES),
	IGNORED("spdk_mem", FIO_OPT_INT, number),
	IGNORED("spdk_single_seg", FIO_OPT_BOOL, number),
	IGNORED("log_flags", FIO_OPT_STR_STORE, log_flags),
	IGNORED("env_context", FIO_OPT_STR_STORE, env_context),
	{ NULL },
};

struct ioengine_ops ioengine = {
	.name = "weft_bdev",
	ENGINE_OPS,
	.options = options,
	.option_struct_size = sizeof(struct engine_options),
};

static struct {
	char *config_path, *rpc_socket; /* copies, since fio frees a job's options when it ends */
	bool reactors_started;
	struct weft_error failure;
} layer;

static struct weft_list disks = WEFT_LIST_INIT(disks);

static unsigned most_jobs_at_once(void)
{
	unsigned most = 0, together = 0;

	for (unsigned i = 0; i < thread_number; i++) {
		const struct thread_data *td = tnumber_to_td(i);

		together = (td->o.stonewall ? 0 : together) + (td->io_ops == &ioengine);
		most = WEFT_MAX(most, together);
	}
	return most;
}

static int start_layer(const struct engine_options *given, struct weft_error *error)
{
	const struct weft_runtime_opts runtime = { .count = most_jobs_at_once() };

	layer.config_path = strdup(given->config_path);
	layer.rpc_socket = given->rpc_socket ? strdup(given->rpc_socket) : NULL;
	if (!layer.config_path || (given->rpc_socket && !layer.rpc_socket))
		return weft_fail(error, -ENOMEM, "out of memory");
	if (runtime.count > WEFT_REACTORS_MAX)
		return weft_fail(error, -EINVAL, "at most %d jobs can run at once", WEFT_REACTORS_MAX);
	if (weft_env_start(&(struct weft_env_opts){ .no_huge = true }, error) ||
	    weft_runtime_start(&runtime, error))
		return error->code;
	layer.reactors_started = true;

	struct weft_config *config = weft_config_read(layer.config_path, WEFT_CONFIG_STOP, error);

	if (!config)
		return error->code;
	weft_config_drop_section(config, "nvmf");
	return weft_mgmt_start(&(struct weft_mgmt_opts){ .config = config, .socket_path = layer.rpc_socket },
			       error);
}

/* The first takes over the one file that the job has. */
static int list_bdevs_as_files(struct thread_data *td, struct weft_error *error)
{
	struct weft_bdev *bdev = weft_bdev_next(NULL);

	if (!bdev)
		return weft_fail(error, -ENODEV, "%s makes no bdev", layer.config_path);

	char *name = smalloc_strdup(weft_bdev_get_info(bdev)->name);

	if (!name)
		return weft_fail(error, -ENOMEM, "out of memory");
	sfree(td->files[0]->file_name);
	td->files[0]->file_name = name;
	while ((bdev = weft_bdev_next(bdev)))
		add_file(td, weft_bdev_get_info(bdev)->name, 0, 1);
	td->o.open_files = td->o.nr_files;
	return 0;
}

static int add_every_bdev(struct thread_data *td, struct weft_error *error)
{
	weft_admin_lock();

	int status = list_bdevs_as_files(td, error);

	weft_admin_unlock();
	return status;
}

int driver_start(struct thread_data *td, struct weft_error *error)
{
	const struct engine_options *given = td->eo;

	if (!layer.config_path && !given->config_path)
		return weft_fail(error, -EINVAL,
				 "name the configuration that makes the bdevs: spdk_json_conf=FILE");
	if (!layer.config_path && !layer.failure.code && start_layer(given, error))
		layer.failure = *error;
	if (layer.failure.code)
		return (*error = layer.failure).code;
	if (given->config_path && strcmp(given->config_path, layer.config_path) != 0)
		return weft_fail(error, -EINVAL,
				 "jobs name both %s and %s: put one spdk_json_conf in [global]",
				 layer.config_path, given->config_path);
	if (td->files_index == 1 && strcmp(td->files[0]->file_name, EVERY_BDEV) == 0)
		return add_every_bdev(td, error);
	return 0;
}

void driver_stop(void)
{
	struct weft_error error;

	if (!layer.reactors_started)
		return;
	weft_admin_lock();
	weft_list_for_each_safe(disk, &disks, struct bdev_disk, link) {
		weft_bdev_close(disk->bdev);
		free(disk);
	}
	weft_admin_unlock();
	/* fio has chosen its exit status, but data that was not flushed is a failure. */
	if (weft_mgmt_stop(&error)) {
		say("%s", error.text);
		fflush(NULL);
		_exit(EXIT_FAILURE);
	}
	weft_runtime_stop();
}

/* A job keeps the size that it began with, and a bdev that has gone fails its I/O. */
static void ignore_resize(struct weft_bdev_user *user)
{
}

static void ignore_removal(struct weft_bdev_user *user, enum weft_removal reason)
{
}

static struct disk *open_disk(struct weft_bdev *bdev, struct weft_error *error)
{
	struct bdev_disk *disk = malloc(sizeof(*disk));
	uint32_t block_size = weft_bdev_get_info(bdev)->block_size;

	if (!disk) {
		weft_fail(error, -ENOMEM, "out of memory");
		return NULL;
	}
	*disk = (struct bdev_disk){
		.disk = { weft_bdev_size_bytes(bdev), block_size, __builtin_ctz(block_size) },
		.bdev = bdev,
		.user = { "fio", ignore_resize, ignore_removal },
	};
	if (weft_bdev_open(bdev, &disk->user, error)) {
		free(disk);
		return NULL;
	}
	weft_list_append(&disks, &disk->link);
	return &disk->disk;
}

static struct disk *find_disk(const char *name, struct weft_error *error)
{
	struct weft_bdev *bdev = weft_bdev_find(name);

	if (!bdev) {
		weft_fail(error, -ENODEV, "%s makes no bdev '%s'", layer.config_path, name);
		return NULL;
	}
	weft_list_for_each(known, &disks, struct bdev_disk, link) {
		if (known->bdev == bdev)
			return &known->disk;
	}
	return open_disk(bdev, error);
}

struct disk *driver_find(struct thread_data *td, const char *filename, struct weft_error *error)
{
	weft_admin_lock();

	struct disk *disk = find_disk(filename, error);

	weft_admin_unlock();
	return disk;
}
