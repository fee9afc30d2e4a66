#include "rpc/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
	OWNER_ONLY = S_IRUSR | S_IWUSR
};

static int cannot(const char *verb, const char *path, int code, struct weft_error *error)
{
	return weft_fail(error, code, "cannot %s %s: %s; choose another RPC socket with -r", verb, path,
			 strerror(-code));
}

static bool is_still_at(int fd, const char *path)
{
	struct stat opened, named;

	return fstat(fd, &opened) == 0 && lstat(path, &named) == 0 && opened.st_dev == named.st_dev &&
	       opened.st_ino == named.st_ino;
}

/* Returns the descriptor that holds the lock. */
static int take_lock(const struct weft_rpc_socket *listener, struct weft_error *error)
{
	const char *path = listener->lock_path;

	for (;;) {
		/* With fs.protected_regular, O_CREAT fails even for root on one that another user has left.
		 */
		int fd = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);

		if (fd < 0 && errno == ENOENT)
			fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, OWNER_ONLY);
		if (fd < 0)
			return cannot("open", path, -errno, error);

		int rc = flock(fd, LOCK_EX | LOCK_NB) == 0 ? 0 : -errno;

		/* The last holder unlinks the file as it leaves, and a lock on that file excludes nobody. */
		if (rc == 0 && is_still_at(fd, path))
			return fd;
		close(fd);
		if (rc == -EWOULDBLOCK)
			return weft_fail(error, -EADDRINUSE,
					 "the RPC socket %s is in use by another process: stop that one, "
					 "or choose another socket with -r",
					 listener->path);
		if (rc < 0)
			return cannot("lock", path, rc, error);
	}
}

static int remove_stale(const char *path, struct weft_error *error)
{
	struct stat status;

	if (lstat(path, &status) != 0)
		return errno == ENOENT ? 0 : cannot("examine", path, -errno, error);
	if (!S_ISSOCK(status.st_mode))
		return weft_fail(
			error, -EEXIST,
			"%s exists and is not a socket: remove it, or choose another RPC socket with -r",
			path);
	return unlink(path) == 0 ? 0 : cannot("remove the stale socket", path, -errno, error);
}

static int start_listening(struct weft_rpc_socket *listener, struct weft_error *error)
{
	const char *bound_path = listener->bound.sun_path;
	int rc = remove_stale(listener->path, error);

	if (rc == 0)
		rc = remove_stale(bound_path, error);
	if (rc < 0)
		return rc;

	int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return cannot("make a socket for", listener->path, -errno, error);
	/* Nobody can connect before listen(), so the mode is never too wide when it matters. */
	if (bind(fd, (const struct sockaddr *)&listener->bound, sizeof(listener->bound)) != 0) {
		rc = cannot("bind", listener->path, -errno, error);
	} else if (chmod(bound_path, OWNER_ONLY) != 0 || listen(fd, SOMAXCONN) != 0) {
		rc = cannot("listen on", listener->path, -errno, error);
		unlink(bound_path);
	}
	if (rc < 0)
		close(fd);
	else
		listener->fd = fd;
	return rc;
}

static void drop_lock(const struct weft_rpc_socket *listener)
{
	unlink(listener->lock_path);
	close(listener->lock_fd);
}

int weft_rpc_socket_claim(struct weft_rpc_socket *listener, const char *path, struct weft_error *error)
{
	if (!*path || strlen(path) > WEFT_RPC_PATH_MAX)
		return weft_fail(error, -EINVAL, "the RPC socket's path must be 1 to %d bytes long, not %zu",
				 WEFT_RPC_PATH_MAX, strlen(path));
	*listener = (struct weft_rpc_socket){ .bound.sun_family = AF_UNIX };
	snprintf(listener->path, sizeof(listener->path), "%s", path);
	snprintf(listener->lock_path, sizeof(listener->lock_path), "%s.lock", path);
	snprintf(listener->bound.sun_path, sizeof(listener->bound.sun_path), "%s~", path);

	listener->lock_fd = take_lock(listener, error);
	if (listener->lock_fd < 0)
		return listener->lock_fd;

	int rc = start_listening(listener, error);

	if (rc < 0)
		drop_lock(listener);
	return rc;
}

int weft_rpc_socket_publish(struct weft_rpc_socket *listener, struct weft_error *error)
{
	if (rename(listener->bound.sun_path, listener->path) != 0)
		return cannot("create", listener->path, -errno, error);
	listener->published = true;
	return 0;
}

void weft_rpc_socket_release(struct weft_rpc_socket *listener)
{
	unlink(listener->published ? listener->path : listener->bound.sun_path);
	close(listener->fd);
	drop_lock(listener);
}

void weft_rpc_socket_describe(const struct weft_rpc_socket *listener, struct weft_parcel *out)
{
	char absolute[PATH_MAX];

	/* The successor may have another working directory, or have come through a link. */
	weft_note_put_text(out, "path", realpath(listener->path, absolute) ?: listener->path);
	weft_note_put_descriptor(out, "listener", listener->fd);
	weft_note_put_descriptor(out, "lock", listener->lock_fd);
}

int weft_rpc_socket_inherit(struct weft_rpc_socket *listener, struct weft_note note, struct weft_error *error)
{
	const char *path = weft_note_text(note, "path");

	*listener = (struct weft_rpc_socket){ .fd = weft_note_take_descriptor(note, "listener"),
					      .lock_fd = weft_note_take_descriptor(note, "lock"),
					      .published = true };
	if (listener->fd < 0 || listener->lock_fd < 0 || !*path || strlen(path) >= sizeof(listener->path))
		return weft_fail(error, -EPROTO, "the handover lacks the RPC socket, its lock or its path");
	snprintf(listener->path, sizeof(listener->path), "%s", path);
	snprintf(listener->lock_path, sizeof(listener->lock_path), "%s.lock", path);
	return 0;
}
