/*
 * Checks a configuration by running it, so that the check knows every rule that the target does. A null disk
 * stands in for each that would take memory, open a device or reach another machine.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bdev/null/null.h"
#include "bdev/raid/record.h"
#include "mgmt/bdev/bdevs.h"
#include "mgmt/bdev/nvme.h"
#include "mgmt/config/calls.h"
#include "mgmt/model/bases.h"
#include "mgmt/model/key.h"
#include "reactor/reactor.h"
#include "target/target.h"
#include "util/common.h"
#include "util/index.h"

/* The keys of controllers and discoveries. */
static struct weft_index attached;

/* The paths of the files that have yet to be searched for superblocks, each with its NUL; and the names in
 * those. */
static struct weft_buffer unread_files;
static struct weft_index arrays;

/* A call has made a store, or a disk that may bear one. */
static bool may_have_volumes;

/* The latest bdev on a file or device. */
struct holder {
	struct weft_uuid uuid; /* tells it from a later bdev of the same name */
	bool read_only;
	char file[48], name[WEFT_BDEV_NAME_MAX + 1];
};

static struct weft_index holders; /* by file */

static int stand_in(const struct weft_null_opts *opts, struct weft_error *error)
{
	return weft_null_create(opts, error) ? 0 : error->code;
}

/* So that one fault is not reported again for everything that uses the disk. */
static void stand_in_for_unknown(const char *name)
{
	struct weft_error ignored;

	if (name && !weft_bdev_find(name))
		stand_in(&(struct weft_null_opts){ .name = name,
						   .block_size = WEFT_BDEV_BLOCK_SIZE_MIN,
						   .num_blocks =
							   WEFT_STAND_IN_BYTES / WEFT_BDEV_BLOCK_SIZE_MIN },
			 &ignored);
}

static int try_malloc(const struct weft_params_bdev_malloc_create *params, struct weft_error *error)
{
	char name[sizeof("Malloc4294967295")] = "Malloc0";

	for (unsigned number = 1; !params->name && weft_bdev_find(name); number++)
		snprintf(name, sizeof(name), "Malloc%u", number);
	return stand_in(&(struct weft_null_opts){ params->name ?: name, params->uuid, params->num_blocks,
						  params->block_size, params->physical_block_size },
			error);
}

static bool is_still_there(const struct holder *holder)
{
	const struct weft_bdev *bdev = weft_bdev_find(holder->name);

	return bdev && weft_uuid_equal(&weft_bdev_get_info(bdev)->uuid, &holder->uuid);
}

static int stand_in_on(const struct weft_null_opts *opts, const char *path, const struct stat *about,
		       bool read_only, struct weft_error *error)
{
	struct holder wanted = { .read_only = read_only };
	bool is_device = S_ISBLK(about->st_mode);

	snprintf(wanted.file, sizeof(wanted.file), "%ju:%ju",
		 (uintmax_t)(is_device ? about->st_rdev : about->st_dev),
		 (uintmax_t)(is_device ? 0 : about->st_ino));

	char *key = weft_index_find(&holders, wanted.file);
	struct holder *holder = key ? weft_container_of(key, struct holder, file) : NULL;

	if (holder && !(read_only && holder->read_only) && is_still_there(holder))
		return weft_fail(error, -EBUSY,
				 "%.300s is in use by bdev %s: delete that first, or make both readonly",
				 path, holder->name);

	const struct weft_bdev *bdev = weft_null_create(opts, error);

	if (!bdev)
		return error->code;
	wanted.uuid = weft_bdev_get_info(bdev)->uuid;
	snprintf(wanted.name, sizeof(wanted.name), "%s", weft_bdev_get_info(bdev)->name);
	if (!holder && !(holder = malloc(sizeof(*holder))))
		return weft_fail(error, -ENOMEM, "there is no memory for the check");
	*holder = wanted;
	if (key || weft_index_add(&holders, holder->file) == 0)
		return 0; /* NOLINT(clang-analyzer-unix.Malloc): the index leads to it */
	free(holder);
	return weft_fail(error, -ENOMEM, "there is no memory for the check");
}

