/*
 * The insides of a store, for the files of this directory. doc/architecture.md tells how they work together.
 *
 * One I/O reactor, the store's *home*, makes every change to its maps and all its own I/O. The other reactors
 * only read the maps. Admin context has the names and the bdevs, and calls home for the rest.
 */
#pragma once

#include "bdev/volume/catalog.h"
#include "bdev/volume/checkpoint.h"
#include "bdev/volume/journal.h"
#include "bdev/volume/piece.h"
#include "bdev/volume/reclaim.h"
#include "bdev/volume/space.h"
#include "bdev/volume/sweep.h"
#include "bdev/volume/volume.h"
#include "reactor/worker.h"
#include "weft/spec/nvme.h"

enum { /* the store's region, in buffers of the largest chunk */
	WEFT_LOG_BUFFERS = 0,
	WEFT_CHECKPOINT_BUFFERS = WEFT_LOG_BUFFERS + WEFT_COPIES,
	WEFT_BOUNCE_BUFFERS = WEFT_CHECKPOINT_BUFFERS + WEFT_CHECKPOINT_CHUNKS_AT_ONCE,
	WEFT_STORE_BUFFERS = WEFT_BOUNCE_BUFFERS + WEFT_BOUNCES,
};

/* A bdev outside a store, as the parent of some of its layers. It lasts as long as the store. */
struct weft_outside {
	_Atomic(struct weft_bdev *) bdev; /* NULL while it is missing, or no volume needs it */
	struct weft_uuid uuid;
	/* Admin context: */
	struct weft_store *store;
	struct weft_list link;
	struct weft_attachment *attachment;
};

struct weft_volume {
	/* Home changes these, and the lanes read them. */
	_Alignas(WEFT_CACHE_LINE) _Atomic(struct weft_layer *) layer;
	_Atomic(struct weft_layer *) writable_layer; /* the same, or NULL */
	struct weft_store *store;

	_Alignas(WEFT_CACHE_LINE) struct weft_counter chunks; /* of its layer, for any thread */

	/* Admin context. Of the record, only what describes the volume is kept up to date. */
	struct weft_layer_record record;
	char uuid_text[WEFT_UUID_TEXT_SIZE];
	struct weft_list link;
	struct weft_volume *parent;
	struct weft_list clones, clone_link;
	struct weft_outside *outside; /* that it reads, through however many ancestors */
	struct weft_bdev *bdev;
	unsigned bdevs_in_use; /* that one, and any that is on its way out */
	const char *job;
	bool is_being_deleted;
	bool is_damaged;
};

/* What a store does unasked, which a live upgrade cuts down. Whatever a host's I/O waits for is always done.
 */
enum weft_store_pace {
	WEFT_PACE_FULL,
	WEFT_PACE_CALM,   /* it neither sweeps nor reclaims */
	WEFT_PACE_PAUSED, /* nor does it seal its log or go on with a checkpoint */
};

struct weft_store {
	/* What the lanes read. The version is odd while home changes several things that belong together. */
	_Alignas(WEFT_CACHE_LINE) _Atomic uint64_t version;
	struct weft_geometry geometry;
	bool has_cache;
	bool is_read_only;
	struct weft_reactor *home;
	struct weft_lane *lanes;
	struct weft_bdev *base;

	/* Fixed once it is open. */
	struct weft_uuid uuid;
	enum weft_clear_method clear_method;
	uint8_t durable_flag;
	struct weft_region *region;
	struct weft_bdev_channel *channel; /* of the base, on home */

	/* Home's, once it runs; before that, the opener's. */
	_Alignas(WEFT_CACHE_LINE) struct weft_catalog catalog;
	struct weft_space space;
	struct weft_store_log log;
	struct weft_checkpoint checkpoint;
	struct weft_reclaim reclaim;
	struct weft_pieces pieces;
	struct weft_sweep sweep;
	struct weft_task advance;
	struct weft_timer tick;
	struct weft_list vigils;
	uint16_t failure; /* of its own I/O, since the vigils were last looked at */
	struct weft_fence last_fence;
	struct weft_journal *journal; /* NULL unless a successor follows its maps */
	enum weft_store_pace pace;
	uint64_t wakes; /* so far */
	unsigned trips;
	bool is_running;
	bool is_stopping;  /* it sweeps no more */
	bool is_unused;    /* nothing holds it */
	bool is_finishing; /* it only seals its log, and waits for its I/O */
	bool is_finished;

