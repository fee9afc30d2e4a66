/* A file of ordinary memory or of hugepages, mapped whole. Any thread but a reactor. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "weft/error.h"

struct weft_memfile {
	int fd;
	char *base;
	size_t size_bytes;
	size_t hugepage_bytes; /* 0 for ordinary pages */
};

/* Of ordinary pages, none of which it has yet. On failure, here and below, there is nothing to close. */
int weft_memfile_create(struct weft_memfile *file, size_t size_bytes, int numa_node);

/* Takes `fd`. */
int weft_memfile_adopt(struct weft_memfile *file, int fd);
void weft_memfile_close(const struct weft_memfile *file);

/* Takes the ordinary pages of a range, as transparent huge pages where it can. They stay after a failure. */
int weft_memfile_populate(const struct weft_memfile *file, size_t offset, size_t size_bytes,
			  struct weft_error *error);

/* Maps pages that the file has already, and leaves their contents alone. */
void weft_memfile_prefault(const struct weft_memfile *file, size_t offset, size_t size_bytes);

/* Gives ordinary pages back. */
void weft_memfile_discard(const struct weft_memfile *file, size_t offset, size_t size_bytes);
