/* The file of a move record. doc/moving.md has the format. Any thread; reading and writing may block. */
#pragma once

#include "bdev/bdev.h"
#include "rpc/buffer.h"
#include "weft/spec/fabrics.h"

enum {
	WEFT_MOVE_FORMER_MAX = 16
};

struct weft_move_side {
	char bdev[WEFT_BDEV_NAME_MAX + 1]; /* for people; empty if there is no such side */
	char storage[WEFT_BDEV_NAME_MAX + sizeof(" on ") + WEFT_BDEV_STORAGE_MAX];
	struct weft_uuid uuid; /* of a stacked bdev, which either this or `storage` identifies; else zero */
	bool is_partial;       /* a former destination, which never got all of the data */
};

struct weft_move_file {
	struct weft_uuid name;
	char nqn[WEFT_NQN_MAX + 1];
	uint32_t nsid, block_size;
	uint64_t num_blocks;
	struct weft_uuid uuid, nguid;
	struct weft_move_side disk, destination;
	bool has_moved; /* to `disk`, which is therefore not to be exported under other identifiers */
	bool is_left_to_state;
	unsigned former_count;
	struct weft_move_side former[WEFT_MOVE_FORMER_MAX];
};

/* All of it but its name. `path` is only for the message. */
void weft_move_file_encode(struct weft_buffer *out, const struct weft_move_file *file);
int weft_move_file_parse(struct weft_move_file *file, const char *path, const char *text, size_t size,
			 struct weft_error *error);

/* Gives each to `take`, which fails as this does. A directory that this user cannot reach has none. */
int weft_move_files_read(int (*take)(const struct weft_move_file *file, struct weft_error *error),
			 struct weft_error *error);

/* Both are durable. */
int weft_move_file_write(const struct weft_move_file *file, struct weft_error *error);
int weft_move_file_delete(const struct weft_move_file *file, struct weft_error *error);
