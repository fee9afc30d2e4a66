/*
 * The table of configured objects. Each holds the record that would make it again, and is in effect or waits.
 * Links lead from an object to those that its first call refers to. Admin context.
 */
#pragma once

#include "mgmt/model/fleeting.h"
#include "mgmt/model/key.h"
#include "weft/list.h"

struct weft_link {
	struct weft_object *from, *to;
	enum weft_relation relation;
	struct weft_list in_from, in_to;
};

/* One without a record is only a name that others link to, such as a part of a split or a claimed UUID. */
struct weft_object {
	const struct weft_kind *kind;
	char *record;
	const struct weft_rpc_method *method; /* of its first call */
	uint64_t serial;                      /* higher for a newer one */
	uint64_t bdev_count;                  /* as in struct weft_kind */
	struct weft_list links, dependants;   /* by in_from, and by in_to */
	struct weft_list in_rank, in_cascade;
	bool is_waiting;
	bool is_moving;         /* to the end of its rank, for a moment */
	bool is_redundant;      /* it can do without any one of the bdevs that it claims */
	bool is_new;            /* its record is that of the file of this start, and was never in effect */
	bool is_inherited;      /* it is in effect in the predecessor, and has yet to be made here */
	uint64_t late_until_ns; /* 0 unless it is late: see mgmt/model/late.h */

	struct weft_storage *storage; /* for a bdev, or a name of one; NULL if nothing is remembered */
	unsigned accepts_storage;     /* how many calls want an attempt to take whatever it finds */
	struct weft_fleeting fleeting;
	char *stripped_record; /* NULL unless it omits an identifier */

	struct {
		bool is_running; /* the lock is free meanwhile, and the object keeps its place in its rank */
		bool is_void;    /* it was lost or deleted meanwhile */
		bool is_put_off; /* until a first attempt at something that it needs has ended */
		size_t done;     /* how much of the record is in effect */
		uint64_t round;
		char *reason; /* NULL until one has failed */
	} attempt;

	char key[];
};

/* Whoever makes the table outlast the process. Without one, an object that is lost is deleted. */
struct weft_keeper {
	/* Both records are kept ones, or NULL. If they are one pointer, only the storage has changed. */
	void (*changed)(const struct weft_object *object, const char *old_record);
	/* Waits until the changes so far are durable, or the caller has left. After a failure it keeps
	 * trying. */
	int (*commit)(const struct weft_rpc_call *call, uint64_t timeout_ms, struct weft_error *error);
	/* The next commit must save everything, as what is kept beside the table has changed. */
	void (*rewrite)(void);
	/* Nothing is saved meanwhile, so that a crash leaves all of a series of changes or none. */
	void (*pause)(bool is_paused);
	/* Fails while saving does. */
	int (*check)(struct weft_error *error);
	/* It is worth trying what waits again; with `remote`, on other machines too. */
	void (*wake)(bool remote);
};

extern const struct weft_keeper *weft_keeper;

struct weft_object *weft_object_find(const struct weft_object_key *key);
bool weft_object_has_record(const struct weft_object_key *key);

/* The record as the state keeps it. */
const char *weft_object_kept_record(const struct weft_object *object);

/* From NULL, in the order of loading. */
struct weft_object *weft_object_next(const struct weft_object *previous);

/* Takes the buffer's text as the record. NULL if memory ran out, which spoils the table. */
struct weft_object *weft_object_put(const struct weft_object_key *key, struct weft_buffer *record,
				    bool is_waiting);

/* As it was in the predecessor. Each serial must be another. */
void weft_object_set_serial(struct weft_object *object, uint64_t serial);
void weft_object_set_fleeting(struct weft_object *object, struct weft_fleeting fleeting);

/* For one that is only a name: it needs this, and nothing else. */
void weft_object_set_maker(struct weft_object *name, const struct weft_object_key *maker);

/* Deleted, with all that needs it. A stacked bdev that is in effect stays, as it decides that for itself. */
void weft_object_delete(struct weft_object *object);

/* Likewise, but they wait. */
void weft_object_lose(struct weft_object *object);

/* Only this one goes. */
void weft_object_forget(struct weft_object *object);

/* Frees it, unless it has a record or a dependant, or an attempt at it is running. */
void weft_object_release(struct weft_object *object);

/* One that waits and has this relation to `object`, or NULL. The oldest, if there are several. */
struct weft_object *weft_object_waiting_dependant(const struct weft_object *object,
						  enum weft_relation relation);

/* The first of those that have lost a user since the last call, and so may have gone unnoticed; or NULL. */
struct weft_object *weft_object_take_unused(void);
void weft_object_note_unused(struct weft_object *object);

struct weft_label weft_object_label(const struct weft_object *object);
const char *weft_object_reason(const struct weft_object *object);

/* Fails with a sentence that says that the object waits, and why. */
int weft_object_refuse_for(const struct weft_object *object, int code, struct weft_error *error);

size_t weft_objects_waiting(void);

/* -ENOMEM if the table has missed a change, so that saving it would lose something. */
int weft_objects_check(struct weft_error *error);
void weft_objects_spoil(void);

/* For a handover. Meanwhile no attempt begins at what waits. */
void weft_objects_hold(bool is_held);
bool weft_objects_are_held(void);

/* The first that has come, gone or changed since the hold began; and that has ceased to be in effect. Or
 * NULL. */
const char *weft_objects_changed_while_held(void);
const char *weft_objects_lost_while_held(void);

void weft_objects_clear(void);
