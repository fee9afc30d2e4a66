#include "util/descriptors.h"

#include <string.h>

ssize_t weft_send_descriptors(int fd, const void *bytes, size_t size, const int *descriptors, size_t count,
			      int flags)
{
	union weft_descriptor_control control = { .header = { CMSG_LEN(count * sizeof(int)), SOL_SOCKET,
							      SCM_RIGHTS } };
	struct iovec iov = { (void *)bytes, size };
	struct msghdr message = { .msg_iov = &iov, .msg_iovlen = 1 };

	if (count) {
		memcpy(CMSG_DATA(&control.header), descriptors, count * sizeof(int));
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(count * sizeof(int));
	}
	return sendmsg(fd, &message, flags | MSG_NOSIGNAL);
}
