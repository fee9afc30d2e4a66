/* The file that a client has sent with framework_get_config_calls. */
#pragma once

#include "mgmt/config/config.h"

enum {
	WEFT_UPLOAD_NAME_SIZE = 256
};

/* Reads it as -c would, and keeps `name`, which it fills in. NULL on failure. Without the admin lock. */
struct weft_config *weft_upload_take(struct weft_rpc_session *session, char name[WEFT_UPLOAD_NAME_SIZE],
				     struct weft_error *error);
