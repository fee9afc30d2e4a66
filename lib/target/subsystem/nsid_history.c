#include "target/subsystem/nsid_history.h"

#include <stdio.h>

#include "util/common.h"
#include "util/index.h"

/* The histories of one NQN. It lasts while it has any. */
struct table {
	struct weft_nsid_history **histories; /* by NSID - 1 */
	uint32_t size, count;
	char nqn[];
};

struct weft_nsid_history {
	struct table *table;
	uint32_t nsid;
	bool was_seen; /* or else it ends with its namespace */
	struct weft_disk_id first;
	uint64_t vacancy; /* higher for a later one; 0 while it is occupied */
	struct weft_list link, witnesses;
	struct weft_index witness_index;
};

/* A path that has identified another disk than the first. */
struct witness {
	struct weft_nsid_history *history;
	struct weft_list in_history, in_all;
	struct weft_disk_id disk;
	char path[WEFT_UUID_TEXT_SIZE];
};

static struct {
	struct weft_index tables;
	struct weft_list occupied, vacant, witnesses; /* oldest first */
	uint32_t vacant_count, witness_count;
	uint64_t last_vacancy;
	weft_nsid_fact_visitor *changed;
} all = { .occupied = WEFT_LIST_INIT(all.occupied),
	  .vacant = WEFT_LIST_INIT(all.vacant),
	  .witnesses = WEFT_LIST_INIT(all.witnesses) };

/* Saved states hold the result, so the rule never changes. */
struct weft_disk_id weft_disk_id_of(const struct weft_uuid *uuid, const uint8_t nguid[16],
				    const uint8_t eui64[8], uint32_t block_size)
{
	struct weft_disk_id disk = { .block_size = block_size };
	uint8_t others[16 + 8];

	memcpy(mempcpy(others, nguid, 16), eui64, 8);
	weft_uuid_derive_in(&disk.digest, uuid, others, sizeof(others));
	return disk;
}

static bool is_same(const struct weft_disk_id *known, const struct weft_disk_id *disk)
{
	return memcmp(&known->digest, &disk->digest, sizeof(disk->digest)) == 0 &&
	       (!known->block_size || known->block_size == disk->block_size);
}

static struct weft_nsid_fact fact_of(const struct weft_nsid_history *history, const struct witness *witness)
{
	struct weft_nsid_fact fact = { history->table->nqn, history->nsid,
				       .disk = witness ? witness->disk : history->first };

	if (witness)
		weft_uuid_parse(&fact.path, witness->path);
	return fact;
}

static void report(const struct weft_nsid_history *history, const struct witness *witness, bool is_forgotten)
{
	struct weft_nsid_fact fact = fact_of(history, witness);

	fact.is_forgotten = is_forgotten;
	if (all.changed && history->was_seen)
		all.changed(&fact, NULL);
}

static struct table *find_table(const char *nqn)
{
	char *key = weft_index_find(&all.tables, nqn);

	return key ? weft_container_of(key, struct table, nqn) : NULL;
}

static struct table *create_table(const char *nqn)
{
	size_t size = strlen(nqn) + 1;
	struct table *table = calloc(1, sizeof(*table) + size);

	if (table && weft_index_add(&all.tables, memcpy(table->nqn, nqn, size)) == 0)
		return table;
	free(table);
	return NULL;
}

static void free_if_empty(struct table *table)
{
	if (table->count)
		return;
	weft_index_remove(&all.tables, table->nqn);
	free((void *)table->histories);
	free(table);
}

static bool make_room(struct table *table, uint32_t nsid)
{
	const size_t entry_size = sizeof(struct weft_nsid_history *);

	if (nsid - 1 < table->size)
		return true;

	uint32_t size = 1;

	while (size < nsid)
		size *= 2;

	void *histories = realloc((void *)table->histories, size * entry_size);

	if (!histories)
		return false;
	memset((char *)histories + table->size * entry_size, 0, (size - table->size) * entry_size);
	table->histories = histories;
	table->size = size;
	return true;
}

static struct weft_nsid_history *find_history(const struct table *table, uint32_t nsid)
{
	return table && nsid - 1 < table->size ? table->histories[nsid - 1] : NULL;
}