	/* Admin context. */
	_Alignas(WEFT_CACHE_LINE) char name[WEFT_STORE_NAME_MAX + 1];
	char description[sizeof("volume store ") + WEFT_STORE_NAME_MAX];
	struct weft_bdev_user user;
	struct weft_list link;
	struct weft_list volumes, outsides;
	uint64_t last_search;  /* for a circle of outside parents */
	const char *next_name; /* while it is being renamed */
	unsigned volume_count;
	unsigned holds; /* one until it begins to close, and one for each bdev, call, job and attachment */
	unsigned detachments; /* of outside parents, that are under way */
	bool is_listed, is_closing;
	bool is_changing, is_copying; /* each is held by one call at a time */
	bool has_closer, is_closed;   /* a control thread is waiting to destroy it */
	struct weft_msg stop, finish;
	struct weft_work_queue close_work;
	struct weft_job close_job;
};

static inline uint64_t weft_store_version(const struct weft_store *store)
{
	return atomic_load_explicit(&store->version, memory_order_acquire);
}

static inline uint64_t weft_store_offset(const struct weft_store *store, uint64_t chunks)
{
	return chunks * store->geometry.chunk_bytes;
}

static inline char *weft_store_buffer(const struct weft_store *store, unsigned index)
{
	return (char *)store->region->base + (size_t)index * WEFT_CHUNK_BYTES_MAX;
}

/* ---- Home (home.c) ---- */

/* Lookups wait between these two, so what lies between them is short. */
static inline void weft_store_begin_change(struct weft_store *store)
{
	atomic_fetch_add(&store->version, 1);
}

static inline void weft_store_end_change(struct weft_store *store)
{
	atomic_fetch_add(&store->version, 1);
}

/* Has every part of the store look for work, later in this turn. */
void weft_store_wake(struct weft_store *store);

/* Within a second, whatever is not urgent is done, and whatever has failed is tried again. */
void weft_store_tick_later(struct weft_store *store);

/* Does not leave that to the tick. */
void weft_store_hurry(struct weft_store *store);

void weft_store_set_pace(struct weft_store *store, enum weft_store_pace pace);

/* Whether it has no long work under way, and whether it is paused and has none at all. */
bool weft_store_is_calm(const struct weft_store *store);
bool weft_store_is_resting(const struct weft_store *store);

/* How long the base has had the oldest I/O of the log or a checkpoint. */
uint64_t weft_store_oldest_io_ns(const struct weft_store *store);

/* The first writes from the store's region, with the flags that `io` has. */
void weft_store_write(struct weft_store *store, struct weft_bdev_io *io, const struct iovec *buffer,
		      uint64_t offset_bytes, void (*done)(struct weft_bdev_io *io));
void weft_store_flush(struct weft_store *store, struct weft_bdev_io *io,
		      void (*done)(struct weft_bdev_io *io));

/* `step` completes "it cannot ...". The second also ends the vigils, and asks for a tick. */
void weft_store_log_failure(const struct weft_store *store, const char *step, uint16_t status);
void weft_store_report_failure(struct weft_store *store, const char *step, uint16_t status);

/* Any thread. False if the method asks for nothing that the base can do. */
bool weft_store_clearing_op(const struct weft_store *store, enum weft_clear_method method,
			    enum weft_bdev_op *op);

/* ---- Calling home, for a control thread that holds the store (home.c) ---- */

struct weft_home_call {
	struct weft_msg msg;
	struct weft_store *store;
	void (*run)(struct weft_home_call *call);
	uint16_t status;
	bool is_over;
};

/* Runs `run` there, and waits until home calls weft_home_return(), whose status it returns. */
uint16_t weft_home_call(struct weft_store *store, struct weft_home_call *call,
			void (*run)(struct weft_home_call *call));
void weft_home_return(struct weft_home_call *call, uint16_t status);

/* Keeps a vigil: home tests the condition whenever it has done something. `most_sec` is 0 for no limit. */
uint16_t weft_home_await(struct weft_store *store, bool (*is_met)(struct weft_store *store, void *arg),
			 void *arg, unsigned most_sec);

