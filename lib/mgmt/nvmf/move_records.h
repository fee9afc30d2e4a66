/*
 * Which storage a namespace has left, or has only begun to move to. A script or a file that still names it
 * must not export it, in this process or a later one. Each namespace that has moved has one file in the
 * record directory, and doc/moving.md has the format.
 *
 * Admin context. A call that takes an error needs a control thread, and may let go of the lock.
 */
#pragma once

#include "handover/note.h"
#include "mgmt/generated/methods.h"
#include "target/subsystem/ns.h"

struct weft_move_record;

enum weft_move_extent {
	WEFT_MOVED_NOTHING,
	WEFT_MOVED_PART,
	WEFT_MOVED_ALL,
};

/* At the start, before any other call. Needs no lock. A successor inherits them instead. */
int weft_move_records_load(struct weft_error *error);

/* Once none is held. */
void weft_move_records_clear(void);

/* These change only memory, until the record is saved. The first holds it, or gives NULL without memory. */
struct weft_move_record *weft_move_record_begin(const struct weft_ns *ns, struct weft_bdev *destination);
void weft_move_record_leave_to_state(struct weft_move_record *record); /* which may name either side */
void weft_move_record_end(struct weft_move_record *record, enum weft_move_extent extent);

int weft_move_record_save(struct weft_move_record *record, struct weft_error *error);
void weft_move_record_release(struct weft_move_record *record);

/* Durably lets the bdev be exported, as far as the records other than `kept` go. */
int weft_move_records_forget(struct weft_bdev *bdev, const struct weft_move_record *kept,
			     struct weft_error *error);

/* Whether the namespace with this UUID is known to have left a disk, or come to one. */
bool weft_move_records_have(const char *nqn, const struct weft_uuid *uuid);

/*
 * For a handover. The description has the records that no move holds, which cannot change afterwards. The
 * state has the rest: one that is held goes with its move, and the second of these takes the others.
 */
void weft_move_records_describe(struct weft_parcel *out);
void weft_move_records_pack(struct weft_parcel *out);
int weft_move_records_inherit(struct weft_note note, struct weft_error *error);
void weft_move_record_pack(struct weft_parcel *out, const struct weft_move_record *record);
struct weft_move_record *weft_move_record_unpack(struct weft_note note,
						 struct weft_error *error); /* holds it */

/* A move that an earlier process did not see to its end. */
struct weft_unfinished_move {
	char nqn[WEFT_NQN_MAX + 1]; /* empty if there is none */
	uint32_t nsid;
	char source[WEFT_BDEV_NAME_MAX + 1], destination[WEFT_BDEV_NAME_MAX + 1];
	uint64_t total_bytes;
	bool has_moved;
};

/*
 * For a call that is about to export the bdev, and fails through it if the bdev is stale, or has a moved
 * namespace with other identifiers. Otherwise that settles any move which was left unfinished.
 */
int weft_move_records_admit(struct weft_rpc_call *call,
			    const struct weft_params_nvmf_subsystem_add_ns *params,
			    struct weft_unfinished_move *unfinished);
