/*
 * Storage that one process must close before the next can open it, as in a live upgrade. The predecessor
 * closes it after the commit, and signs a receipt if that has made its cache durable. The successor holds its
 * I/O until it has opened it again.
 */
#pragma once

#include "handover/part.h"

/* Lies above the parts that use weft_close_for_successor(), and waits for what they have begun. */
extern const struct weft_handover_part weft_closing_handover;

/* For `release`. These run side by side, without the admin lock, and the exit may cut one short. */
void weft_close_for_successor(void (*run)(void *arg), void *arg);

/* A descriptor for both processes, or a negative errno. */
int weft_receipt_create(struct weft_error *error);

/* Any thread. These three take -1 for a receipt that is never signed, and the last leaves that behind. */
void weft_receipt_sign(int receipt);
bool weft_receipt_is_signed(int receipt);
void weft_receipt_close(int *receipt);

/* Admin context, in pairs: around the time for which some storage holds its I/O. */
void weft_reopening_begin(void);
void weft_reopening_end(void);

/* Any thread. While this holds, which is for at most 20 s, no disk should be judged by its silence. */
bool weft_disks_are_reopening(void);
