#include "bdev/aio/aio.h"
#include "mgmt/bdev.h"
#include "mgmt/save.h"
#include "rpc/write.h"

int weft_handle_bdev_aio_create(struct weft_rpc_call *call, const struct weft_params_bdev_aio_create *params)
{
	const struct weft_aio_opts opts = {
		.name = params->name,
		.filename = params->filename,
		.uuid = params->uuid,
		.block_size = params->block_size,
		.read_only = params->readonly,
		.fallocate = params->fallocate,
		.nowait = params->nowait,
	};

	return weft_bdev_answer_created(call, weft_aio_create(&opts, &call->error));
}

int weft_handle_bdev_aio_rescan(struct weft_rpc_call *call, const struct weft_params_bdev_aio_rescan *params)
{
	struct weft_bdev *bdev = weft_bdev_lookup(params->name, &call->error);

	return bdev ? weft_aio_rescan(bdev, &call->error) : call->error.code;
}

int weft_handle_bdev_aio_delete(struct weft_rpc_call *call, const struct weft_params_bdev_aio_delete *params)
{
	return weft_bdev_answer_delete(call, params->name);
}

static bool owns(const struct weft_bdev *bdev)
{
	return weft_aio_get_opts(bdev);
}

static void save(struct weft_buffer *out, const struct weft_bdev *bdev)
{
	const struct weft_aio_opts *opts = weft_aio_get_opts(bdev);
	const struct weft_params_bdev_aio_create params = {
		.name = opts->name,
		.filename = opts->filename,
		.uuid = opts->uuid,
		.block_size = opts->block_size,
		.readonly = opts->read_only,
		.fallocate = opts->fallocate,
		.nowait = opts->nowait,
	};

	weft_save_call(out, &weft_method_bdev_aio_create, &params, NULL);
}

static void describe(struct weft_buffer *out, const struct weft_bdev *bdev)
{
	const struct weft_aio_opts *opts = weft_aio_get_opts(bdev);

	weft_json_begin_object(out, "aio");
	weft_json_put_string(out, "filename", opts->filename);
	weft_json_put_bool(out, "block_size_override", opts->block_size != 0);
	weft_json_put_bool(out, "readonly", opts->read_only);
	weft_json_put_bool(out, "fallocate", opts->fallocate);
	weft_json_put_bool(out, "nowait", opts->nowait);
	weft_json_end_object(out);
}

const struct weft_bdev_kind weft_aio_kind = {
	.owns = owns,
	.delete_method = &weft_method_bdev_aio_delete,
	.save = save,
	.describe = describe,
};
