/*
 * Preloaded into a gateway. While the file $LOSE_NOTIFIES exists, a notify reaches its watchers but its
 * caller hears no outcome. The outcome of the last such notify turns up when the file has gone.
 */
#include <dlfcn.h>
#include <rados/librados.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function) *)dlsym(RTLD_NEXT, #function))

/* The keeper of the one image that a test opens is the only caller. */
static struct {
	rados_ioctx_t pool;
	char object[256];
	rados_completion_t completion;
	char **reply;
	size_t *reply_size;
} last;

/* So that weft looks for Ceph's functions here first. */
void *dlopen(const char *file, int mode)
{
	return NEXT(dlopen)(file && strcmp(file, "librbd.so.1") == 0 ? NULL : file, mode);
}

int rados_aio_notify(rados_ioctx_t io, const char *o, rados_completion_t completion, const char *buf,
		     int buf_len, uint64_t timeout_ms, char **reply_buffer, size_t *reply_buffer_len)
{
	const char *trigger = getenv("LOSE_NOTIFIES");

	if (trigger && access(trigger, F_OK) == 0) {
		last = (__typeof__(last)){ io, "", completion, reply_buffer, reply_buffer_len };
		strncat(last.object, o, sizeof(last.object) - 1);
		rados_notify2(io, o, buf, buf_len, timeout_ms, NULL, NULL);
		return 0;
	}
	if (last.pool)
		NEXT(rados_aio_notify)
	(last.pool, last.object, last.completion, "", 0, timeout_ms, last.reply, last.reply_size);
	last.pool = NULL;
	return NEXT(rados_aio_notify)(io, o, completion, buf, buf_len, timeout_ms, reply_buffer,
				      reply_buffer_len);
}
