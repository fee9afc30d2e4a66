/* A listening Unix socket that only its owner can use, and that one process at a time can claim. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/un.h>

#include "handover/note.h"
#include "weft/error.h"

enum {
	/* The socket is first bound under a name that is one byte longer. */
	WEFT_RPC_PATH_MAX = sizeof(((struct sockaddr_un *)0)->sun_path) - 2
};

struct weft_rpc_socket {
	int fd; /* non-blocking */
	int lock_fd;
	char path[PATH_MAX]; /* an inherited one is absolute, and may be too long for an address */
	char lock_path[PATH_MAX + sizeof(".lock")];
	struct sockaddr_un bound;
	bool published;
};

/* Locks `path`.lock, removes a stale socket, and listens, though not yet at `path`. */
int weft_rpc_socket_claim(struct weft_rpc_socket *listener, const char *path, struct weft_error *error);

/* Makes the path appear. Scripts connect the moment that it does. */
int weft_rpc_socket_publish(struct weft_rpc_socket *listener, struct weft_error *error);

/* After a claim that succeeded. */
void weft_rpc_socket_release(struct weft_rpc_socket *listener);

/* For a handover, of one that is published. The second takes the place of a claim. */
void weft_rpc_socket_describe(const struct weft_rpc_socket *listener, struct weft_parcel *out);
int weft_rpc_socket_inherit(struct weft_rpc_socket *listener, struct weft_note note,
			    struct weft_error *error);
