/* Admin, fabrics and reservation commands. A function that returns uint16_t returns an NVMe status. */
#pragma once

#include "target/queue/admin_request.h"
#include "target/subsystem/ctrlr.h"
#include "target/subsystem/ns.h"

/* On the queue's reactor. Keep Alive is answered there; the rest go to the admin reactor and back. */
uint16_t weft_admin_parse(struct weft_request *request);
void weft_admin_execute(struct weft_request *request);

/* ---- In admin context ---- */

void weft_admin_list_effects(uint32_t effects[256]);

uint16_t weft_cmd_connect(struct weft_request *request);
uint16_t weft_cmd_property_get(struct weft_ctrlr *ctrlr, struct weft_request *request);
uint16_t weft_cmd_property_set(struct weft_ctrlr *ctrlr, struct weft_request *request);
uint16_t weft_cmd_identify(struct weft_ctrlr *ctrlr, struct weft_request *request);
uint16_t weft_cmd_get_log_page(struct weft_ctrlr *ctrlr, struct weft_request *request);
uint16_t weft_cmd_get_features(struct weft_ctrlr *ctrlr, struct weft_request *request);
uint16_t weft_cmd_set_features(struct weft_ctrlr *ctrlr, struct weft_request *request);
uint16_t weft_cmd_abort(struct weft_ctrlr *ctrlr, struct weft_request *request);
uint16_t weft_cmd_reservation(struct weft_ctrlr *ctrlr, struct weft_request *request);

/* The queue serves its controller from this request's response on. */
void weft_connect_open_queue(struct weft_request *request);

/* For a request in WEFT_WAIT_CONNECT. */
void weft_connect_retry(struct weft_request *request);
void weft_connect_cancel(struct weft_request *request, uint16_t status);

void weft_ctrlr_set_kato(struct weft_ctrlr *ctrlr, uint32_t asked_ms);
uint32_t weft_ctrlr_notices(const struct weft_ctrlr *ctrlr);

uint16_t weft_reservation_persistence_feature(struct weft_ctrlr *ctrlr, struct weft_request *request,
					      bool set);
uint16_t weft_reservation_report(const struct weft_ns *ns, const struct weft_reservation_state *state,
				 struct weft_request *request);

struct weft_revocation;

/* It may end at once. False if there is no memory. */
bool weft_revocation_submit(struct weft_ns *ns, struct weft_revocation *revocation);

/* Cancels WEFT_WAIT_RESERVATION. */
void weft_reservation_cancel(struct weft_request *request, uint16_t status);
