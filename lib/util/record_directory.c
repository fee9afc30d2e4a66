#include "util/record_directory.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/common.h"
#include "util/replace.h"

#define CURE "choose another with --record-dir"

static const char *chosen;

void weft_record_directory_choose(const char *path)
{
	chosen = path;
}

/* The XDG specification has a relative path ignored. */
static const char *absolute_path_in(const char *variable)
{
	const char *path = secure_getenv(variable);

	return path && path[0] == '/' ? path : NULL;
}

int weft_record_directory_find(struct weft_record_directory *directory, const char *kind,
			       struct weft_error *error)
{
	const char *top = chosen ?: absolute_path_in("XDG_STATE_HOME"), *middle = chosen ? "" : "/weft";

	if (!top && geteuid() == 0) {
		top = "/var/lib";
	} else if (!top) {
		top = absolute_path_in("HOME");
		middle = "/.local/state/weft";
	}
	if (!top)
		return weft_fail(error, -ENOENT,
				 "there is no directory for the records of %s, as HOME is not set: give "
				 "--record-dir",
				 kind);
	if ((size_t)snprintf(directory->path, sizeof(directory->path), "%s%s/%s", top, middle, kind) >=
	    sizeof(directory->path))
		return weft_fail(error, -ENAMETOOLONG, "the name of the record directory is too long: " CURE);
	return 0;
}

/* Fails with errno. */
static bool make_one(const char *path)
{
	if (access(path, F_OK) == 0)
		return true;
	if (mkdir(path, S_IRWXU) && errno != EEXIST)
		return false;

	int parent = weft_open_directory_of(path);
	bool is_synced = parent >= 0 && fsync(parent) == 0;
	int cause = errno;

	if (parent >= 0)
		close(parent);
	errno = cause;
	return is_synced;
}

int weft_record_directory_make(struct weft_record_directory *directory, const char *kind,
			       struct weft_error *error)
{
	if (weft_record_directory_find(directory, kind, error))
		return error->code;

	struct weft_record_directory part = *directory;

	for (size_t end = 0; directory->path[end];) {
		end += 1 + strcspn(directory->path + end + 1, "/");
		part.path[end] = '\0';
		if (!make_one(part.path))
			return weft_fail(error, -errno, "cannot make the record directory %.400s: %s; " CURE,
					 directory->path, strerror(errno));
		part.path[end] = directory->path[end];
	}
	return 0;
}
