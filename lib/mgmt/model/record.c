#include "mgmt/model/record.h"

#include <errno.h>

#include "mgmt/model/dispatch.h"
#include "rpc/encode.h"
#include "rpc/scan.h"
#include "rpc/write.h"
#include "util/common.h"

void weft_save_call(struct weft_buffer *out, const struct weft_rpc_method *method, const void *params,
		    const char *scope)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "method", method->name);
	if (params)
		weft_rpc_encode(out, "params", method->params, params, scope);
	weft_json_end_object(out);
}

void weft_save_json_call(struct weft_buffer *out, const struct weft_rpc_method *method, const cJSON *params)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "method", method->name);
	if (params)
		weft_put_json(out, "params", params);
	else
		weft_json_put_literal(out, "params", "{}");
	weft_json_end_object(out);
}

bool weft_record_read(struct weft_record_call *call, const char *record, size_t offset)
{
	struct weft_json_scanner scanner = { .limits = { SIZE_MAX, SIZE_MAX } };
	const char *text = record + offset;

	*call = (struct weft_record_call){ .rpc.restores = true, .next = offset + strlen(text) };
	if (weft_json_scan(&scanner, text, call->next - offset, &call->rpc.error))
		return false;
	call->next = offset + scanner.offset + (text[scanner.offset] == ',');
	call->tree = weft_json_parse(text, scanner.offset);
	if (!call->tree) {
		weft_fail(&call->rpc.error, -ENOMEM, "there is no memory for a saved call");
		return false;
	}
	call->rpc.method = weft_dispatch_find(weft_member_text(call->tree, "method") ?: "", &call->rpc.error);
	call->rpc.json_params = cJSON_GetObjectItemCaseSensitive(call->tree, "params");
	return call->rpc.method && weft_rpc_call_decode(&call->rpc);
}

void weft_record_release(struct weft_record_call *call)
{
	weft_rpc_call_release(&call->rpc);
	cJSON_Delete(call->tree);
}
