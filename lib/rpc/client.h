/* Makes one call to a server, for a program that does nothing else. It blocks. */
#pragma once

#include "weft/error.h"

/* The method takes no parameters, and its name needs no escaping. A refusal fails with the server's words. */
int weft_rpc_ask(const char *socket_path, const char *method, struct weft_error *error);
