/* The choice of socket implementation, and each one's options. */
#include "mgmt/generated/methods.h"
#include "mgmt/model/record.h"
#include "rpc/write.h"
#include "sock/impl.h"
#include "sock/tls.h"
#include "util/common.h"

static struct weft_params_sock_impl_set_options options_of(enum weft_sock_impl impl)
{
	struct weft_sock_zerocopy zerocopy = weft_sock_get_zerocopy(impl);

	return (struct weft_params_sock_impl_set_options){
		.impl_name = impl,
		.enable_zerocopy_send_server = zerocopy.enabled,
		.zerocopy_threshold = zerocopy.threshold,
		.enable_ktls = impl == WEFT_SOCK_SSL && weft_tls_kernel_is_forced(),
	};
}

int weft_handle_sock_set_default_impl(struct weft_rpc_call *call,
				      const struct weft_params_sock_set_default_impl *params)
{
	weft_sock_set_impl(params->impl_name);
	return 0;
}

int weft_handle_sock_get_default_impl(struct weft_rpc_call *call)
{
	weft_json_begin_object(&call->result, NULL);
	weft_json_put_string(&call->result, "impl_name",
			     weft_sock_get_impl() == WEFT_SOCK_URING ? "uring" : "posix");
	weft_json_end_object(&call->result);
	return 0;
}

int weft_handle_sock_impl_set_options(struct weft_rpc_call *call,
				      const struct weft_params_sock_impl_set_options *params)
{
	struct weft_params_sock_impl_set_options merged = options_of(params->impl_name);

	weft_rpc_call_overlay_given(call, &merged);
	weft_sock_set_zerocopy(
		params->impl_name,
		(struct weft_sock_zerocopy){ merged.enable_zerocopy_send_server, merged.zerocopy_threshold });
	if (params->impl_name == WEFT_SOCK_SSL)
		weft_tls_force_kernel(merged.enable_ktls);
	return 0;
}

int weft_handle_sock_impl_get_options(struct weft_rpc_call *call,
				      const struct weft_params_sock_impl_get_options *params)
{
	static const char *const zeros[] = { "recv_buf_size", "send_buf_size", "enable_placement_id",
					     "tls_version" };
	static const char *const falsehoods[] = { "enable_recv_pipe", "enable_quickack",
						  "enable_zerocopy_send_client" };
	struct weft_sock_zerocopy zerocopy = weft_sock_get_zerocopy(params->impl_name);
	struct weft_buffer *out = &call->result;

	weft_json_begin_object(out, NULL);
	weft_json_put_bool(out, "enable_zerocopy_send_server", zerocopy.enabled);
	weft_json_put_uint(out, "zerocopy_threshold", zerocopy.threshold);
	weft_json_put_bool(out, "enable_ktls", options_of(params->impl_name).enable_ktls);
	for (size_t i = 0; i < WEFT_COUNT_OF(zeros); i++)
		weft_json_put_uint(out, zeros[i], 0);
	for (size_t i = 0; i < WEFT_COUNT_OF(falsehoods); i++)
		weft_json_put_bool(out, falsehoods[i], false);
	weft_json_end_object(out);
	return 0;
}

void weft_save_sock_settings(struct weft_buffer *out, const char *const *key)
{
	const struct weft_params_sock_set_default_impl choice = { weft_sock_get_wanted_impl() };

	if (weft_sock_get_wanted_impl() != WEFT_SOCK_DEFAULT)
		weft_save_call(out, &weft_method_sock_set_default_impl, &choice, NULL);
	for (int impl = 0; impl < WEFT_SOCK_IMPL_COUNT; impl++) {
		const struct weft_params_sock_impl_set_options options = options_of(impl);

		if (!options.enable_zerocopy_send_server || options.zerocopy_threshold || options.enable_ktls)
			weft_save_call(out, &weft_method_sock_impl_set_options, &options, NULL);
	}
}
