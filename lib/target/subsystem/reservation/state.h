/* Who is registered on a namespace and who holds it: a value, which a command turns into the next. Any
 * thread. */
#pragma once

#include <stddef.h>

#include "spec/reservation.h"
#include "target/target.h"
#include "weft/error.h"
#include "weft/spec/fabrics.h"
#include "weft/uuid.h"

enum {
	WEFT_REGISTRANTS_MAX = 256
};

/* A host may claim any ID, whereas its NQN can be authenticated. So it takes both to be the same host. */
struct weft_host_identity {
	struct weft_uuid id;
	char nqn[WEFT_NQN_MAX + 1]; /* padded with zeroes */
};

/* These two are also what the file holds. */
struct weft_registrant {
	struct weft_host_identity host;
	uint64_t key;
	uint8_t is_holder; /* of a type that has a single one */
	uint8_t gap249[7];
};

struct weft_reservation_state {
	uint32_t generation;
	uint16_t count;
	uint8_t type;
	uint8_t persists;
	struct weft_registrant registrants[];
};

static inline size_t weft_reservation_state_size(unsigned count)
{
	return sizeof(struct weft_reservation_state) + count * sizeof(struct weft_registrant);
}

/* ---- rules.c ---- */

struct weft_reservation_command {
	uint8_t opcode;
	uint32_t cdw10;
	struct weft_reservation_keys keys;
	const struct weft_host_identity *host;
};

/* What the registrants other than the sender are told. */
struct weft_reservation_effects {
	enum weft_reservation_notice to_removed, to_remaining;
	bool aborts; /* the commands of those that were removed */
};

/* `state` has room for one more. Returns a status, and after a failure `state` is of no use. */
uint16_t weft_reservation_apply(struct weft_reservation_state *state,
				const struct weft_reservation_command *command,
				struct weft_reservation_effects *effects);

/* Whose registrations the operator takes away. */
struct weft_registrant_choice {
	char hostnqn[WEFT_NQN_MAX + 1]; /* empty for everybody's, as by the action Clear */
	bool by_id;
	struct weft_uuid id;
};

/* Likewise for the operator, who needs no key. False, and nothing has changed, if nobody was chosen. */
bool weft_reservation_revoke(struct weft_reservation_state *state,
			     const struct weft_registrant_choice *choice,
			     struct weft_reservation_effects *effects);

/* NULL if the host is not registered. */
const struct weft_registrant *weft_registrant_find(const struct weft_reservation_state *state,
						   const struct weft_host_identity *host);

bool weft_registrant_holds(const struct weft_reservation_state *state,
			   const struct weft_registrant *registrant);
bool weft_reservation_allows(const struct weft_reservation_state *state,
			     const struct weft_host_identity *host, bool writing);

/* Whether commands could have led to it. */
bool weft_reservation_is_sound(const struct weft_reservation_state *state);

/* ---- file.c. These may block. ---- */

/* Before the file is read. May block. */
int weft_reservation_file_prepare(const char *path, enum weft_reservations_use use, struct weft_error *error);

/* `*state` is the caller's to free, or NULL if the file does not exist. `*owner` is the
 * namespace's. */
int weft_reservation_file_read(const char *path, struct weft_reservation_state **state,
			       struct weft_uuid *owner, struct weft_error *error);

/* Leaves the old content or the new, whenever the power fails. */
int weft_reservation_file_write(const char *path, const struct weft_reservation_state *state,
				const struct weft_uuid *owner, struct weft_error *error);

/* The first of those, from bytes. Returns what is wrong with them, or NULL. */
const char *weft_reservation_file_fault(const void *bytes, size_t size);
