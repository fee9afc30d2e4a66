/*
 * Connections that may begin with TLS, until they become queues: those to a secure port, and while any host
 * has a generated key, those to a plain port too. In admin context.
 */
#pragma once

#include "sock/sock.h"
#include "target/queue/transport.h"

/* Takes over `sock`, even if it fails. */
int weft_tcp_begin_handshake(const struct weft_port *port, struct weft_sock *sock);

/* Those of one port, or for NULL of all. A handshake that is with a worker ends when it comes back. */
void weft_tcp_drop_handshakes(const struct weft_port *port);
bool weft_tcp_handshakes_all_gone(void *unused);

bool weft_tcp_has_handshake_younger_than(uint64_t age_ns);
