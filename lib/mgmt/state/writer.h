/*
 * The thread that writes the state directory, so that a directory which hangs holds up nobody who would
 * rather leave. It appends each batch of changes to the log, and tries a failed write again. Admin context.
 */
#pragma once

#include "mgmt/model/object.h"
#include "mgmt/state/directory.h"

/* Keeps the pointer. Nothing is written before the first commit, which writes everything. */
int weft_writer_start(const struct weft_directory *directory, uint64_t generation, struct weft_error *error);

/* Likewise, without waiting for it. */
void weft_writer_enable(void);

/* These five are the keeper's. */
void weft_writer_pause(bool is_paused);
void weft_writer_rewrite(void);
void weft_writer_note_change(const struct weft_object *object, const char *old_record);
int weft_writer_commit(const struct weft_rpc_call *call, uint64_t timeout_ms, struct weft_error *error);
int weft_writer_check(struct weft_error *error);

/* For a handover: -EAGAIN until all is written, and the failure while that fails. */
int weft_writer_check_idle(struct weft_error *error);

/* Of state.json, while nothing is being written. A successor sets it before its first commit. */
uint64_t weft_writer_generation(void);
void weft_writer_set_generation(uint64_t generation);

/* For a control thread, whether or not it was started. Folds the log. -ETIMEDOUT if the directory hangs. */
int weft_writer_stop(uint64_t timeout_ms, struct weft_error *error);
