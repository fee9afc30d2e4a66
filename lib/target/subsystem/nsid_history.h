/*
 * Which disk hosts may know under each NSID. It goes by the subsystem's NQN, so it outlasts namespaces and
 * subsystems. Admin context.
 *
 * An NSID's history begins with the first disk that a host could see there. A host knows that disk or none,
 * unless it has identified another since. So the history grows only where an NSID is reused.
 */
#pragma once

#include "target/target.h"

enum {
	WEFT_VACANT_NSIDS_MAX = 65536, /* beyond either of these, the oldest is forgotten */
	WEFT_NSID_WITNESSES_MAX = 65536,
};

/* What hosts tell disks apart by. Zeroed, it is none of them. */
struct weft_disk_id {
	struct weft_uuid digest; /* of the namespace's identifiers */
	uint32_t block_size;     /* 0 if it is not known */
};

struct weft_disk_id weft_disk_id_of(const struct weft_uuid *uuid, const uint8_t nguid[16],
				    const uint8_t eui64[8], uint32_t block_size);

struct weft_nsid_history;

/* For a namespace that is about to have the NSID, and for one that has left it. NULL if there is no memory.
 */
struct weft_nsid_history *weft_nsid_occupy(const char *nqn, uint32_t nsid);
void weft_nsid_vacate(struct weft_nsid_history *history);

/* A host can see this disk there. */
void weft_nsid_show(struct weft_nsid_history *history, const struct weft_disk_id *disk);

/* A path stands for one host at one address of the target, since Linux keeps a view for each. */
bool weft_nsid_may_mislead(const struct weft_nsid_history *history, const struct weft_uuid *path,
			   const struct weft_disk_id *disk);
void weft_nsid_identified(struct weft_nsid_history *history, const struct weft_uuid *path,
			  const struct weft_disk_id *disk);

/*
 * Of the NSIDs from `lowest` to `highest` that are vacant and not reserved: the lowest that can mislead no
 * host about this disk, or else the one that has been vacant longest, or else 0. `is_reserved` may be NULL.
 */
uint32_t weft_nsid_choose(const char *nqn, uint32_t lowest, uint32_t highest, const struct weft_disk_id *disk,
			  bool (*is_reserved)(const char *nqn, uint32_t nsid));

/* No NSID is occupied. */
void weft_nsid_histories_clear(void);

/* ---- For whoever makes the histories outlast the process ---- */

struct weft_nsid_fact {
	const char *nqn;
	uint32_t nsid;         /* from 1 to WEFT_NAMESPACES_MAX */
	struct weft_uuid path; /* zero for the NSID's first disk, which comes before any other */
	struct weft_disk_id disk;
	bool is_forgotten;
};

typedef void weft_nsid_fact_visitor(const struct weft_nsid_fact *fact, void *arg);

/* It hears of each change, with no `arg`. NULL for nobody. */
void weft_nsid_facts_observe(weft_nsid_fact_visitor *changed);
void weft_nsid_facts_visit(weft_nsid_fact_visitor *visit, void *arg);

/* Neither is observed. The second is false if there is no memory. */
void weft_nsid_facts_forget(void);
bool weft_nsid_fact_load(const struct weft_nsid_fact *fact);
