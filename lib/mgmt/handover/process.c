#include "mgmt/handover/process.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "util/common.h"
#include "util/log.h"
#include "weft/version.h"

enum {
	GROUPS_MAX = 1024,
	SPARE_DESCRIPTORS = 1024,
};

static uint64_t descriptor_table_size(void)
{
	static const char label[] = "FDSize:";
	FILE *status = fopen("/proc/self/status", "re");
	char line[256];
	uint64_t size = 0;

	while (status && !size && fgets(line, sizeof(line), status))
		size = strncmp(line, label, strlen(label)) == 0 ? strtoull(line + strlen(label), NULL, 10)
								: 0;
	if (status)
		fclose(status);
	return size;
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	weft_note_put_text(out, "version", weft_version());
	weft_note_put_number(out, "descriptor_table", descriptor_table_size());
	return 0;
}

static int expect(struct weft_note description, struct weft_error *error)
{
	weft_log(WEFT_LOG_NOTICE, "preparing to take over from weft %s",
		 weft_note_text(description, "version"));
	return 0;
}

const struct weft_handover_part weft_process_handover = {
	.name = "process",
	.describe = describe,
	.expect = expect,
};

void weft_grow_descriptor_table(struct weft_note description)
{
	struct weft_note note = weft_note_child(description, weft_process_handover.name);
	uint64_t size = WEFT_MAX(weft_note_number(note, "descriptor_table", INT_MAX), SPARE_DESCRIPTORS);
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_NOFILE, &limit);

	int fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, (int)WEFT_MIN(size, limit.rlim_cur) - 1);

	if (fd >= 0)
		close(fd);
}

int weft_become_peer(int fd, struct weft_error *error)
{
	struct ucred peer;
	gid_t groups[GROUPS_MAX];
	socklen_t size = sizeof(peer), groups_size = sizeof(groups);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size))
		return weft_fail(error, -errno, "cannot tell who runs the target: %s", strerror(errno));
	if (peer.uid == geteuid())
		return 0;
	if (geteuid() != 0)
		return weft_fail(
			error, -EPERM,
			"the target runs as user %u, and only that user or root may take over from it",
			peer.uid);
	if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, groups, &groups_size) ||
	    setgroups(groups_size / sizeof(gid_t), groups) || setresgid(peer.gid, peer.gid, peer.gid) ||
	    setresuid(peer.uid, peer.uid, peer.uid))
		return weft_fail(error, -errno, "cannot become user %u, who runs the target: %s", peer.uid,
				 strerror(errno));
	weft_log(WEFT_LOG_NOTICE, "running as user %u, as the target does", peer.uid);
	return 0;
}
