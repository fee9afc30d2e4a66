/* An intrusive, circular, doubly linked list. A link that is on no list points to itself. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define weft_container_of(ptr, type, member) ((type *)(void *)((char *)(ptr)-offsetof(type, member)))

struct weft_list {
	struct weft_list *next, *prev;
};

#define WEFT_LIST_INIT(name)                                                                                 \
	{                                                                                                    \
		&(name), &(name)                                                                             \
	}

static inline void weft_list_init(struct weft_list *list)
{
	list->next = list->prev = list;
}

static inline bool weft_list_empty(const struct weft_list *list)
{
	return list->next == list;
}

static inline bool weft_list_linked(const struct weft_list *link)
{
	return link->next != link;
}

/* Given a member instead of the list's head, this inserts before that member. */
static inline void weft_list_append(struct weft_list *list, struct weft_list *link)
{
	link->next = list;
	link->prev = list->prev;
	list->prev->next = link;
	list->prev = link;
}

/* Harmless on a link that is on no list. */
static inline void weft_list_remove(struct weft_list *link)
{
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it cannot see that loops empty a list */
	link->prev->next = link->next;
	link->next->prev = link->prev;
	weft_list_init(link);
}

/* Moves all of `from` to the end of `to`. */
static inline void weft_list_splice(struct weft_list *to, struct weft_list *from)
{
	if (weft_list_empty(from))
		return;
	from->next->prev = to->prev;
	to->prev->next = from->next;
	from->prev->next = to;
	to->prev = from->prev;
	weft_list_init(from);
}

#define weft_list_first(list, type, member) weft_container_of((list)->next, type, member)

/* NULL at the end. The head is inside no item, so a pointer made from it could be misaligned for one. */
static inline void *weft_list_item_after(const struct weft_list *link, const struct weft_list *list,
					 size_t offset)
{
	return link->next == list ? NULL : (char *)link->next - offset;
}

/* Both loops declare `item` as a `type *`. The safe one lets the body remove or free `item`. */
#define weft_list_for_each(item, list, type, member)                                                         \
	for (__typeof__(type) *item = weft_list_item_after(list, list, offsetof(type, member)); (item);      \
	     (item) = weft_list_item_after(&(item)->member, list, offsetof(type, member)))

#define weft_list_for_each_safe(item, list, type, member)                                                    \
	for (__typeof__(type) *item = weft_list_item_after(list, list, offsetof(type, member)),              \
			      *item##_next;                                                                  \
	     (item) &&                                                                                       \
	     (item##_next = weft_list_item_after(&(item)->member, list, offsetof(type, member)), true);      \
	     (item) = item##_next)
