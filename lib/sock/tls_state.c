#include "sock/tls_state.h"

#include <errno.h>

#include "crypto/vault.h"
#include "sock/tls_stream.h"

static uint8_t *copy_out(uint8_t *to, const struct weft_tls_held *held)
{
	return held->block ? mempcpy(to, held->block + held->begin, weft_tls_held_bytes(held)) : to;
}

struct weft_tls_state *weft_tls_export(struct weft_sock *sock)
{
	const struct weft_tls *tls = weft_tls_of(sock);
	const struct weft_tls_state sizes = { weft_tls_held_bytes(&tls->data),
					      weft_tls_held_bytes(&tls->input),
					      weft_tls_held_bytes(&tls->output) };
	struct weft_tls_state *state = weft_vault_alloc(weft_tls_state_size(&sizes));

	if (!state)
		return NULL;
	*state = sizes;
	state->session = *tls->session;
	copy_out(copy_out(copy_out(state->bytes, &tls->data), &tls->input), &tls->output);
	weft_vault_sweep();
	return state;
}

static bool is_sound(const struct weft_tls_state *state, size_t size)
{
	const struct weft_tls_session *session = &state->session;

	return state->data_bytes <= WEFT_TLS_CONTENT_MAX && state->input_bytes <= WEFT_TLS_RECORD_MAX &&
	       state->output_bytes <= WEFT_TLS_BATCH_MAX && size == weft_tls_state_size(state) &&
	       (session->in.hash == WEFT_SHA256 || session->in.hash == WEFT_SHA384) &&
	       session->out.hash == session->in.hash && session->failure <= 0 && session->withheld <= 1 &&
	       session->content_max >= WEFT_TLS_CONTENT_LIMIT_MIN &&
	       session->content_max <= WEFT_TLS_CONTENT_MAX &&
	       session->message_header_bytes <= WEFT_TLS_MESSAGE_HEADER_SIZE &&
	       (session->message_header_bytes == WEFT_TLS_MESSAGE_HEADER_SIZE) == (session->message_left > 0);
}

static bool copy_in(struct weft_tls_held *held, const uint8_t **from, uint32_t length)
{
	if (!length)
		return true;
	if (!weft_tls_held_reserve(held))
		return false;
	memcpy(held->block, *from, length);
	held->end = length;
	*from += length;
	return true;
}

static bool restore(struct weft_tls *tls, const struct weft_tls_state *state)
{
	const uint8_t *from = state->bytes;
	bool done = copy_in(&tls->data, &from, state->data_bytes) &&
		    copy_in(&tls->input, &from, state->input_bytes) &&
		    copy_in(&tls->output, &from, state->output_bytes);

	*tls->session = state->session;
	weft_vault_sweep();
	tls->has_input = weft_tls_has_input(tls);
	return done;
}

struct weft_sock *weft_tls_import(struct weft_sock *plain, const struct weft_tls_state *state, size_t size,
				  struct weft_error *error)
{
	if (size < sizeof(*state) || !is_sound(state, size)) {
		weft_fail(error, -EINVAL, "a TLS stream's state is damaged");
		plain->ops->close(plain);
		return NULL;
	}

	struct weft_tls *tls = weft_tls_create(plain);

	if (tls && restore(tls, state))
		return &tls->sock;
	if (tls)
		plain->ops->close(weft_tls_unwrap(&tls->sock));
	weft_fail(error, -ENOMEM, "no memory for a TLS stream");
	return NULL;
}
