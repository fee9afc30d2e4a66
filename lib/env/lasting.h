/*
 * Regions that outlast the process if a successor takes them over, because they lie in memory files. A large
 * one has a file to itself. Small ones share, which saves descriptors and hugepages. Any thread but a
 * reactor.
 */
#pragma once

#include "env/memfile.h"
#include "handover/note.h"
#include "weft/memory.h"

/* The part of the handover whose description has the files. */
#define WEFT_MEMORY_PART "memory"

struct weft_lasting {
	struct weft_region *region;
	struct weft_lasting_file *file; /* NULL if the process's limits allowed none, */
	int refusal;                    /* as this negative errno says */
};

/* Populated, and otherwise as weft_region_create(). */
int weft_lasting_create(struct weft_lasting *memory, size_t size_bytes, int numa_node,
			struct weft_error *error);
void weft_lasting_destroy(const struct weft_lasting *memory);

/* All the files; and where in them one region lies, which must have a file. */
void weft_lasting_describe_files(struct weft_parcel *out);
void weft_lasting_describe(const struct weft_lasting *memory, struct weft_parcel *out);

/* From a note that the latter wrote to. -EPROTO if it is damaged. */
int weft_lasting_inherit(struct weft_lasting *memory, struct weft_note note, size_t size_bytes,
			 struct weft_error *error);
