#include "bdev/rbd/notify.h"

#include <errno.h>

#include "util/common.h"
#include "util/thread.h"

#define GRACE_NS (1 * WEFT_NS_PER_SEC)

/* All that the library uses when the outcome comes. A notify cannot be cancelled, so this outlives its
 * caller. */
struct call {
	struct weft_list link; /* once it has been given up */
	rados_ioctx_t pool;
	rados_completion_t completion;
	struct weft_rbd_reply reply;
	sem_t ended;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER; /* any connection's lost notifies */

static void destroy(struct call *call)
{
	if (call->completion)
		weft_ceph.rados_aio_release(call->completion);
	if (call->pool)
		weft_ceph.rados_ioctx_destroy(call->pool);
	weft_ceph.rados_buffer_free(call->reply.bytes);
	sem_destroy(&call->ended);
	free(call);
}

/* On a thread of Ceph's. */
static void ended(rados_completion_t completion, void *arg)
{
	sem_post(&((struct call *)arg)->ended);
}

static int begin(struct call *call, rados_t rados, const struct weft_rbd_notice *notice)
{
	int status = weft_ceph.rados_ioctx_create2(rados, notice->pool_id, &call->pool);

	status = status ?: weft_ceph.rados_aio_create_completion2(call, ended, &call->completion);
	return status
		       ?: weft_ceph.rados_aio_notify(call->pool, notice->object, call->completion,
						     notice->bytes, (int)notice->size,
						     notice->timeout_sec * 1000, &call->reply.bytes,
						     &call->reply.size);
}

static bool ends_in_time(struct call *call, const struct weft_rbd_notice *notice)
{
	return weft_sem_wait_until(&call->ended,
				   weft_system_clock_ns() + notice->timeout_sec * WEFT_NS_PER_SEC + GRACE_NS);
}

static bool is_lost(struct call *call, const struct weft_rbd_notice *notice)
{
	if (ends_in_time(call, notice))
		return false;
	/* The cluster may be slow or down. This queues behind the notify, whose time has begun once it
	 * returns. */
	weft_ceph.rados_stat(call->pool, notice->object, NULL, NULL);
	return !ends_in_time(call, notice);
}

static void give_up(struct weft_rbd_connection *connection, struct call *call)
{
	pthread_mutex_lock(&mutex);
	weft_list_for_each_safe(earlier, &connection->lost_notifies, struct call, link) {
		if (sem_trywait(&earlier->ended) == 0) {
			weft_list_remove(&earlier->link);
			destroy(earlier);
		}
	}
	weft_list_append(&connection->lost_notifies, &call->link);
	pthread_mutex_unlock(&mutex);
}

int weft_rbd_notify(struct weft_rbd_connection *connection, const struct weft_rbd_notice *notice,
		    struct weft_rbd_reply *reply)
{
	struct call *call = calloc(1, sizeof(*call));

	*reply = (struct weft_rbd_reply){ 0 };
	if (!call)
		return -ENOMEM;
	sem_init(&call->ended, 0, 0);

	int status = begin(call, connection->rados, notice);

	if (status == 0) {
		if (is_lost(call, notice)) {
			give_up(connection, call);
			return WEFT_RBD_NOTIFY_LOST;
		}
		status = weft_ceph.rados_aio_get_return_value(call->completion);
		*reply = call->reply;
		call->reply.bytes = NULL;
	}
	destroy(call);
	return status;
}

void weft_rbd_notify_forget_lost(struct weft_rbd_connection *connection)
{
	weft_list_for_each_safe(call, &connection->lost_notifies, struct call, link)
		destroy(call);
}
