/* Makes one call to a server, for a program that does nothing else. It blocks. */
#pragma once

#include "weft/error.h"

/* The method takes no parameters, and its name needs no escaping. A refusal fails with the server's words. */
int weft_rpc_ask(const char *socket_path, const char *method, struct weft_error *error);

/* The same in three steps, of which the first returns a socket. A `descriptor` that is not -1 goes along. */
int weft_rpc_connect(const char *socket_path, struct weft_error *error);
int weft_rpc_send_call(int fd, const char *method, int descriptor, struct weft_error *error);

/* -ENOSYS if the server lacks the method, and -ECONNRESET if it does not answer. */
int weft_rpc_read_verdict(int fd, struct weft_error *error);
