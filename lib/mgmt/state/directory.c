#include "mgmt/state/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/common.h"
#include "util/replace.h"

int weft_directory_fail_to(const char *verb, const char *path, struct weft_error *error)
{
	return weft_fail(error, -errno, "cannot %s the state directory %.400s: %s", verb, path,
			 strerror(errno));
}

static int make(const char *path, struct weft_error *error)
{
	if (mkdir(path, S_IRWXU))
		return errno == EEXIST ? 0 : weft_directory_fail_to("make", path, error);

	int parent = weft_open_directory_of(path);
	int rc = parent < 0 || fsync(parent) ? weft_directory_fail_to("make", path, error) : 0;

	if (parent >= 0)
		close(parent);
	return rc;
}

static int name_files(struct weft_directory *directory, const char *path, struct weft_error *error)
{
	char real_path[PATH_MAX];

	if (!realpath(path, real_path))
		return weft_directory_fail_to("find", path, error);
	if (strlen(real_path) >= sizeof(directory->path))
		return weft_fail(error, -ENAMETOOLONG, "the name of the state directory is too long");
	memcpy(directory->path, real_path, strlen(real_path) + 1);
	snprintf(directory->state_path, sizeof(directory->state_path), "%s/state.json", directory->path);
	snprintf(directory->log_path, sizeof(directory->log_path), "%s/changes.log", directory->path);
	return 0;
}

int weft_directory_inherit(struct weft_directory *directory, const char *path, int fd,
			   struct weft_error *error)
{
	struct stat named, held;

	directory->fd = fd;
	if (stat(path, &named) || fstat(fd, &held) || named.st_dev != held.st_dev ||
	    named.st_ino != held.st_ino)
		return weft_fail(error, -EINVAL, "%.400s is not the state directory of the running target",
				 path);
	return name_files(directory, path, error);
}

int weft_directory_claim(struct weft_directory *directory, const char *path, struct weft_error *error)
{
	if (make(path, error) || name_files(directory, path, error))
		return error->code;

	int fd = directory->fd = open(directory->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return weft_directory_fail_to("open", path, error);
	if (flock(fd, LOCK_EX | LOCK_NB) == 0)
		return 0;
	if (errno != EWOULDBLOCK)
		return weft_directory_fail_to("lock", path, error);
	return weft_fail(error, -EBUSY,
			 "another target is using the state directory %.400s: give each its own", path);
}
