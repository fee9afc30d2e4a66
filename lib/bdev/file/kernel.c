#include "bdev/file/kernel.h"

#include <glob.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

#include "env/sysfile.h"
#include "util/common.h"

enum {
	STACK_DEPTH_MAX = 16
};

/* The number that follows `series`, such as "6.1.", at the start of a word; 0 if there is none. */
static unsigned long patch_level(const char *text, const char *series)
{
	const char *at = strstr(text, series);

	return at && (at == text || at[-1] == ' ') ? strtoul(at + strlen(series), NULL, 10) : 0;
}

/* Linux's commit 1d60d74e8526. Debian gives the patch level only in the version, not in the release. */
bool weft_file_uring_minds_a_freeze(void)
{
	static const struct {
		const char *series;
		unsigned long since;
	} backports[] = {
		{ "5.10.", 230 }, { "5.15.", 172 }, { "6.1.", 116 }, { "6.6.", 60 }, { "6.11.", 7 }
	};
	struct utsname system;

	uname(&system);
	for (size_t i = 0; i < WEFT_COUNT_OF(backports); i++) {
		if (patch_level(system.release, backports[i].series) >= backports[i].since ||
		    patch_level(system.version, backports[i].series) >= backports[i].since)
			return true;
	}
	return strverscmp(system.release, "6.12") >= 0;
}

/*
 * From Linux's commit e879a0d9cb08 until 5fa31c499281, RAID 1 and 10 passed the flag to their members. One
 * that was merely busy then counted as faulty, or missed a write. The stable series took both together, but
 * the version of one of Red Hat's kernels does not tell what it has.
 */
static bool md_passes_nowait_on(void)
{
	struct utsname system;

	uname(&system);
	return strverscmp(system.release, "6.16") < 0 &&
	       (strverscmp(system.release, "6.15") >= 0 || strstr(system.release, ".el"));
}

/* The direct I/O of XFS, and of ext4 since Linux 5.5, is iomap's. */
static bool uses_iomap(const struct weft_backing *file)
{
	struct utsname system;
	struct statfs file_system;

	if (file->is_device || fstatfs(file->fd, &file_system))
		return false;
	uname(&system);
	if (file_system.f_type == EXT4_SUPER_MAGIC)
		return strverscmp(system.release, "5.5") >= 0;
	return file_system.f_type == XFS_SUPER_MAGIC;
}

/* Others may fall back to the page cache and wait for it, and a batch would then go one I/O at a time. */
bool weft_file_blocking_aio_is_async(const struct weft_backing *file)
{
	return uses_iomap(file);
}

/* Goes down through partitions, device-mapper and other arrays. */
static bool has_mirror(const char *directory, unsigned depth) /* NOLINT(misc-no-recursion): `depth` ends it */
{
	char text[PATH_MAX];
	uint64_t partition;
	glob_t below;

	weft_sysfile_line(text, sizeof(text), directory, "md/level");
	if (strcmp(text, "raid1") == 0 || strcmp(text, "raid10") == 0 || depth == STACK_DEPTH_MAX)
		return true;
	snprintf(text, sizeof(text), "%s/%s", directory,
		 weft_sysfile_number(&partition, directory, "partition") ? ".." : "slaves/*");
	if (glob(text, GLOB_NOSORT, NULL, &below))
		return false;

	bool found = false;

	for (size_t i = 0; i < below.gl_pathc && !found; i++)
		found = has_mirror(below.gl_pathv[i], depth + 1);
	globfree(&below);
	return found;
}

bool weft_file_nowait_endangers_mirror(const char *root, const struct weft_backing *file)
{
	char directory[PATH_MAX];

	snprintf(directory, sizeof(directory), "%s/sys/dev/block/%u:%u", root, major(file->device),
		 minor(file->device));
	/* iomap keeps the flag from the device. */
	return md_passes_nowait_on() && !uses_iomap(file) && has_mirror(directory, 0);
}
