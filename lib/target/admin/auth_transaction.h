/* A queue's DH-HMAC-CHAP transaction, for auth.c and for a handover. In admin context. */
#pragma once

#include "reactor/worker.h"
#include "target/queue/queue.h"
#include "wire/dhchap.h"

/* In the vault. */
struct weft_auth {
	struct weft_queue *queue;
	struct weft_job job;
	struct weft_request *sending; /* while a worker has the rest */
	atomic_bool cancelled;
	bool reported;
	struct weft_error lack; /* why one of the host's keys cannot be tried, if that is so */
	bool lacks_ctrlr_key[WEFT_DHCHAP_CHOICES_MAX]; /* one is named, but cannot be used */
	struct weft_dhchap chap;
};

/* Gives the queue one, with no keys yet. NULL for lack of memory. */
struct weft_auth *weft_auth_create(struct weft_queue *queue);

/* Unless it is running. */
void weft_auth_start_deadline(struct weft_queue *queue);

/* It never opens: the host is to close it, and come back under TLS. */
void weft_auth_leave_to_close(struct weft_queue *queue);
bool weft_auth_is_left_to_close(const struct weft_queue *queue);