/* Gives the store to home, which has not touched it so far. */
void weft_home_start(struct weft_store *store);

/* The same without waiting, for one whose layers the sweep has reviewed. It stays paused. */
void weft_home_start_paused(struct weft_store *store);

/* Admin context. The second comes when nothing holds the store, and ends in weft_store_finished(). */
void weft_home_stop(struct weft_store *store);
void weft_home_finish(struct weft_store *store);

/* Puts the status of such a call into words, and returns a negative errno, or 0 for a success. */
int weft_store_fail(const struct weft_store *store, uint16_t status, struct weft_error *error);

/* ---- Its life, in admin context (life.c) ---- */

/* Claims the base. The store is not listed yet, and the caller holds it. */
struct weft_store *weft_store_begin(struct weft_bdev *base, bool is_read_only, struct weft_error *error);

/* One that is being opened or closed, or NULL. */
struct weft_store *weft_store_find_unlisted(void);

/* Gives it its name and UUID, unless another store has either. */
int weft_store_identify(struct weft_store *store, const char *name, const struct weft_uuid *uuid,
			struct weft_error *error);
int weft_store_check_name(const struct weft_store *store, const char *name, struct weft_error *error);
void weft_store_set_name(struct weft_store *store, const char *name);

/* Lists it, gives its volumes their bdevs, and lets go of the caller's hold. On failure it is gone. */
struct weft_store *weft_store_publish(struct weft_store *store, struct weft_error *error);

/* For one who holds it. The first closes it and waits, and the second frees it and gives the base back. */
void weft_store_close(struct weft_store *store, enum weft_removal reason);
void weft_store_destroy(struct weft_store *store);

/* Both of those. Returns NULL. */
struct weft_store *weft_store_discard(struct weft_store *store);

void weft_store_release(struct weft_store *store);
void weft_store_finished(struct weft_msg *msg);

/* Holds the store, and waits for its turn to change it. The second ends that turn. */
int weft_store_begin_turn(struct weft_store *store, struct weft_error *error);
void weft_store_end_turn(struct weft_store *store);

/* The same, even in a read-only store. */
int weft_store_begin_reading_turn(struct weft_store *store, struct weft_error *error);

/* For a call that has let others have its turn, by clearing `is_changing`. */
void weft_store_resume_turn(struct weft_store *store);

/* With the turn: gives a bdev to each volume that can have one. Returns how many are new. */
unsigned weft_store_register_volumes(struct weft_store *store, bool complains);

/* For a store that is made in memory, and has its name (store.c). It runs afterwards, even on failure. */
int weft_store_write_first_checkpoint(struct weft_store *store, struct weft_error *error);

/* ---- Its volumes, in admin context (roster.c and disk.c) ---- */

struct weft_volume *weft_volume_allocate(struct weft_store *store);

/* Enters it as the newest. */
void weft_volume_enlist(struct weft_volume *volume);

/* Its clones pass to its parent. Takes NULL. */
void weft_volume_free(struct weft_volume *volume);

int weft_volume_check_idle(const struct weft_volume *volume, struct weft_error *error);
int weft_volume_check_deletable(const struct weft_volume *volume, struct weft_error *error);
void weft_volume_hang_from(struct weft_volume *volume, struct weft_volume *parent);
struct weft_volume *weft_store_find_volume(const struct weft_store *store, const struct weft_uuid *uuid);
int weft_volume_check_name(const struct weft_store *store, const char *name, struct weft_error *error);

/* Makes the volumes of a store's layers, before it runs. */
int weft_store_make_volumes(struct weft_store *store, struct weft_error *error);

struct weft_alias {
	char text[2 * WEFT_STORE_NAME_MAX + 2];
};

struct weft_alias weft_alias_of(const char *store_name, const char *volume_name);
struct weft_alias weft_volume_alias(const struct weft_volume *volume);

/* Gives it a bdev, unless it has one or cannot have one. For a control thread that holds the store. */
int weft_volume_register(struct weft_volume *volume, struct weft_error *error);

/* Brings its bdev's alias and size into line. */
void weft_volume_update_bdev(struct weft_volume *volume);

void weft_store_review_limits(struct weft_store *store);
