/*
 * Where all I/O enters an image, and where a write waits until no other gateway can have an older one to the
 * same blocks. doc/architecture.md has the argument. Any thread; nothing here blocks for long.
 */
#pragma once

#include <pthread.h>

#include "bdev/bdev.h"
#include "bdev/rbd/roll_call.h"
#include "handover/note.h"

/* The gate uses an I/O's link, and its scratch from this word on. */
enum {
	WEFT_GATE_SCRATCH_WORD = 6
};

/* Below the shortest timeout that a host can be given, which is a second. */
#define WEFT_GATE_LEASE_NS (750 * WEFT_NS_PER_MS)

struct weft_write_gate {
	/* Set before the first I/O. Both run under the mutex. */
	void (*release)(struct weft_bdev_io *io, bool may_begin);
	void (*wants_call)(struct weft_write_gate *gate);

	pthread_mutex_t mutex;
	bool is_shut;
	unsigned inside;          /* I/Os, reads too */
	unsigned held;            /* on the first two lists */
	struct weft_list waiting; /* for a roll call to begin */
	struct weft_list called;  /* in the last one that has */
	struct weft_list flying;
	bool holds_reads; /* and all else that is not a write */
	unsigned held_reads;
	struct weft_list reads;
	unsigned called_count;
	unsigned blocked_count;   /* the first of those, which an earlier call has left */
	uint64_t clock_offset_ns; /* stamps follow whichever gateway's clock is ahead */
	uint64_t latest_stamp_heard;
	uint64_t last_write_ns;

	/* While only this gateway writes, it has a lease, under which no write is held. */
	uint64_t lease_end_ns; /* UINT64_MAX if it is the only gateway */
	uint64_t last_unheld_stamp;
	bool wants_renewal;
	uint64_t call_began_ns; /* 0 if the call under way may not bring a lease */
};

/* By weft_system_clock_ns(), as are all times here. */
struct weft_gate_time {
	uint64_t now_ns;
	uint64_t sent_ns; /* the earliest that its host may have sent the I/O, as far as is known */
};

/* It starts out shut. */
void weft_gate_init(struct weft_write_gate *gate);
void weft_gate_destroy(struct weft_write_gate *gate);

/* ---- I/O ---- */

enum weft_gate_verdict {
	WEFT_GATE_PASS,
	WEFT_GATE_HOLD, /* until `release` */
	WEFT_GATE_SHUT, /* only this one needs no weft_gate_leave() */
};

/* `io` is NULL for something other than I/O that needs the image to stay open, and `time` is then unused. */
enum weft_gate_verdict weft_gate_enter(struct weft_write_gate *gate, struct weft_bdev_io *io,
				       struct weft_gate_time time);
void weft_gate_leave(struct weft_write_gate *gate, struct weft_bdev_io *io);

/* A write that takes many steps is not stuck while it takes them. */
void weft_gate_note_progress(struct weft_write_gate *gate, struct weft_bdev_io *io, uint64_t now_ns);

/* ---- Its state ---- */

/* Refuses what is held, and all that comes later. */
void weft_gate_shut(struct weft_write_gate *gate);
void weft_gate_open(struct weft_write_gate *gate);
void weft_gate_set_alone(struct weft_write_gate *gate, bool is_alone, uint64_t now_ns);

/* While the image cannot be used. Writes must be held already, as they are without a lease. */
void weft_gate_hold_reads(struct weft_write_gate *gate);
void weft_gate_release_reads(struct weft_write_gate *gate);

/* For a live upgrade, while it is empty. A lease does not cross. */
void weft_gate_pack(struct weft_write_gate *gate, struct weft_parcel *out);
void weft_gate_unpack(struct weft_write_gate *gate, struct weft_note note);

struct weft_gate_load {
	unsigned inside, held, let_in;
	bool has_news;    /* a roll call is due at once */
	bool has_blocked; /* another is due soon */
};

struct weft_gate_load weft_gate_get_load(struct weft_write_gate *gate);

/* ---- Roll calls ---- */

/* Fills in `call`, from its clock on. */
void weft_gate_begin_call(struct weft_write_gate *gate, struct weft_roll_call *call, uint64_t now_ns);

/* Only if every other gateway has answered. `answers` is the sum of what they said. */
void weft_gate_end_call(struct weft_write_gate *gate, const struct weft_roll_answer *answers,
			uint64_t now_ns);

/* Fills in what `answer` says of writes. `is_senior` settles equal stamps, and is false for the caller. */
void weft_gate_answer(struct weft_write_gate *gate, const struct weft_roll_call *call, bool is_senior,
		      struct weft_roll_answer *answer, uint64_t now_ns);

/*
 * The same, while hosts' sockets are not being read. Any of the caller's writes may repeat one that is there,
 * so all are blocked. But while the pause `is_brief`, too brief for a host to have given up, a gate that
 * holds writes answers as usual: they could be waiting for the caller's.
 */
void weft_gate_answer_paused(struct weft_write_gate *gate, const struct weft_roll_call *call, bool is_senior,
			     bool is_brief, struct weft_roll_answer *answer, uint64_t now_ns);
