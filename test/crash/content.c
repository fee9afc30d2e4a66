#include "content.h"

#include <inttypes.h>
#include <stdio.h>

/* A version that a sector may have. A time is SIM_NEVER until it has come. */
struct candidate {
	struct candidate *older;
	uint32_t version;
	enum crash_outcome outcome;
	uint64_t began_at, ended_at;
	uint64_t hidden_at; /* no read that begins later returns it */
	uint64_t buried_at; /* no kill brings it back, nor does a power cut after a flush that begins later */
	uint64_t dead_at;   /* nothing does */
	uint64_t hidden_in_origin_at;
};

struct crash_cell {
	struct candidate *newest; /* NULL if there is no doubt */
	uint32_t version;
};

uint64_t crash_now(void)
{
	static uint64_t now;

	return ++now;
}

static struct candidate *add(struct crash_cell *cell, uint32_t version, enum crash_outcome outcome)
{
	struct candidate *candidate = crash_allocate(sizeof(*candidate));

	*candidate = (struct candidate){ .older = cell->newest,
					 .version = version,
					 .outcome = outcome,
					 .hidden_at = SIM_NEVER,
					 .buried_at = SIM_NEVER,
					 .dead_at = SIM_NEVER };
	return cell->newest = candidate;
}

static void drop(struct candidate **link)
{
	struct candidate *candidate = *link;

	*link = candidate->older;
	__real_free(candidate);
}

static void settle(struct crash_cell *cell, uint32_t version)
{
	while (cell->newest)
		drop(&cell->newest);
	cell->version = version;
}

static bool is_visible(const struct candidate *candidate, const struct crash_window *window)
{
	return candidate->hidden_at > window->began_at;
}

static bool is_dead(const struct candidate *candidate, const struct crash_window *window)
{
	return candidate->dead_at < window->began_at || candidate->buried_at < window->flushed_at;
}

static struct crash_window window_from_now(const struct crash_content *content)
{
	return (struct crash_window){ .began_at = crash_now(), .flushed_at = content->flushed_at };
}

static void prune(const struct crash_content *content, struct crash_cell *cell)
{
	struct crash_window oldest = weft_list_empty(&content->windows)
					     ? window_from_now(content)
					     : *weft_list_first(&content->windows, struct crash_window, link);

	for (struct candidate **link = &cell->newest; *link;) {
		if (is_dead(*link, &oldest))
			drop(link);
		else
			link = &(*link)->older;
	}
	if (cell->newest && !cell->newest->older)
		settle(cell, cell->newest->version);
}

/* Another version, which is as safe as `outcome` says, has taken its place. */
static void replace(struct candidate *candidate, enum crash_outcome outcome, uint64_t now)
{
	candidate->hidden_at = WEFT_MIN(candidate->hidden_at, now);
	if (outcome >= CRASH_ANSWERED)
		candidate->buried_at = WEFT_MIN(candidate->buried_at, now);
	if (outcome == CRASH_DURABLE)
		candidate->dead_at = WEFT_MIN(candidate->dead_at, now);
}

void crash_content_init(struct crash_content *content, const char *name, uint64_t sectors)
{
	*content =
		(struct crash_content){ name, sectors, crash_allocate(sectors * sizeof(struct crash_cell)) };
	weft_list_init(&content->windows);
}

void crash_content_resize(struct crash_content *content, uint64_t sectors)
{
	struct crash_cell *cells = crash_allocate(sectors * sizeof(*cells));

	for (uint64_t i = sectors; i < content->sectors; i++)
		settle(&content->cells[i], CRASH_ZEROES);
	memcpy(cells, content->cells, WEFT_MIN(sectors, content->sectors) * sizeof(*cells));
	__real_free(content->cells);
	content->cells = cells;
	content->sectors = sectors;
}

void crash_content_free(struct crash_content *content)
{
	crash_content_resize(content, 0);
	__real_free(content->cells);
	content->cells = NULL;
}

/* ---- Writes ---- */

void crash_write_begin(struct crash_content *content, struct crash_write *write)
{
	write->began_at = crash_now();
	for (uint64_t i = 0; i < write->count; i++) {
		struct crash_cell *cell = &content->cells[write->first + i];

		if (!cell->newest)
			add(cell, cell->version, CRASH_DURABLE);
		add(cell, write->version, CRASH_FAILED);
		cell->newest->began_at = write->began_at;
		cell->newest->ended_at = SIM_NEVER;
	}
}

void crash_write_end(struct crash_content *content, const struct crash_write *write,
		     enum crash_outcome outcome)
{
	uint64_t now = crash_now();

	for (uint64_t i = 0; i < write->count; i++) {
		struct crash_cell *cell = &content->cells[write->first + i];

		for (struct candidate *each = cell->newest; each; each = each->older) {
			if (each->began_at == write->began_at) {
				each->ended_at = now;
				each->outcome = outcome;
			} else if (each->ended_at < write->began_at && outcome != CRASH_FAILED) {
				replace(each, outcome, now);
			}
		}
		prune(content, cell);
	}
}

void crash_content_flushed(struct crash_content *content, uint64_t began_at)
{
	content->flushed_at = WEFT_MAX(content->flushed_at, began_at);
}

/* ---- Reads ---- */

void crash_window_open(struct crash_content *content, struct crash_window *window)
{
	*window = window_from_now(content);
	weft_list_append(&content->windows, &window->link);
}

void crash_window_close(struct crash_window *window)
{
	weft_list_remove(&window->link);
}

