/* What the methods that take or show keys share. Admin context. */
#pragma once

#include "crypto/keyring.h"
#include "rpc/buffer.h"

/* A member for each key, with the slot as its name and the key's name as its value. */
void weft_put_key_names(struct weft_buffer *out, const struct weft_keys *keys);