static int try_file(struct weft_null_opts opts, const char *path, bool read_only, struct weft_error *error)
{
	struct stat about;

	if (stat(path, &about) || faccessat(AT_FDCWD, path, read_only ? R_OK : R_OK | W_OK, AT_EACCESS))
		return weft_fail(error, -ENOENT, "cannot open %.300s: %s", path, strerror(errno));
	if (!S_ISREG(about.st_mode) && !S_ISBLK(about.st_mode))
		return weft_fail(error, -EINVAL, "%.300s is neither a regular file nor a block device", path);

	uint64_t size = S_ISREG(about.st_mode) ? (uint64_t)about.st_size : WEFT_STAND_IN_BYTES;

	opts.block_size = opts.block_size ?: WEFT_BDEV_BLOCK_SIZE_MIN;
	opts.num_blocks = size / opts.block_size;
	if (!size || size % opts.block_size)
		return weft_fail(error, -EINVAL,
				 "%.300s has %" PRIu64 " bytes, and must hold a whole number of %" PRIu32
				 "-byte blocks",
				 path, size, opts.block_size);
	weft_buffer_append(&unread_files, path, strlen(path) + 1);
	return stand_in_on(&opts, path, &about, read_only, error);
}

static int try_attach(struct weft_rpc_call *call)
{
	struct weft_nvme_path_opts opts;

	return weft_nvme_path_opts_from(&opts, call)
		       ?: weft_nvme_check_recovery(&opts.recovery, &call->error);
}

static int try_discovery(struct weft_rpc_call *call)
{
	const struct weft_object_key key = weft_key_of_call(call, false);

	weft_index_add_copy(&attached, key.text);
	return weft_nvme_try_discovery(call);
}

static int try_deletion(const char *name, struct weft_error *error)
{
	struct weft_bdev *bdev = weft_bdev_lookup(name, error);

	return bdev ? weft_bdev_delete(bdev, WEFT_REMOVAL_TIMEOUT_MS, error) : error->code;
}

static void note_array_on(const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	void *head = calloc(1, WEFT_RAID_HEAD_BYTES);
	struct weft_raid_record record;

	if (fd >= 0 && head && pread(fd, head, WEFT_RAID_HEAD_BYTES, 0) > 0 &&
	    weft_raid_record_parse(&record, head, true, &(struct weft_error){ 0 }) == 0)
		weft_index_add_copy(&arrays, record.name);
	free(head);
	if (fd >= 0)
		close(fd);
}

/* SPDK saves no call for an array with a superblock. Files are read only for a name that nothing else
 * explains. */
static bool is_stored_array(const char *name)
{
	if (weft_bdev_find(name))
		return false;
	for (size_t at = 0; !unread_files.failed && at < unread_files.size;
	     at += strlen(unread_files.data + at) + 1)
		note_array_on(unread_files.data + at);
	weft_buffer_clear(&unread_files);
	return weft_index_find(&arrays, name);
}

/* Only a controller knows its namespaces, and a store its volumes, so any that is asked for is taken to
 * exist. */
static void assume_disk(const struct weft_object_key *key, enum weft_relation relation, void *arg)
{
	if (relation == WEFT_JOINS)
		weft_index_add_copy(&attached, key->text);
	else if (weft_maker_is_among(&attached, key) ||
		 (may_have_volumes && key->kind == &weft_kind_bdev &&
		  (weft_may_name_volume(weft_object_key_name(key->text)) ||
		   is_stored_array(weft_object_key_name(key->text)))))
		stand_in_for_unknown(weft_object_key_name(key->text));
}

