#include "sock/handover.h"

#include <errno.h>

#include "crypto/vault.h"
#include "handover/address.h"
#include "handover/parcel.h"
#include "sock/kernel.h"
#include "sock/tls_stream.h"

#define SESSION(kind, member) WEFT_NOTE_MEMBER(kind, #member, struct weft_tls_session, member)

static const struct weft_note_member session_members[] = {
	SESSION(NUMBER, in.sequence),   SESSION(NUMBER, in.hash),
	SESSION(BYTES, in.iv),          SESSION(BYTES, in.key),
	SESSION(BYTES, in.secret),      SESSION(NUMBER, out.sequence),
	SESSION(NUMBER, out.hash),      SESSION(BYTES, out.iv),
	SESSION(BYTES, out.key),        SESSION(BYTES, out.secret),
	SESSION(NUMBER, sealed_bytes),  SESSION(NUMBER, failure),
	SESSION(NUMBER, content_max),   SESSION(NUMBER, message_left),
	SESSION(BYTES, message_header), SESSION(NUMBER, message_header_bytes),
	SESSION(NUMBER, empty_records), SESSION(NUMBER, peer_updates),
	SESSION(NUMBER, update_asked),  SESSION(NUMBER, withheld),
	SESSION(NUMBER, ended),         SESSION(NUMBER, alert),
	SESSION(NUMBER, in_kernel),     { NULL },
};

static void pack_tls(struct weft_sock *sock, struct weft_parcel *out)
{
	struct weft_tls_state *state = weft_tls_export(sock);

	if (!state) {
		weft_parcel_fail(out, -ENOMEM, "there is no memory for the state of a TLS stream");
		return;
	}

	const uint8_t *input = state->bytes + state->data_bytes;

	weft_note_begin(out, "tls");
	weft_note_put_members(out, session_members, &state->session);
	weft_note_put_bytes(out, "data", state->bytes, state->data_bytes);
	weft_note_put_bytes(out, "input", input, state->input_bytes);
	weft_note_put_bytes(out, "output", input + state->input_bytes, state->output_bytes);
	weft_note_end(out);
	weft_vault_free(state);
	weft_vault_sweep();
}

void weft_sock_pack(struct weft_sock *sock, struct weft_parcel *out)
{
	struct weft_sock *plain = weft_sock_is_tls(sock) ? weft_tls_of(sock)->plain : sock;
	const struct weft_kernel_sock *kernel = weft_kernel_sock_of(plain);

	weft_note_put_descriptor(out, "socket", kernel->watch.fd);
	weft_note_put_address(out, "local", &sock->local);
	weft_note_put_address(out, "peer", &sock->peer);
	weft_note_put_number(out, "zerocopy_sends", plain->zerocopy_sent);
	weft_note_put_number(out, "zerocopy_pause", kernel->zerocopy.pause);
	if (plain != sock)
		pack_tls(sock, out);
}

static struct weft_sock *unpack_tls(struct weft_sock *plain, struct weft_note note, struct weft_error *error)
{
	size_t data_bytes, input_bytes, output_bytes;
	const void *data = weft_note_bytes(note, "data", &data_bytes);
	const void *input = weft_note_bytes(note, "input", &input_bytes);
	const void *output = weft_note_bytes(note, "output", &output_bytes);
	const struct weft_tls_state sizes = { data_bytes, input_bytes, output_bytes };
	struct weft_tls_state *state = weft_vault_alloc(weft_tls_state_size(&sizes));

	if (!state) {
		weft_fail(error, -ENOMEM, "no memory for a TLS stream");
		return NULL;
	}
	*state = sizes;
	weft_note_get_members(note, session_members, &state->session);
	mempcpy(mempcpy(mempcpy(state->bytes, data ?: "", data_bytes), input ?: "", input_bytes),
		output ?: "", output_bytes);

	struct weft_sock *sock = weft_tls_import(plain, state, weft_tls_state_size(state), error);

	weft_vault_free(state);
	return sock;
}

struct weft_sock *weft_sock_unpack(struct weft_note note, struct weft_error *error)
{
	struct weft_note tls = weft_note_child(note, "tls");
	const struct weft_address local = weft_note_address(note, "local"),
				  peer = weft_note_address(note, "peer");
	int fd = weft_note_take_descriptor(note, "socket");

	if (fd < 0 || !local.ip.any.sa_family || !peer.ip.any.sa_family) {
		weft_fail(error, -EPROTO,
			  "the handover has a connection without its socket or its addresses");
		return NULL;
	}

	struct weft_sock *plain =
		weft_sock_make_stream(fd, weft_note_exists(tls) ? WEFT_SOCK_POSIX : weft_sock_get_impl());

	if (!plain) {
		weft_fail(error, -ENOMEM, "no memory for a connection");
		return NULL;
	}

	struct weft_kernel_sock *kernel = weft_kernel_sock_of(plain);

	plain->local = local;
	plain->peer = peer;
	/* The kernel goes on counting. */
	plain->zerocopy_sent = plain->zerocopy_done = kernel->zerocopy.reported =
		kernel->zerocopy.reported_end =
			(uint32_t)weft_note_number(note, "zerocopy_sends", UINT32_MAX);
	kernel->zerocopy.pause = (uint32_t)weft_note_number(note, "zerocopy_pause", UINT32_MAX);
	return weft_note_exists(tls) ? unpack_tls(plain, tls, error) : plain;
}
