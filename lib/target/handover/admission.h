/*
 * The admin reactor's side of a queue in a handover: its place in its controller, its authentication and the
 * proof of its TLS handshake. Admin context.
 */
#pragma once

#include "handover/part.h"
#include "target/queue/queue.h"

/*
 * -EAGAIN while the admin reactor is at work for it. Once this passes, each command that the admin reactor
 * keeps for it has changed nothing, so that the successor can run it again from the start.
 */
int weft_admission_check_still(const struct weft_queue *queue, struct weft_error *error);

void weft_admission_pack(const struct weft_queue *queue, struct weft_parcel *out);

/*
 * The controllers exist, and the queue has been admitted with its addresses. Sets `admin.binding`, and adds
 * the queue to its controller. `queue->psk` is the caller's, and has been set with the next call.
 */
int weft_admission_unpack(struct weft_queue *queue, struct weft_note note, struct weft_error *error);

/* False if the queue had no TLS. */
bool weft_admission_unpack_proof(struct weft_note note, struct weft_psk_proof *proof);

/* Comes after the queues, and only checks that every controller has got its own. */
extern const struct weft_handover_part weft_admission_handover;