static int try_disk(struct weft_rpc_call *call, const char *bdev_name)
{
	const struct weft_params_bdev_aio_create *aio = call->params;
	const struct weft_params_bdev_uring_create *uring = call->params;

	if (call->method == &weft_method_bdev_malloc_create)
		return try_malloc(call->params, &call->error);
	if (call->method == &weft_method_bdev_aio_create)
		return try_file(
			(struct weft_null_opts){ aio->name, aio->uuid, .block_size = aio->block_size },
			aio->filename, aio->readonly, &call->error);
	if (call->method == &weft_method_bdev_uring_create)
		return try_file(
			(struct weft_null_opts){ uring->name, uring->uuid, .block_size = uring->block_size },
			uring->filename, false, &call->error);
	if (call->method == &weft_method_bdev_nvme_attach_controller)
		return try_attach(call);
	if (call->method == &weft_method_bdev_nvme_start_discovery)
		return try_discovery(call);
	if (call->method == &weft_method_bdev_nvme_set_multipath_policy)
		return weft_nvme_try_policy(call);
	if (bdev_name && call->method->effect->action == WEFT_REMOVES)
		return try_deletion(bdev_name, &call->error);
	return 0;
}

static void run_dry(struct weft_rpc_call *call)
{
	const struct weft_effect *effect = call->method->effect;

	if (!weft_rpc_call_decode(call))
		return;

	const struct weft_object_key key = weft_key_of_call(call, false);
	const char *bdev_name =
		key.kind == &weft_kind_bdev && !key.lacks_part ? weft_object_key_name(key.text) : NULL;

	weft_admin_lock();
	weft_visit_links(call, false, assume_disk, NULL);
	may_have_volumes |= !effect->runs_dry && effect->object.kind &&
			    call->method != &weft_method_bdev_malloc_create &&
			    (key.kind->rank == weft_kind_bdev.rank || effect->is_remote);
	if (effect->runs_dry)
		weft_dispatch_handle(call);
	else
		call->code = try_disk(call, bdev_name);
	if (effect->action == WEFT_CREATES)
		stand_in_for_unknown(bdev_name);
	weft_admin_unlock();
}

void weft_config_begin_dry_run(struct weft_config *config)
{
	config->execute = run_dry;
	may_have_volumes = false;
}

/* A key keeps others from using its host's NQN, which matters only where NQNs differ in what they see. */
static const char *what_keys_still_guard(const struct weft_subsystem *subsystem)
{
	if (weft_subsystem_is_discovery(subsystem))
		return "; a key guards only what discovery tells its host";
	for (const struct weft_ns_opts *ns = NULL;
	     (ns = weft_subsystem_next_ns(subsystem, ns ? ns->nsid : 0));) {
		if (ns->masked)
			return "; keys guard only a masked namespace whose hosts all have one";
	}
	return "";
}

/* At the first call about each subsystem, but by how the last leaves it. */
void weft_config_end_dry_run(const struct weft_config *config)
{
	struct weft_index remarked = { 0 };

	weft_admin_lock();
	weft_list_for_each(call, &config->calls, struct weft_config_call, link) {
		const char *nqn = weft_member_text(call->params, "nqn");
		const struct weft_subsystem *subsystem = nqn ? weft_subsystem_find(nqn) : NULL;

		if (!subsystem || !weft_subsystem_get_opts(subsystem)->allow_any_host ||
		    !weft_subsystem_next_host(subsystem, NULL) || weft_index_find(&remarked, nqn))
			continue;
		weft_index_add_copy(&remarked, nqn);
		weft_config_remark(config, &call->place,
				   "%s has allow_any_host, so its host list and keys keep nobody out: any "
				   "other NQN gets in without a key%s",
				   nqn, what_keys_still_guard(subsystem));
	}
	weft_admin_unlock();
	weft_index_free_copies(&remarked);
	weft_index_free_copies(&attached);
	weft_index_free_copies(&arrays);
	weft_buffer_clear(&unread_files);
}