static void unlist(struct weft_nsid_history *history)
{
	all.vacant_count -= history->vacancy != 0;
	history->vacancy = 0;
	weft_list_remove(&history->link);
}

static void list_as_vacant(struct weft_nsid_history *history)
{
	unlist(history);
	all.vacant_count++;
	history->vacancy = ++all.last_vacancy;
	weft_list_append(&all.vacant, &history->link);
}

struct weft_nsid_history *weft_nsid_occupy(const char *nqn, uint32_t nsid)
{
	struct table *table = find_table(nqn) ?: create_table(nqn);
	struct weft_nsid_history *history = find_history(table, nsid);

	if (!table)
		return NULL;
	if (history) {
		unlist(history);
	} else if (make_room(table, nsid) && (history = calloc(1, sizeof(*history)))) {
		history->table = table;
		history->nsid = nsid;
		weft_list_init(&history->witnesses);
		table->histories[nsid - 1] = history;
		table->count++;
	} else {
		free_if_empty(table);
		return NULL;
	}
	weft_list_append(&all.occupied, &history->link);
	return history;
}

static void free_witness(struct witness *witness)
{
	weft_index_remove(&witness->history->witness_index, witness->path);
	weft_list_remove(&witness->in_history);
	weft_list_remove(&witness->in_all);
	all.witness_count--;
	free(witness);
}

static void forget(struct weft_nsid_history *history)
{
	struct table *table = history->table;

	report(history, NULL, true);
	weft_list_for_each_safe(witness, &history->witnesses, struct witness, in_history)
		free_witness(witness);
	unlist(history);
	table->histories[history->nsid - 1] = NULL;
	table->count--;
	free(history);
	free_if_empty(table);
}

void weft_nsid_vacate(struct weft_nsid_history *history)
{
	if (!history->was_seen) {
		forget(history);
		return;
	}
	list_as_vacant(history);
	if (all.vacant_count > WEFT_VACANT_NSIDS_MAX)
		forget(weft_list_first(&all.vacant, struct weft_nsid_history, link));
}

void weft_nsid_histories_clear(void)
{
	weft_list_for_each_safe(history, &all.vacant, struct weft_nsid_history, link)
		forget(history);
}

static void set_first(struct weft_nsid_history *history, const struct weft_disk_id *disk)
{
	history->was_seen = true;
	history->first = *disk;
	report(history, NULL, false);
}

void weft_nsid_show(struct weft_nsid_history *history, const struct weft_disk_id *disk)
{
	if (!history->was_seen || (!history->first.block_size && is_same(&history->first, disk)))
		set_first(history, disk);
}

static struct witness *find_witness(const struct weft_nsid_history *history, const struct weft_uuid *path)
{
	char text[WEFT_UUID_TEXT_SIZE];

	if (weft_list_empty(&history->witnesses))
		return NULL;
	weft_uuid_format(path, text);

	char *key = weft_index_find(&history->witness_index, text);

	return key ? weft_container_of(key, struct witness, path) : NULL;
}

bool weft_nsid_may_mislead(const struct weft_nsid_history *history, const struct weft_uuid *path,
			   const struct weft_disk_id *disk)
{
	const struct witness *witness = find_witness(history, path);

	return history->was_seen && !is_same(witness ? &witness->disk : &history->first, disk);
}

/* False if there is no memory. */
static bool put_witness(struct weft_nsid_history *history, const struct weft_uuid *path,
			const struct weft_disk_id *disk)
{
	struct witness *witness = find_witness(history, path);

	if (witness)
		free_witness(witness);
	witness = malloc(sizeof(*witness));
	if (!witness)
		return false;
	*witness = (struct witness){ history, .disk = *disk };
	weft_uuid_format(path, witness->path);
	if (weft_index_add(&history->witness_index, witness->path)) {
		free(witness);
		return false;
	}
	weft_list_append(&history->witnesses, &witness->in_history);
	weft_list_append(&all.witnesses, &witness->in_all);
	all.witness_count++;
	report(history, witness, false);
	return true;
}

static void drop_witness(struct witness *witness)
{
	if (!witness)
		return;
	report(witness->history, witness, true);
	free_witness(witness);
}

