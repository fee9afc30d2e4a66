/* Passing descriptors over a Unix socket. */
#pragma once

#include <sys/socket.h>

enum {
	WEFT_PASSED_DESCRIPTORS_MAX = 253 /* in one message: the kernel's limit */
};

union weft_descriptor_control {
	struct cmsghdr header;
	char room[CMSG_SPACE(WEFT_PASSED_DESCRIPTORS_MAX * sizeof(int))];
};

/* As send(), with `count` descriptors, which may be none. It raises no SIGPIPE. */
ssize_t weft_send_descriptors(int fd, const void *bytes, size_t size, const int *descriptors, size_t count,
			      int flags);
