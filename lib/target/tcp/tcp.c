/* The transport as a whole. */
#include "target/tcp/tcp.h"

#include <errno.h>

#include "target/tcp/connection.h"
#include "target/tcp/handshake.h"
#include "target/tcp/ports.h"
#include "util/undumped.h"
#include "weft/spec/identify.h"

enum {
	HANDSHAKES_END_MS = 10000,
};

static int tcp_create(struct weft_transport *transport, struct weft_error *error)
{
	/* Not touched here, so that each reactor's pages come from its own NUMA node. */
	transport->state = weft_undumped_alloc(weft_reactor_count() * sizeof(struct weft_tcp_scratch));
	return transport->state ? 0 : weft_fail(error, -ENOMEM, "no memory for the TCP transport");
}

static bool tcp_destroy(struct weft_transport *transport)
{
	if (!weft_admin_wait(weft_tcp_handshakes_all_gone, NULL, HANDSHAKES_END_MS))
		return false;
	weft_undumped_free(transport->state);
	return true;
}

const struct weft_transport_ops weft_tcp_transport_ops = {
	.request_size = sizeof(struct weft_tcp_request),
	.sgl_support = WEFT_NVME_SGLS_TRANSPORT,
	.max_sgl_descriptors = 1,
	.create = tcp_create,
	.destroy = tcp_destroy,
	.listen = weft_tcp_listen,
	.stop_listening = weft_tcp_stop_listening,
	.adopt = weft_tcp_adopt,
	.stop_input = weft_tcp_stop_input,
	.disconnect = weft_tcp_disconnect,
	.free = weft_tcp_free,
	.parse_sgl = weft_tcp_parse_sgl,
	.fetch_data = weft_tcp_fetch_data,
	.respond = weft_tcp_respond,
	.owed = weft_tcp_owed,
	.park = weft_tcp_park,
	.unparked_waits = weft_tcp_unparked_waits,
	.freeze = weft_tcp_freeze,
	.resume = weft_tcp_resume,
	.is_filling = weft_tcp_is_filling,
	.pack = weft_tcp_pack,
	.unpack = weft_tcp_unpack,
	.unpack_progress = weft_tcp_unpack_progress,
};
