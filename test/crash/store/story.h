/* One story of a volume store: what the seed has chosen, and the model of the store. See doc/contributing.md.
 */
#pragma once

#include "../hosts.h"
#include "bdev/volume/volume.h"

enum {
	CRASH_VOLUMES_MAX = 96,
	CRASH_OUTSIDES = 2,
	CRASH_OPERATORS_MAX = 2,
	CRASH_GROUP_MAX = 4,
	CRASH_NAME_BYTES = 16,
	CRASH_BLOCK_BYTES = 4096, /* what a store's maps count, unless sectors are larger */
};

enum crash_plot {
	CRASH_PLOT_MIXED,
	CRASH_PLOT_CHAIN, /* of dozens of snapshots */
	CRASH_PLOT_SPANS, /* large volumes, written from end to end */
	CRASH_PLOT_LONG,  /* enough to go round the log */
};

/* A disk that volumes may be clones of. */
struct crash_outside {
	struct crash_disk disk;
	uint32_t version; /* of all of it */
};

enum crash_mark {
	CRASH_TOUCHED = 1 << 0, /* the volume may have its own copy of the sector's block */
	CRASH_OWNED = 1 << 1,   /* it has, so a write there needs no space */
};

struct crash_volume {
	struct crash_export export;
	uint8_t *marks; /* for each sector */
	char name[CRASH_NAME_BYTES];
	struct weft_uuid uuid;
	struct crash_volume *parent;
	struct crash_outside *outside; /* only without a parent */
	bool is_thin, is_snapshot;
	bool is_fixed;   /* it is read-only, and its content is beyond doubt */
	bool has_shrunk; /* so it may not inherit all that its parent has */
	bool is_busy;    /* a call has to do with it */
	bool is_becoming_thin, is_becoming_read_only;
	unsigned releases; /* under way: whatever may take its own blocks from it */
	uint64_t released_at, thickened_at;
};

extern struct crash_story {
	enum crash_plot plot;
	struct crash_disk base;
	struct crash_outside outsides[CRASH_OUTSIDES];
	uint32_t sector_bytes, cluster_bytes, chunk_bytes, block_bytes;
	uint32_t volume_clusters; /* of a large one */
	unsigned volumes_wanted, operators;
	uint64_t call_gap_ns, metadata_bytes, foreign_metadata_bytes;
	bool has_faults;
	uint32_t checkpoint_records, checkpoint_slowness; /* 0 leaves them as they are */

	/* The model: */
	char name[CRASH_NAME_BYTES];
	struct weft_uuid uuid;
	uint64_t total_clusters;
	bool is_imported; /* so its metadata takes some of the clusters for data */
	bool has_grown;   /* by a number of clusters that is yet to be learnt */
	struct crash_volume *volumes[CRASH_VOLUMES_MAX];
	unsigned volume_count, names;

	struct weft_store *store; /* NULL unless it is open, and not going down */
	bool is_going_down;
	uint32_t cut_odds; /* at a moment of interest */
	uint64_t cut_step;
} story;

#define crash_for_each_volume(volume)                                                                        \
	for (struct crash_volume **volume##_at = story.volumes, *volume;                                     \
	     volume##_at < story.volumes + story.volume_count && (volume = *volume##_at); volume##_at++)

/* ---- plan.c ---- */

/* Makes all the choices that hold for a whole story, and its disks. */
void crash_plan(void);

/* ---- story.c. These and all that follow are for a fiber that has the admin lock, unless they never wait.
 * ---- */

/* A crash may come within so many steps. */
void crash_tempt_fate(uint32_t steps);

/* Whether the store is going down, or something has been made to fail since that time. */
bool crash_has_excuse(uint64_t since_ns);

/* Tries until it works. False if the store goes down first. */
bool crash_settle(void);
bool crash_cover(struct crash_volume *volume, enum weft_bdev_op op);

/* ---- volumes.c: the model's volumes ---- */

void crash_new_name(char name[CRASH_NAME_BYTES]);

/* Thin and empty, and not yet in the store. */
struct crash_volume *crash_volume_create(uint64_t size_bytes);
void crash_volume_free(struct crash_volume *volume);
void crash_volume_resize(struct crash_volume *volume, uint64_t size_bytes);
uint64_t crash_volume_bytes(const struct crash_volume *volume);
void crash_volume_mark(struct crash_volume *volume, uint64_t first, uint64_t count, unsigned set,
		       unsigned clear);

/* What it would read if it had nothing of its own. */
uint32_t crash_inherited(const struct crash_volume *parent, const struct crash_outside *outside,
			 uint64_t sector);

/* It becomes an unwritten clone. */
void crash_volume_inherit(struct crash_volume *volume, struct crash_volume *parent,
			  struct crash_outside *outside);

/* It takes over what its parent has, and hangs from the grandparent. */
void crash_volume_skip_parent(struct crash_volume *volume);

void crash_volume_add(struct crash_volume *volume);
void crash_volume_remove(struct crash_volume *volume);

/* The store's volume of that name, or NULL. */
struct weft_volume *crash_find(const char *name);

/* Lets hosts use it. */
void crash_volume_serve(struct crash_volume *volume);

/* Reads a read-only one, unless it is fixed already. False if the store goes down. */
bool crash_volume_fix(struct crash_volume *volume);

/* Whether the store gives it that parent. */
bool crash_has_parent(const struct crash_volume *volume, const struct crash_volume *parent,
		      const struct crash_outside *outside);

/* Requires that the store has what the model has. No call is in doubt. */
void crash_check_catalog(void);

/* Requires that the list of changes is right. Both are fixed, but `older` may be NULL. */
void crash_check_changes(const struct crash_volume *newer, const struct crash_volume *older);

/* ---- space.c: what may fail, and for which reason ---- */

void crash_io_began(struct crash_io *io);
void crash_io_ended(struct crash_io *io);
void crash_release_begin(struct crash_volume *volume);
void crash_release_end(struct crash_volume *volume);

/* When a store has been opened, and after each step while it is. */
void crash_space_reset(void);
void crash_space_watch(void);

/* Whether fewer than so many bytes may have been free at some time since that time. */
bool crash_space_was_short(uint64_t bytes, uint64_t since_ns);

/* Requires that the figures add up. The store has settled. */
void crash_check_space(void);

/* ---- operator.c ---- */

void crash_operators_start(void);

/* Waits for them. A call that the store's going down has left unanswered is then in doubt. */
void crash_operators_stop(void);
bool crash_calls_are_in_doubt(void);

/* The most space that the calls under way may take. */
uint64_t crash_calls_needed_bytes(void);

/* With crash_content_crash(), and before it. */
void crash_calls_crash(enum crash_kind kind);

/* Once the store is open: makes the model agree with what has become of them. False if it goes down again. */
bool crash_calls_resolve(void);
void crash_calls_forget(void);

/* ---- upgrade.c ---- */

/* One that may fail. No call is under way, and no crash can come. Hosts may be stopped afterwards. */
void crash_upgrade(void (*end_faults)(void));

/* ---- probes.c ---- */

/* At a crash. */
void crash_count_circumstances(const struct weft_store *store);

/* At the pause of an upgrade. */
void crash_count_upgrade(const struct weft_store *store);

/* ---- foreign.c ---- */

/* Lays out on the base a store such as SPDK's, and puts its volumes into the model. */
void crash_foreign_make(void);
int crash_foreign_import(bool is_dry_run, struct weft_error *error);

/* Requires that all that SPDK needs is as it was. */
void crash_foreign_check(void);
void crash_foreign_free(void);
