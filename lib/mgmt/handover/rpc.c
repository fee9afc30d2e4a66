#include "mgmt/handover/rpc.h"

#include <errno.h>

#include "mgmt/model/dispatch.h"
#include "reactor/reactor.h"

#define CALLS_NS (5 * WEFT_NS_PER_SEC)

enum {
	CALLS_POLL_US = 1000
};

static struct weft_rpc_server *server;

void weft_rpc_handover_allow(struct weft_rpc_server *allowed)
{
	server = allowed;
}

struct weft_rpc_server *weft_rpc_handover_server(void)
{
	return server;
}

static int check_calls(struct weft_error *error)
{
	return weft_rpc_server_check_calls(server, error);
}

static int hold(struct weft_error *error)
{
	uint64_t deadline_ns = weft_system_clock_ns() + CALLS_NS;

	if (!server)
		return weft_fail(error, -EBUSY,
				 "it is still starting up: call framework_start_init first, or restart it");
	weft_rpc_server_set_flow(server, WEFT_RPC_HOLDING);
	while (check_calls(error)) {
		if (weft_system_clock_ns() >= deadline_ns || weft_dispatch_is_stopping())
			return error->code;
		weft_admin_nap(CALLS_POLL_US);
	}
	return 0;
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	weft_rpc_server_describe(server, out);
	return 0;
}

static void pause_server(void)
{
	weft_rpc_server_set_flow(server, WEFT_RPC_PAUSED);
}

static void pack(struct weft_parcel *out)
{
	weft_rpc_server_pack(server, out);
}

static void resume(void)
{
	if (server)
		weft_rpc_server_set_flow(server, WEFT_RPC_FLOWING);
}

static int expect(struct weft_note description, struct weft_error *error)
{
	server = weft_rpc_server_inherit(description, &weft_dispatch_service, error);
	return server ? 0 : error->code;
}

static int unpack(struct weft_note state, struct weft_error *error)
{
	return weft_rpc_server_unpack(server, state, error);
}

static void wake(void)
{
	weft_rpc_server_sign(server);
}

const struct weft_handover_part weft_rpc_handover = {
	.name = "rpc",
	.hold = hold,
	.describe = describe,
	.pause = pause_server,
	.check_still = check_calls,
	.pack = pack,
	.resume = resume,
	.expect = expect,
	.unpack = unpack,
	.wake = wake,
};
