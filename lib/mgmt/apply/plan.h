/*
 * What has to happen to the table of objects for a file to take effect. A plan comes from three things: the
 * file, the file as it was last applied, and the table. Admin context.
 */
#pragma once

#include "mgmt/apply/declaration.h"
#include "mgmt/model/object.h"

/* From the least disturbance to the most. */
enum weft_fate {
	WEFT_FATE_KEPT, /* the file lacks it, but it cannot go yet */
	WEFT_FATE_CREATED,
	WEFT_FATE_CHANGED,  /* while it stays in use */
	WEFT_FATE_RENEWED,  /* it waits for a moment, and comes back as the same object */
	WEFT_FATE_REPLACED, /* by another of the same name */
	WEFT_FATE_REMOVED,
};

/* One without recipes is for a name, such as a part of a split, that shares its maker's fate. */
struct weft_step {
	const struct weft_kind *kind;
	enum weft_fate fate;
	struct weft_recipe had, wanted;
	struct weft_place place; /* in the file: the object's own, or else that of its cause; or line 0 */
	const struct weft_step *cause; /* NULL unless it only follows another step */
	char *fields;                  /* those that the file changes, for people; or NULL */
	uint64_t order, serial;        /* within its rank: for coming up, and for going down */
	struct weft_list in_work;
	struct weft_storage *inherited; /* or NULL: see mgmt/apply/key_checks.h */

	/* While the plan is carried out: */
	struct weft_object *held; /* it waits, and nobody else tries it */
	struct weft_storage *storage;
	struct weft_fleeting fleeting;
	bool was_there, was_waiting, is_down, is_up, is_logged;

	char key[];
};

struct weft_plan {
	struct weft_config *config; /* which gets the problems */
	const struct weft_declaration *last, *declaration;
	const char *caller;       /* for the log; NULL at a start */
	bool is_at_start;         /* every object waits, and the target has not started */
	struct weft_step **steps; /* in the order of loading */
	size_t count, capacity;
	struct weft_index by_key;
	bool is_half_undone; /* it has failed, and so has putting something back */
};

/* The members before `steps` are set. It may let go of the lock. False if there is a problem. */
bool weft_plan_make(struct weft_plan *plan);
void weft_plan_clear(struct weft_plan *plan);

struct weft_step *weft_plan_find(const struct weft_plan *plan, const char *key);

/* The step for this object, or else the one for whatever makes it; or NULL. */
struct weft_step *weft_plan_find_for(const struct weft_plan *plan, const struct weft_object_key *key);

/* Makes it a problem of the configuration, at the step's line. */
void weft_plan_refuse(const struct weft_plan *plan, const struct weft_step *step, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Both give NULL unless the object has a record. */
struct weft_object *weft_find_recorded(const struct weft_kind *kind, const char *text);
struct weft_object *weft_step_object(const struct weft_step *step);

struct weft_label weft_step_label(const struct weft_step *step);

/* For the log: its file and line, and who applies that. */
struct weft_label weft_step_origin(const struct weft_plan *plan, const struct weft_step *step);

/* Settings and transports are fixed once the target has them. */
bool weft_step_needs_start(const struct weft_step *step);

static inline bool weft_step_goes_down(const struct weft_step *step)
{
	return step->fate >= WEFT_FATE_RENEWED;
}

/* Its disks come with its controllers, and have no steps of their own. */
static inline bool weft_step_attaches_controllers(const struct weft_step *step)
{
	return step->kind == &weft_kind_path || step->kind == &weft_kind_nvme_discovery;
}

/* A RAM disk that it would take with it. May let go of the lock. */
bool weft_step_destroys_data(const struct weft_step *step);