/* A path that is not listed may now know any disk there. */
static void lose_track(struct weft_nsid_history *history)
{
	set_first(history, &(struct weft_disk_id){ 0 });
}

void weft_nsid_identified(struct weft_nsid_history *history, const struct weft_uuid *path,
			  const struct weft_disk_id *disk)
{
	if (!weft_nsid_may_mislead(history, path, disk))
		return;
	if (is_same(&history->first, disk))
		drop_witness(find_witness(history, path));
	else if (!put_witness(history, path, disk))
		lose_track(history);
	if (all.witness_count > WEFT_NSID_WITNESSES_MAX) {
		struct witness *oldest = weft_list_first(&all.witnesses, struct witness, in_all);

		lose_track(oldest->history);
		drop_witness(oldest);
	}
}

uint32_t weft_nsid_choose(const char *nqn, uint32_t lowest, uint32_t highest, const struct weft_disk_id *disk,
			  bool (*is_reserved)(const char *nqn, uint32_t nsid))
{
	const struct table *table = find_table(nqn);
	const struct weft_nsid_history *oldest = NULL;

	for (uint32_t nsid = lowest; nsid <= highest; nsid++) {
		const struct weft_nsid_history *history = find_history(table, nsid);

		if (history && !history->vacancy)
			continue;

		bool is_safe =
			!history || (is_same(&history->first, disk) && weft_list_empty(&history->witnesses));

		if ((!is_safe && oldest && oldest->vacancy < history->vacancy) ||
		    (is_reserved && is_reserved(nqn, nsid)))
			continue;
		if (is_safe)
			return nsid;
		oldest = history;
	}
	return oldest ? oldest->nsid : 0;
}

void weft_nsid_facts_observe(weft_nsid_fact_visitor *changed)
{
	all.changed = changed;
}

static void visit_firsts(const struct weft_list *histories, weft_nsid_fact_visitor *visit, void *arg)
{
	weft_list_for_each(history, histories, struct weft_nsid_history, link) {
		const struct weft_nsid_fact fact = fact_of(history, NULL);

		if (history->was_seen)
			visit(&fact, arg);
	}
}

void weft_nsid_facts_visit(weft_nsid_fact_visitor *visit, void *arg)
{
	visit_firsts(&all.vacant, visit, arg);
	visit_firsts(&all.occupied, visit, arg);
	weft_list_for_each(witness, &all.witnesses, struct witness, in_all) {
		const struct weft_nsid_fact fact = fact_of(witness->history, witness);

		visit(&fact, arg);
	}
}

void weft_nsid_facts_forget(void)
{
	weft_nsid_fact_visitor *changed = all.changed;

	all.changed = NULL;
	weft_nsid_histories_clear();
	weft_list_for_each_safe(witness, &all.witnesses, struct witness, in_all)
		free_witness(witness);
	weft_list_for_each(history, &all.occupied, struct weft_nsid_history, link) {
		history->was_seen = false;
		history->first = (struct weft_disk_id){ 0 };
	}
	all.changed = changed;
}

static bool load(const struct weft_nsid_fact *fact)
{
	struct weft_nsid_history *history = find_history(find_table(fact->nqn), fact->nsid);
	bool is_occupied = history && !history->vacancy;

	if (!history && !(history = weft_nsid_occupy(fact->nqn, fact->nsid)))
		return false;
	if (!is_occupied)
		list_as_vacant(history);
	history->was_seen = true;
	if (!weft_uuid_is_zero(&fact->path) && !fact->is_forgotten)
		return put_witness(history, &fact->path, &fact->disk);
	if (!weft_uuid_is_zero(&fact->path))
		drop_witness(find_witness(history, &fact->path));
	else if (!fact->is_forgotten)
		history->first = fact->disk;
	else if (!is_occupied)
		forget(history);
	return true;
}

bool weft_nsid_fact_load(const struct weft_nsid_fact *fact)
{
	weft_nsid_fact_visitor *changed = all.changed;

	all.changed = NULL;

	bool has_memory = load(fact);

	all.changed = changed;
	return has_memory;
}
