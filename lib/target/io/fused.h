/*
 * Fused Compare and Write. The two are paired in order of arrival, and each then gets its data as usual. The
 * write locks its block (see target/io/ordering.h), so it needs nothing from the bdev but a read and a write.
 * Only a bdev that other machines share is asked to compare for itself. On the queue's reactor.
 */
#pragma once

#include "target/subsystem/ns.h"

bool weft_fused_is_offered(const struct weft_transport *transport);

/* For a command that is fused or follows a first half, once it has been parsed with that outcome. */
uint16_t weft_fused_arrive(struct weft_request *request, uint16_t status);

void weft_fused_execute(struct weft_request *request, struct weft_ns *ns);

/* For any command that fails or is cancelled, as it may be a half or have come between two. */
void weft_fused_note_failure(struct weft_request *request, uint16_t status);

/* Cancels WEFT_WAIT_PARTNER. */
void weft_fused_cancel(struct weft_request *request, uint16_t status);

/* Whether it is a half of a pair that has not begun to run. */
bool weft_fused_is_waiting_half(const struct weft_request *request);

/*
 * For a parked queue, to which no more input comes: dissolves those pairs, and sets their halves aside with
 * any data that they have. False if one has failed, and has yet to answer its halves.
 */
bool weft_fused_set_aside(struct weft_queue *queue);

/* The other half of one that is set aside, or NULL. */
struct weft_request *weft_fused_partner_of(const struct weft_request *request);

/* Whether it is set aside, and its other half has yet to arrive. */
bool weft_fused_awaits_second_half(const struct weft_request *request);

/* Once all are started again: awaits the second half of a pair whose first had failed, if there was one. */
void weft_fused_resume(struct weft_queue *queue);

/* No second half will come. */
void weft_fused_abandon(struct weft_queue *queue);
