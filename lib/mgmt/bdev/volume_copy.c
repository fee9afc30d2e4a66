/* The methods for shallow copies. */
#include <errno.h>
#include <inttypes.h>

#include "bdev/volume/shallow_copy.h"
#include "mgmt/bdev/bdevs.h"
#include "mgmt/bdev/stores.h"
#include "mgmt/model/trust.h"
#include "rpc/write.h"

int weft_handle_bdev_lvol_start_shallow_copy(struct weft_rpc_call *call,
					     const struct weft_params_bdev_lvol_start_shallow_copy *params)
{
	if (weft_trust_withdraw(params->dst_bdev_name, &call->error))
		return call->error.code;

	struct weft_volume *source = weft_volume_lookup(params->src_lvol_name, &call->error);
	struct weft_bdev *destination = source ? weft_bdev_lookup(params->dst_bdev_name, &call->error) : NULL;
	uint32_t id = 0;

	if (!destination || weft_shallow_copy_start(source, destination, &id, &call->error))
		return call->error.code;
	weft_json_begin_object(&call->result, NULL);
	weft_json_put_uint(&call->result, "operation_id", id);
	weft_json_end_object(&call->result);
	return 0;
}

int weft_handle_bdev_lvol_check_shallow_copy(struct weft_rpc_call *call,
					     const struct weft_params_bdev_lvol_check_shallow_copy *params)
{
	struct weft_buffer *out = &call->result;
	struct weft_shallow_copy_status status;

	if (!weft_shallow_copy_check(params->operation_id, &status))
		return weft_fail(&call->error, -ENODEV,
				 "there is no shallow copy %" PRIu32 "; the end of one is reported only once",
				 params->operation_id);

	bool has_failed = status.has_ended && status.failure.code;

	weft_json_begin_object(out, NULL);
	weft_json_put_uint(out, "copied_clusters", status.copied_clusters);
	weft_json_put_uint(out, "total_clusters", status.total_clusters);
	weft_json_put_string(out, "state",
			     has_failed         ? "error"
			     : status.has_ended ? "complete"
						: "in progress");
	if (has_failed)
		weft_json_put_string(out, "error", status.failure.text);
	weft_json_end_object(out);
	return 0;
}
