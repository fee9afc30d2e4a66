/* The listening sockets. In admin context. */
#pragma once

#include "target/queue/transport.h"

struct weft_port *weft_tcp_listen(const struct weft_transport *transport, const struct weft_address *address,
				  struct weft_error *error);
void weft_tcp_stop_listening(struct weft_port *base);
