/*
 * The messages between two processes in a handover, on a SOCK_SEQPACKET socket. Deadlines are times of the
 * system's clock. -ETIMEDOUT and -EPIPE leave it to the caller to say who was silent or has gone.
 */
#pragma once

#include "handover/parcel.h"

enum weft_handover_message {
	WEFT_HANDOVER_HELLO = 1,   /* from the successor, with its pidfd */
	WEFT_HANDOVER_PARCEL,      /* its file; its descriptors follow */
	WEFT_HANDOVER_DESCRIPTORS, /* up to 253 of them */
	WEFT_HANDOVER_PREPARED,
	WEFT_HANDOVER_SERVING,
	WEFT_HANDOVER_REFUSAL, /* with a text, in place of any other */
};

/* `fd` is -1 for none. */
int weft_channel_send(int channel, enum weft_handover_message kind, int fd, uint64_t deadline_ns);
int weft_channel_send_parcel(int channel, const struct weft_parcel *parcel, uint64_t deadline_ns);

/* Does not wait, and may not arrive. */
void weft_channel_refuse(int channel, const char *reason);

/* A refusal is -ECANCELED, with its text. `fd` is NULL if the message has no descriptor. */
int weft_channel_receive(int channel, enum weft_handover_message kind, int *fd, uint64_t deadline_ns,
			 struct weft_error *error);

/* Close the parcel even if this fails. */
int weft_channel_receive_parcel(int channel, struct weft_parcel *parcel, uint64_t deadline_ns,
				struct weft_error *error);

/* Whether the descriptor, which may be a pidfd, has one of the events by then. */
bool weft_await_descriptor(int fd, short events, uint64_t deadline_ns);

/* True too if it has gone. */
bool weft_signal_process(int pidfd, int number);

/* Ends a process that has not exited by then, and waits until it has gone. False if it cannot be ended. */
bool weft_await_exit(int pidfd, uint64_t deadline_ns);

/*
 * The token decides who serves. Only one process can take it: the successor when it has everything, which is
 * the commit, or the predecessor when it gives up waiting.
 */
int weft_token_create(void);
bool weft_token_take(int token);

/* This process's, or a negative errno. */
int weft_own_pidfd(void);
