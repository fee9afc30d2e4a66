/*
 * One move of a namespace, from its checks until its end is stored. Each has a thread, which waits for the
 * disks and the directories so that nothing else has to. Admin context.
 */
#pragma once

#include "mgmt/nvmf/moves.h"
#include "target/subsystem/ns_move.h"

struct weft_move_job {
	/* The caller's: */
	struct weft_list link;
	uint64_t id;
	unsigned holds;
	bool overwrites;
	void (*ended)(struct weft_move_job *job);

	char nqn[WEFT_NQN_MAX + 1];
	uint32_t nsid;
	char source[WEFT_BDEV_NAME_MAX + 1], destination[WEFT_BDEV_NAME_MAX + 1];
	uint64_t total_bytes, done_bytes, began_ns, ended_ns;
	bool has_thread; /* which may outlast its end, if a disk hangs */
	bool has_begun;  /* it has passed its checks */
	bool has_ended;
	enum weft_move_outcome outcome;
	struct weft_error reason; /* as in struct weft_move_status, unless its code is 0 */

	/* Its own: */
	uint32_t ns_serial;
	char description[WEFT_NQN_MAX + 48];
	struct weft_bdev *bdev;     /* the destination, during the checks and while the move can go on */
	struct weft_bdev_user user; /* of that, during the checks */
	struct weft_ns_mover mover;
	struct weft_ns *ns; /* these two only while the target is moving it */
	struct weft_move *move;
	struct weft_move_record *record; /* from its checks until its end is stored */
	bool is_binding, is_bound, is_going_back;
};

/* Fills in the rest of a job that is otherwise zeroed. Does not let go of the lock. */
int weft_move_job_start(struct weft_move_job *job, struct weft_ns *ns, struct weft_bdev *destination,
			struct weft_error *error);

/* For one that has not ended. False if it is too late. */
bool weft_move_job_cancel(struct weft_move_job *job);

struct weft_move_status weft_move_job_status(struct weft_move_job *job);

/* ---- For a handover ---- */

/* While they are held, none begins to switch. */
void weft_move_jobs_hold(bool is_on);

/* -EAGAIN unless it is copying, or is quite over. */
int weft_move_job_check_steady(struct weft_move_job *job, struct weft_error *error);

/* The second is for a zeroed job, which is steady again a moment later. Its thread waits for the commit. */
void weft_move_job_pack(struct weft_parcel *out, const struct weft_move_job *job);
int weft_move_job_unpack(struct weft_move_job *job, struct weft_note note, struct weft_error *error);
