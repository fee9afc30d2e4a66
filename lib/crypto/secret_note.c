#include "crypto/secret_note.h"

#include "crypto/vault.h"

void weft_note_put_secret(struct weft_parcel *out, const char *name, const struct weft_secret *secret)
{
	if (!secret->kind)
		return;
	weft_note_begin(out, name);
	weft_note_put_number(out, "kind", secret->kind);
	weft_note_put_number(out, "hash", secret->hash);
	weft_note_put_number(out, "length", secret->length);
	weft_note_put_bytes(out, "bytes", secret->bytes, secret->length);
	weft_note_end(out);
	weft_vault_sweep_registers();
}

void weft_note_get_secret(struct weft_note note, const char *name, struct weft_secret *secret)
{
	struct weft_note own = weft_note_child(note, name);

	*secret = (struct weft_secret){ .kind = (uint8_t)weft_note_number(own, "kind", WEFT_SECRET_DISK),
					.hash = (uint8_t)weft_note_number(own, "hash", WEFT_SHA512),
					.length = (uint8_t)weft_note_number(own, "length", WEFT_SECRET_MAX) };
	weft_note_copy_bytes(own, "bytes", secret->bytes, secret->length);
	weft_vault_sweep_registers();
}
