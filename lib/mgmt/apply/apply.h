/*
 * Configuration files are declarative: applying one makes the changes that it has had since it was last
 * applied, and leaves alone what calls have made. Admin context.
 */
#pragma once

#include "handover/part.h"
#include "mgmt/config/config.h"

/* `config` is the file of -c, or NULL. `check_command` is as in mgmt/apply/trial.h, and is kept. */
void weft_apply_init(const struct weft_config *config, char *const *check_command);

/* The file of -c has just been loaded into an empty target. */
int weft_apply_note_loaded(struct weft_config *config, struct weft_error *error);

/*
 * For the starting thread, once a state has been loaded and before any of it is restored; it lets go of the
 * lock. A file that cannot be applied is no failure.
 */
int weft_apply_at_start(struct weft_config *config, struct weft_error *error);

/* Files can be applied from now on. */
void weft_apply_open(void);

/* A successor does not apply its file of -c: that counts as read when the predecessor last read its own. */
extern const struct weft_handover_part weft_apply_handover;
