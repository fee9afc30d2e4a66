/*
 * Which bdevs weft may search for a store or an array without being asked. A host can forge a store on any
 * disk that it can write, so the answer is no for all that a host may have had, or is about to get. Admin
 * context.
 */
#pragma once

#include "bdev/bdev.h"
#include "handover/note.h"
#include "rpc/call.h"

/* The model tells it of each call before that is handled, and of each bdev that comes and goes. */
void weft_trust_note_call(const struct weft_rpc_call *call);
void weft_trust_note_registered(struct weft_bdev *bdev);
void weft_trust_note_removed(struct weft_bdev *bdev);
void weft_trust_clear(void);

/* For a handover. A successor takes the marks as they are, and nothing changes them before its commit. */
void weft_trust_describe(struct weft_parcel *out);
int weft_trust_inherit(struct weft_note description, struct weft_error *error);

/* How often they have changed. */
uint64_t weft_trust_changes(void);

/* The next bdev of this name or UUID is for another use. */
void weft_trust_pass_over(const char *name);

/* Once for each new bdev: whether that has been said of it. */
bool weft_trust_take_passing_over(const struct weft_bdev *bdev);

bool weft_trust_allows(struct weft_bdev *bdev);

/* Logs why not, where that depends on the history of a disk, which the operator cannot see. */
void weft_trust_explain(struct weft_bdev *bdev);

/* Before hosts' data can reach the bdev. For a control thread, and may let go of the lock. */
int weft_trust_withdraw(const char *name, struct weft_error *error);

/* A call has put a store on the bdev, or vouched for the one that it bears. Likewise. */
int weft_trust_grant(const char *name, struct weft_error *error);

/* An array has put its data, or its superblock, on this base. Likewise. */
int weft_trust_note_joined(struct weft_bdev *array, struct weft_bdev *base, struct weft_error *error);

/* Whether all of its data is in RAM disks, and so goes with the process. */
bool weft_bdev_is_in_memory(struct weft_bdev *bdev);
