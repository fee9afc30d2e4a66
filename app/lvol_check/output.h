/* What lvol_check prints, as text or as one JSON object. The calls come in the order of this file. */
#pragma once

#include "bdev/volume/store.h"

struct shown_store {
	const char *format, *name;
	struct weft_uuid uuid;
	uint32_t block_size, cluster_bytes;
	uint64_t total_clusters, free_clusters;
};

struct shown_volume {
	const char *name, *parent; /* NULL for none */
	struct weft_uuid uuid, outside_parent;
	uint64_t size_bytes, written_bytes;
	bool is_thin, is_read_only, is_snapshot;
};

enum range_source {
	RANGE_ZEROES, /* left out */
	RANGE_DISK,
	RANGE_OUTSIDE,
	RANGE_LOST,
};

struct range {
	uint64_t offset, length, disk_offset;
	enum range_source source;
};

void output_begin(bool is_json);
void output_problem(bool is_lost, const char *text);
void output_store(const struct shown_store *store);

/* Each volume is followed by its ranges, in ascending order. Neighbours are joined. */
void output_volume(const struct shown_volume *volume);
void output_range(struct range range);

/* `verdict` is a word for programs, and `summary` a line for people, or NULL. False if memory ran out. */
bool output_end(const char *verdict, const char *summary);
