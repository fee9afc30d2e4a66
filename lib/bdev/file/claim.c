#include "bdev/file/claim.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "bdev/file/lock.h"
#include "env/sysfile.h"
#include "util/common.h"
#include "util/log.h"

enum {
	COMMAND_SIZE = 32,
	LINE_SIZE = 256,
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct weft_list claims = WEFT_LIST_INIT(claims);

static bool conflict(const struct weft_file_claim *a, const struct weft_file_claim *b)
{
	return (a->writes || b->writes) &&
	       weft_file_layers_overlap(&a->layers[a->layer_count - 1], &b->layers[b->layer_count - 1]);
}

/* With the mutex. */
static int check_own_bdevs(const struct weft_file_claim *claim, const char *path, struct weft_error *error)
{
	weft_list_for_each(other, &claims, struct weft_file_claim, link) {
		if (conflict(claim, other))
			return weft_fail(
				error, -EBUSY,
				"%.300s is in use by bdev %s: delete that first, or make both readonly", path,
				other->name);
	}
	return 0;
}

/* Empty if the process is gone or out of sight. */
static void read_command(char command[COMMAND_SIZE], pid_t pid)
{
	char directory[32];

	snprintf(directory, sizeof(directory), "/proc/%d", pid);
	weft_sysfile_line(command, COMMAND_SIZE, directory, "comm");
}

static bool lists_lock(const char *path, const char *file_id)
{
	FILE *file = fopen(path, "re");
	char line[LINE_SIZE];
	bool found = false;

	if (!file)
		return false;
	while (!found && fgets(line, sizeof(line), file))
		found = strncmp(line, "lock:", 5) == 0 && strstr(line, file_id);
	fclose(file);
	return found;
}

static bool has_lock(pid_t pid, const char *file_id)
{
	char path[NAME_MAX + 32];
	bool found = false;

	snprintf(path, sizeof(path), "/proc/%d/fdinfo", pid);

	DIR *descriptors = opendir(path);

	if (!descriptors)
		return false;
	for (const struct dirent *entry; !found && (entry = readdir(descriptors));) {
		snprintf(path, sizeof(path), "/proc/%d/fdinfo/%s", pid, entry->d_name);
		found = lists_lock(path, file_id);
	}
	closedir(descriptors);
	return found;
}

/* Its locks carry no process ID. Only QEMU is searched, as a bdev that waits comes here every second. */
static pid_t find_qemu(int fd)
{
	char file_id[64], command[COMMAND_SIZE];
	struct stat status;
	pid_t found = 0;
	DIR *processes = fstat(fd, &status) ? NULL : opendir("/proc");

	if (!processes)
		return 0;
	snprintf(file_id, sizeof(file_id), " %02x:%02x:%" PRIu64 " ", major(status.st_dev),
		 minor(status.st_dev), (uint64_t)status.st_ino);
	for (const struct dirent *entry; !found && (entry = readdir(processes));) {
		pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);

		read_command(command, pid);
		if ((strstr(command, "qemu") || strstr(command, "kvm")) && has_lock(pid, file_id))
			found = pid;
	}
	closedir(processes);
	return found;
}

static int refuse(const struct weft_file_opts *opts, int fd, const struct weft_file_holder *holder,
		  struct weft_error *error)
{
	pid_t pid = holder->pid ?: find_qemu(fd);
	char command[COMMAND_SIZE];

	if (holder->is_target)
		return weft_fail(
			error, -EBUSY,
			"%.300s is in use by another target, process %d on its machine: delete its bdev "
			"there, or make both readonly; if the two targets are paths to one disk, give "
			"both bdevs multipath and the same uuid",
			opts->filename, pid);
	if (!pid)
		return weft_fail(error, -EBUSY,
				 "%.300s is locked by another program, such as QEMU: stop that first",
				 opts->filename);
	read_command(command, pid);
	return weft_fail(error, -EBUSY, "%.300s is locked by process %d (%s): stop that first",
			 opts->filename, pid, command);
}

/* -ENOLCK if a layer could not be locked at all. */
static int lock_layers(const struct weft_file_claim *claim, const struct weft_file_opts *opts,
		       const struct weft_uuid *uuid, struct weft_error *error)
{
	char loop[PATH_MAX];
	int outcome = 0;

	for (unsigned i = 0; i < claim->layer_count; i++) {
		struct weft_file_holder holder;
		int status = weft_file_lock(&claim->layers[i], claim->writes, opts->multipath ? uuid : NULL,
					    &holder);

		if (status == -EBUSY)
			return refuse(opts, claim->layers[i].fd, &holder, error);
		if (status) {
			weft_log_limited(WEFT_LOG_WARNING,
					 "cannot lock %s (%s), so other programs are not kept out of it",
					 opts->filename, strerror(-status));
			outcome = -ENOLCK;
		}
	}
	if (weft_file_find_busy_loop(claim->layers, claim->layer_count, claim->writes, loop))
		return weft_fail(
			error, -EBUSY,
			"%.300s shares its blocks with %.100s, which is mounted or otherwise in use: "
			"release that first",
			opts->filename, loop);
	return outcome;
}

static void begin(struct weft_file_claim *claim, const struct weft_file_opts *opts)
{
	weft_list_init(&claim->link);
	snprintf(claim->name, sizeof(claim->name), "%s", opts->name);
	claim->writes = !opts->read_only;
}

void weft_file_claim_inherit(struct weft_file_claim *claim, const struct weft_file_opts *opts)
{
	begin(claim, opts);
	pthread_mutex_lock(&mutex);
	weft_list_append(&claims, &claim->link);
	pthread_mutex_unlock(&mutex);
}

void weft_file_claim_sign(const struct weft_file_claim *claim)
{
	for (unsigned i = 0; i < claim->layer_count; i++)
		weft_file_sign_lock(claim->layers[i].fd);
}

int weft_file_claim_take(struct weft_file_claim *claim, const struct weft_file_opts *opts,
			 const struct weft_uuid *uuid, struct weft_error *error)
{
	begin(claim, opts);
	claim->layers[0].end = WEFT_FILE_END_MAX;
	claim->layer_count = weft_file_open_layers(claim->layers);

	int status = lock_layers(claim, opts, uuid, error);

	/* A lock that was had in the ordinary way proves that no bdev of ours is in the way. */
	pthread_mutex_lock(&mutex);
	if (status || opts->multipath)
		status = check_own_bdevs(claim, opts->filename, error) ?: (status == -EBUSY ? status : 0);
	if (status == 0)
		weft_list_append(&claims, &claim->link);
	pthread_mutex_unlock(&mutex);
	return status;
}

void weft_file_claim_drop(struct weft_file_claim *claim)
{
	if (!claim->layer_count)
		return;
	pthread_mutex_lock(&mutex);
	weft_list_remove(&claim->link);
	pthread_mutex_unlock(&mutex);
	for (unsigned i = 1; i < claim->layer_count; i++)
		close(claim->layers[i].fd);
}
