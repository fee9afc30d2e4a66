/* Finds objects by a string that they contain, in logarithmic time. Starts out zeroed; no locking. */
#pragma once

struct weft_index {
	void *root;
};

/* Keeps the pointer, not a copy. -EEXIST or -ENOMEM. */
int weft_index_add(struct weft_index *index, const char *key);
void weft_index_remove(struct weft_index *index, const char *key);

/* The pointer that was added, from which weft_container_of() gives the object; or NULL. */
char *weft_index_find(const struct weft_index *index, const char *key);

/* In order. `visit` must not change the index. */
void weft_index_visit(const struct weft_index *index, void (*visit)(const char *key, void *arg), void *arg);

/* For an index that is a set of strings, and owns them. One that is there already is no error. */
int weft_index_add_copy(struct weft_index *index, const char *key);
void weft_index_free_copies(struct weft_index *index);
