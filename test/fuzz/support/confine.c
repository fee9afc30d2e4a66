#include "confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "fuzz.h"

static const char *permitted;

/* Not by seccomp, because libFuzzer and the sanitizers have files to read and write; they do so by other
 * calls. */
int __wrap_open(const char *path, int flags, ...), __real_open(const char *path, int flags, ...);
int __wrap_open(const char *path, int flags, ...)
{
	/* lib/rdma holds a descriptor's place with /dev/null. */
	if (strcmp(path, "/dev/null") == 0 || (permitted && strcmp(path, permitted) == 0))
		return __real_open(path, flags, 0);
	errno = EPERM;
	return -1;
}

/* By seccomp, because even libc makes a socket, to look up the eth0 of "::1%eth0". */
static void forbid_sockets(void)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_socket, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	const struct sock_fprog filter = { WEFT_COUNT_OF(rules), rules };

	REQUIRE(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
			!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter),
		"cannot forbid sockets: %s", strerror(errno));
}

void confine(void)
{
	forbid_sockets();
	REQUIRE(socket(AF_UNIX, SOCK_STREAM, 0) < 0, "a socket can still be made");
	REQUIRE(open(".", O_RDONLY | O_CLOEXEC) < 0, "a file can still be opened");
}

void confine_permit(const char *path)
{
	permitted = path;
}
