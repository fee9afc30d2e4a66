/*
 * A part of the daemon that has something to hand over in a live upgrade. mgmt/handover/parts.c lists them
 * from the bottom up. Every call is optional, and is made on one control thread under the admin lock. Only
 * those that say so may let go of it.
 *
 *   predecessor                                     successor
 *   hold, describe      ---- the description ---->  expect
 *     hosts are still served                        the configured objects are made again
 *   check_ready         <--- prepared ------------  prepare
 *   pause, check_still
 *   pack                ---- the state ---------->  unpack
 *                                                   THE COMMIT
 *   release             <--- serving -------------  wake
 *   exit                -------------------------->  follow
 *
 * Until the commit the successor leaves no trace: it sends nothing to a host, takes nothing from a socket,
 * and writes no disk and no file. If it fails it just exits, with no call to undo anything, and the
 * predecessor resumes. From `pack` on, the predecessor does none of those things either, unless it resumes.
 *
 * Hosts wait from `pause` to `wake`, so whatever can be done before is. A failure's text names the disk or
 * the host, and is shown to the operator.
 */
#pragma once

#include "handover/note.h"
#include "util/clock.h"
#include "weft/error.h"

/* A pause would last until an I/O had ended. `check_ready` waits for one that is slow, and refuses a stuck
 * one. */
#define WEFT_SLOW_IO_NS WEFT_NS_PER_SEC
#define WEFT_STUCK_IO_NS (3 * WEFT_NS_PER_SEC)

struct weft_handover_part {
	const char *name; /* of its notes in the description and the state */

	/* ---- In the predecessor ---- */

	/* Top down. Puts off new changes of configuration, and may wait for those under way. */
	int (*hold)(struct weft_error *error);
	/* What the successor needs in order to prepare. */
	int (*describe)(struct weft_parcel *out, struct weft_error *error);
	/* Polled while hosts are served, for up to 20 s: -EAGAIN, with a text, if a pause would be long. */
	int (*check_ready)(struct weft_error *error);
	/* Top down. Begins no more work of its own, but still serves whatever stands on it. */
	void (*pause)(void);
	/*
	 * Polled for up to 1.5 s: -EAGAIN, with a text, while it has work under way. The lock is kept from
	 * the round in which all parts pass until the commit or `resume`, and no message is then on its way
	 * to an I/O reactor.
	 */
	int (*check_still)(struct weft_error *error);
	/* Loses nothing, since it may have to resume. */
	void (*pack)(struct weft_parcel *out);
	/* After a failure, however far it came: undoes `hold`, `describe` and `pause`, or those that ran. */
	void (*resume)(void);
	/*
	 * After the commit; may wait, for up to 10 s in all. Lets go of what the successor cannot share,
	 * where the exit would not. The process then ends without stopping anything else. Storage comes
	 * first, and closes in the background (bdev/reopening.h), so that no wait can cost a disk its cache.
	 */
	void (*release)(void);

	/* ---- In the successor. The note is the part's own, and may be missing. ---- */

	/* With the description, before and after the objects are made. Both may wait. */
	int (*expect)(struct weft_note description, struct weft_error *error);
	int (*prepare)(struct weft_note description, struct weft_error *error);
	/* Does all that can fail. It may wait, as to read a disk, but the whole must end within 3 s. */
	int (*unpack)(struct weft_note state, struct weft_error *error);
	/* Begins to serve. */
	void (*wake)(void);
	/* The predecessor has exited, so what it had to itself is free. May wait, but not for long. */
	void (*follow)(void);
};
