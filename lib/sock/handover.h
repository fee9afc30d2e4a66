/* An accepted stream in a handover, with or without TLS. */
#pragma once

#include "handover/note.h"
#include "sock/sock.h"

/* It is stopped, and holds no input and no zero-copy send. */
void weft_sock_pack(struct weft_sock *sock, struct weft_parcel *out);

/* It must be neither started nor closed before the commit. NULL on failure. */
struct weft_sock *weft_sock_unpack(struct weft_note note, struct weft_error *error);
