#include "weft/version.h"

#include "mgmt/generated/methods.h"
#include "rpc/write.h"

int weft_handle_spdk_get_version(struct weft_rpc_call *call)
{
	struct weft_buffer *out = &call->result;

	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "version", "weft " WEFT_VERSION);
	weft_json_begin_object(out, "fields");
	weft_json_put_uint(out, "major", WEFT_VERSION_MAJOR);
	weft_json_put_uint(out, "minor", WEFT_VERSION_MINOR);
	weft_json_put_uint(out, "patch", WEFT_VERSION_PATCH);
	weft_json_put_string(out, "suffix", "");
	weft_json_end_object(out);
	weft_json_end_object(out);
	return 0;
}