static _Noreturn void reject(const struct crash_content *content, const struct crash_window *window,
			     uint64_t sector, uint32_t version)
{
	const struct crash_cell *cell = &content->cells[sector];
	char allowed[200] = "";
	size_t length = 0;

	if (!cell->newest)
		snprintf(allowed, sizeof(allowed), "%s", crash_version_name(cell->version));
	for (const struct candidate *each = cell->newest; each && length < sizeof(allowed);
	     each = each->older) {
		if (is_visible(each, window))
			length += (size_t)snprintf(allowed + length, sizeof(allowed) - length, "%s%s",
						   length ? " or " : "", crash_version_name(each->version));
	}
	sim_fail("sector %" PRIu64 " of %s read as %s, and not as %s", sector, content->name,
		 crash_version_name(version), allowed);
}

static void narrow(const struct crash_content *content, uint64_t sector, struct crash_instant seen)
{
	struct crash_instant *instant = content->instant;

	instant->earliest = WEFT_MAX(instant->earliest, seen.earliest);
	instant->latest = WEFT_MIN(instant->latest, seen.latest);
	SIM_REQUIRE(instant->earliest < instant->latest,
		    "sector %" PRIu64 " of %s is of another instant than the rest of its snapshot or group",
		    sector, content->name);
}

void crash_content_saw(struct crash_content *content, const struct crash_window *window, uint64_t sector,
		       uint32_t version, bool is_durable)
{
	struct crash_cell *cell = &content->cells[sector];
	struct crash_instant seen = { SIM_NEVER, 0 };
	enum crash_outcome weakest = CRASH_DURABLE;
	bool is_unsettled = false;

	if (!cell->newest && cell->version == version)
		return;
	for (const struct candidate *each = cell->newest; each; each = each->older) {
		is_unsettled |= each->ended_at > window->began_at ||
				(content->failures_linger && each->outcome == CRASH_FAILED &&
				 is_visible(each, window));
		if (each->version == version && is_visible(each, window)) {
			weakest = WEFT_MIN(weakest, each->outcome);
			seen.earliest = WEFT_MIN(seen.earliest, each->began_at);
			seen.latest = WEFT_MAX(seen.latest, each->hidden_in_origin_at);
		}
	}
	if (seen.earliest == SIM_NEVER)
		reject(content, window, sector, version);
	if (content->instant)
		narrow(content, sector, seen);
	for (struct candidate *each = cell->newest; each && !is_unsettled; each = each->older) {
		if (each->version != version)
			replace(each, is_durable ? CRASH_DURABLE : weakest, crash_now());
	}
	prune(content, cell);
}

bool crash_content_may_differ(const struct crash_content *content, const struct crash_window *window,
			      uint64_t sector, uint32_t version)
{
	const struct crash_cell *cell = &content->cells[sector];

	for (const struct candidate *each = cell->newest; each; each = each->older) {
		if (each->version != version && is_visible(each, window))
			return true;
	}
	return !cell->newest && cell->version != version;
}

uint32_t crash_content_get(const struct crash_content *content, uint64_t sector)
{
	const struct crash_cell *cell = &content->cells[sector];

	for (const struct candidate *each = cell->newest; each; each = each->older) {
		if (each->hidden_at == SIM_NEVER)
			return each->version;
	}
	return cell->version;
}

/* ---- Changes of the whole ---- */

void crash_content_set(struct crash_content *content, uint64_t sector, uint32_t one, uint32_t other)
{
	settle(&content->cells[sector], one);
	crash_content_allow(content, sector, other);
}

void crash_content_allow(struct crash_content *content, uint64_t sector, uint32_t version)
{
	struct crash_cell *cell = &content->cells[sector];

	if (!cell->newest && cell->version != version)
		add(cell, cell->version, CRASH_DURABLE);
	if (cell->newest)
		add(cell, version, CRASH_DURABLE);
}

void crash_content_fix(struct crash_content *content)
{
	for (uint64_t i = 0; i < content->sectors; i++) {
		if (content->cells[i].newest)
			settle(&content->cells[i], crash_content_get(content, i));
	}
	content->instant = NULL;
}

void crash_content_crash(struct crash_content *content, enum crash_kind kind)
{
	content->instant = NULL;
	for (struct crash_cell *cell = content->cells; cell < content->cells + content->sectors; cell++) {
		if (cell->newest)
			prune(content, cell);
		for (struct candidate *each = cell->newest; each; each = each->older) {
			each->began_at = each->ended_at = 0;
			if (kind == CRASH_POWER_CUT)
				each->buried_at = SIM_NEVER;
			if (each->buried_at == SIM_NEVER)
				each->hidden_at = SIM_NEVER;
			each->outcome = kind == CRASH_POWER_CUT ? CRASH_DURABLE
								: WEFT_MAX(each->outcome, CRASH_ANSWERED);
		}
	}
}

void crash_content_snapshot(struct crash_content *content, const struct crash_content *origin,
			    const struct crash_window *window, struct crash_instant *instant)
{
	content->instant = instant;
	for (uint64_t i = 0; i < origin->sectors; i++) {
		content->cells[i].version = origin->cells[i].version;
		for (const struct candidate *each = origin->cells[i].newest; each; each = each->older) {
			if (instant ? !is_visible(each, window) : is_dead(each, window))
				continue;

			struct candidate *copy = add(&content->cells[i], each->version,
						     instant ? CRASH_DURABLE : CRASH_FAILED);

			copy->began_at = each->began_at;
			copy->hidden_in_origin_at = each->hidden_at;
			if (each->buried_at < window->began_at)
				replace(copy, CRASH_ANSWERED, window->began_at);
		}
	}
}
