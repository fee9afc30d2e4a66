/* Each control call: when it can be made, how to tell that it has happened, and what it does to the model. */
#include "call.h"

/* ---- Choosing ---- */

static bool is_any(const struct crash_volume *volume)
{
	return true;
}

static bool is_writable(const struct crash_volume *volume)
{
	return !volume->export.is_read_only;
}

static bool is_fixed(const struct crash_volume *volume)
{
	return volume->is_fixed;
}

static bool is_fixed_snapshot(const struct crash_volume *volume)
{
	return volume->is_fixed && volume->is_snapshot;
}

static bool is_clone(const struct crash_volume *volume)
{
	return volume->parent || volume->outside;
}

static unsigned count_clones(const struct crash_volume *parent)
{
	unsigned clones = 0;

	crash_for_each_volume(volume)
		clones += volume->parent == parent;
	return clones;
}

static bool is_thin_leaf(const struct crash_volume *volume)
{
	return volume->is_thin && !count_clones(volume);
}

static struct crash_volume *hold(struct crash_call *call, struct crash_volume *volume)
{
	if (!volume || volume->is_busy)
		return NULL;
	volume->is_busy = true;
	return call->held[call->held_count++] = volume;
}

static struct crash_volume *hold_one(struct crash_call *call, bool (*suits)(const struct crash_volume *))
{
	struct crash_volume *chosen = NULL;
	unsigned count = 0;

	crash_for_each_volume(volume) {
		if (!volume->is_busy && suits(volume) && sim_one_in(++count))
			chosen = volume;
	}
	return hold(call, chosen);
}

/* Its own parent must not change under a call that is about that. */
static bool hold_with_parent(struct crash_call *call, bool (*suits)(const struct crash_volume *))
{
	return hold_one(call, suits) && (!call->held[0]->parent || hold(call, call->held[0]->parent));
}

static bool has_room_for_more(void)
{
	return story.volume_count < story.volumes_wanted;
}

static uint64_t choose_size(void)
{
	uint32_t most = story.volume_clusters;

	return (uint64_t)(sim_one_in(2) ? most : sim_between(1, most)) * story.cluster_bytes;
}

static struct crash_volume *make(struct crash_call *call, uint64_t size_bytes)
{
	call->needed_bytes = 1;
	return call->made[call->made_count++] = crash_volume_create(size_bytes);
}

static struct weft_volume *object_of(const struct crash_call *call)
{
	return crash_find(call->held[0]->name);
}

static struct weft_volume_info info_of(const struct crash_call *call)
{
	SIM_REQUIRE(object_of(call), "the store has lost %s", call->held[0]->name);
	return weft_volume_get_info(object_of(call));
}

static void mark_all(struct crash_volume *volume, unsigned set, unsigned clear)
{
	crash_volume_mark(volume, 0, volume->export.content.sectors, set, clear);
}

/* ---- New volumes ---- */

static bool has_made(struct crash_call *call)
{
	bool has_first = crash_find(call->made[0]->name);

	for (unsigned i = 1; i < call->made_count; i++)
		SIM_REQUIRE((crash_find(call->made[i]->name) != NULL) == has_first,
			    "only some snapshots of a group exist");
	return has_first;
}

static int note_uuid(struct crash_call *call, int status, const struct weft_uuid *uuid)
{
	if (status == 0)
		call->made[0]->uuid = *uuid;
	return status;
}

static bool prepare_create(struct crash_call *call)
{
	if (!has_room_for_more() || (story.plot == CRASH_PLOT_CHAIN && story.volume_count > 3))
		return false;
	make(call, choose_size())->is_thin = !sim_one_in(4);
	if (!call->made[0]->is_thin)
		call->needed_bytes = crash_volume_bytes(call->made[0]);
	return true;
}

static int run_create(struct crash_call *call, struct weft_error *error)
{
	const struct crash_volume *volume = call->made[0];
	const struct weft_volume_opts opts = { volume->name, crash_volume_bytes(volume) - sim_below(4096),
					       volume->is_thin, sim_below(WEFT_CLEAR_WRITE_ZEROES + 1) };
	struct weft_uuid uuid;

	return note_uuid(call, weft_volume_create(story.store, &opts, &uuid, error), &uuid);
}

static void apply_create(struct crash_call *call)
{
	SIM_EVENT("create", "%s: %s, %llu sectors", call->made[0]->name,
		  call->made[0]->is_thin ? "thin" : "thick",
		  (unsigned long long)call->made[0]->export.content.sectors);
}

static bool prepare_clone(struct crash_call *call)
{
	if (!has_room_for_more() || !hold_one(call, is_fixed))
		return false;
	crash_volume_inherit(make(call, crash_volume_bytes(call->held[0])), call->held[0], NULL);
	return true;
}

static int run_clone(struct crash_call *call, struct weft_error *error)
{
	struct weft_uuid uuid;

	return note_uuid(call, weft_volume_clone(object_of(call), call->made[0]->name, &uuid, error), &uuid);
}

static void apply_clone(struct crash_call *call)
{
	SIM_EVENT("clone", "%s", call->made[0]->name);
}

static bool prepare_clone_bdev(struct crash_call *call)
{
	struct crash_outside *outside = &story.outsides[sim_below(CRASH_OUTSIDES)];

	if (!has_room_for_more())
		return false;
	crash_volume_inherit(make(call, outside->disk.size_bytes), NULL, outside);
	return true;
}

static int run_clone_bdev(struct crash_call *call, struct weft_error *error)
{
	const struct crash_volume *clone = call->made[0];
	struct weft_uuid uuid;

	return note_uuid(
		call,
		weft_volume_clone_bdev(story.store, clone->outside->disk.bdev, clone->name, &uuid, error),
		&uuid);
}

static void apply_clone_bdev(struct crash_call *call)
{
	SIM_EVENT("clone of an outside bdev", "%s", call->made[0]->name);
}

/* ---- Snapshots ---- */

static bool prepare_snapshot(struct crash_call *call)
{
	unsigned wanted = sim_one_in(3) ? sim_between(2, CRASH_GROUP_MAX) : 1;

	if (!has_room_for_more())
		return false;
	if (crash_hosts.favourite)
		crash_for_each_volume(volume) {
			if (&volume->export == crash_hosts.favourite && is_writable(volume))
				hold(call, volume);
		}
	while (call->held_count < wanted && hold_one(call, is_writable))
		;
	for (unsigned i = 0; i < call->held_count; i++)
		make(call, crash_volume_bytes(call->held[i]));
	return call->held_count;
}

static int run_snapshot(struct crash_call *call, struct weft_error *error)
{
	struct weft_volume_snapshot snapshots[CRASH_GROUP_MAX];

	for (unsigned i = 0; i < call->made_count; i++) {
		struct crash_volume *origin = call->held[i];

		snapshots[i] = (struct weft_volume_snapshot){ crash_find(origin->name), call->made[i]->name };
		memcpy(call->made[i]->marks, origin->marks, origin->export.content.sectors);
		mark_all(origin, 0, CRASH_TOUCHED | CRASH_OWNED);
		crash_window_open(&origin->export.content, &call->windows[i]);
		crash_release_begin(origin);
		origin->is_becoming_thin = true;
	}

	int status = weft_volumes_snapshot(snapshots, call->made_count, error);

	for (unsigned i = 0; i < call->made_count && status == 0; i++)
		call->made[i]->uuid = snapshots[i].uuid;
	return status;
}

static void copy_origins(struct crash_call *call, struct crash_instant *instant)
{
	for (unsigned i = 0; i < call->made_count; i++) {
		crash_content_snapshot(&call->made[i]->export.content, &call->held[i]->export.content,
				       &call->windows[i], instant);
		crash_window_close(&call->windows[i]);
	}
}

static void snapshot_crashed(struct crash_call *call)
{
	copy_origins(call, NULL);
}

static unsigned depth_of(const struct crash_volume *volume)
{
	unsigned depth = 0;

	while ((volume = volume->parent))
		depth++;
	return depth;
}

static void apply_snapshot(struct crash_call *call)
{
	if (!call->has_crashed) {
		struct crash_instant *instant = sim_allocate(sizeof(*instant));

		*instant = (struct crash_instant){ call->began_at, crash_now() };
		copy_origins(call, instant);
	}
	for (unsigned i = 0; i < call->made_count; i++) {
		struct crash_volume *origin = call->held[i], *snapshot = call->made[i];

		snapshot->is_snapshot = snapshot->export.is_read_only = true;
		snapshot->is_thin = origin->is_thin;
		snapshot->parent = origin->parent;
		snapshot->outside = origin->outside;
		snapshot->has_shrunk = origin->has_shrunk;
		origin->parent = snapshot;
		origin->outside = NULL;
		origin->has_shrunk = false;
		origin->is_thin = true;
		crash_content_flushed(&origin->export.content, call->began_at);
	}
	SIM_EVENT("snapshot", "%s", call->made[0]->name);
	if (call->made_count > 1)
		SIM_EVENT("snapshot of a group", "%u", call->made_count);
	if (depth_of(call->held[0]) >= 32)
		SIM_EVENT("chain of 32 snapshots", "%s", call->held[0]->name);
}

static void snapshot_ended(struct crash_call *call)
{
	for (unsigned i = 0; i < call->made_count; i++) {
		struct crash_volume *origin = call->held[i], *snapshot = call->made[i];

		for (uint64_t sector = 0; sector < origin->export.content.sectors; sector++) {
			snapshot->marks[sector] |= origin->marks[sector];
			if (!snapshot->is_snapshot)
				origin->marks[sector] |= snapshot->marks[sector] & CRASH_TOUCHED;
		}
		crash_window_close(&call->windows[i]);
		crash_release_end(origin);
		origin->is_becoming_thin = false;
	}
}

/* ---- Deleting, resizing, renaming, and making read-only ---- */

static bool prepare_delete(struct crash_call *call)
{
	if (story.volume_count < story.volumes_wanted - story.volumes_wanted / 4 && !sim_one_in(6))
		return false;
	return hold_one(call, is_any) && (&call->held[0]->export != crash_hosts.favourite || sim_one_in(10));
}

static int run_delete(struct crash_call *call, struct weft_error *error)
{
	return weft_volume_delete(object_of(call), error);
}

static bool has_deleted(struct crash_call *call)
{
	return !object_of(call);
}

static void apply_delete(struct crash_call *call)
{
	unsigned clones = count_clones(call->held[0]);

	SIM_EVENT("delete", "%s", call->held[0]->name);
	if (clones > 1)
		SIM_EVENT("delete of a snapshot with several clones", "%u", clones);
	crash_volume_remove(call->held[0]);
}

static bool prepare_resize(struct crash_call *call)
{
	struct crash_volume *volume = hold_one(call, is_writable);

	call->size_bytes = sim_one_in(30) ? 0 : choose_size();
	if (!volume || call->size_bytes == crash_volume_bytes(volume))
		return false;
	if (call->size_bytes < crash_volume_bytes(volume))
		crash_export_close(&volume->export);
	else if (!volume->is_thin)
		call->needed_bytes = call->size_bytes - crash_volume_bytes(volume);
	return true;
}

static int run_resize(struct crash_call *call, struct weft_error *error)
{
	return weft_volume_resize(object_of(call), call->size_bytes, error);
}

static bool has_resized(struct crash_call *call)
{
	return info_of(call).size_bytes == call->size_bytes;
}

static void apply_resize(struct crash_call *call)
{
	if (call->size_bytes < crash_volume_bytes(call->held[0]))
		SIM_EVENT("shrink", "to %llu bytes", (unsigned long long)call->size_bytes);
	else
		SIM_EVENT("enlarge", "to %llu bytes", (unsigned long long)call->size_bytes);
	crash_volume_resize(call->held[0], call->size_bytes);
}

static bool prepare_rename(struct crash_call *call)
{
	crash_new_name(call->name);
	return hold_one(call, is_any);
}

static int run_rename(struct crash_call *call, struct weft_error *error)
{
	return weft_volume_rename(object_of(call), call->name, error);
}

static bool has_renamed(struct crash_call *call)
{
	return crash_find(call->name);
}

static void apply_rename(struct crash_call *call)
{
	SIM_EVENT("rename", "%s", call->name);
	memcpy(call->held[0]->name, call->name, sizeof(call->name));
}

static bool prepare_set_read_only(struct crash_call *call)
{
	return hold_one(call, is_writable) && &call->held[0]->export != crash_hosts.favourite;
}

static int run_set_read_only(struct crash_call *call, struct weft_error *error)
{
	call->held[0]->is_becoming_read_only = true;
	return weft_volume_set_read_only(object_of(call), error);
}

static bool has_set_read_only(struct crash_call *call)
{
	return info_of(call).is_read_only;
}

static void apply_set_read_only(struct crash_call *call)
{
	SIM_EVENT("set read-only", "%s", call->held[0]->name);
	call->held[0]->export.is_read_only = true;
	if (!call->has_crashed)
		crash_content_flushed(&call->held[0]->export.content, call->began_at);
}

static void set_read_only_ended(struct crash_call *call)
{
	call->held[0]->is_becoming_read_only = call->held[0]->export.is_read_only;
}

/* ---- Changes of parent ---- */

static bool prepare_roll_back(struct crash_call *call)
{
	struct crash_volume *volume = hold_one(call, is_writable);

	if (!volume)
		return false;
	if (volume->parent && volume->parent->is_fixed && sim_one_in(2))
		call->source = hold(call, volume->parent);
	else
		call->source = hold_one(call, is_fixed);
	if (!call->source ||
	    (volume->parent && volume->parent != call->source && !hold(call, volume->parent)))
		return false;

	/* A thick one shows a parent only if it then reads an outside bdev, which another call could change.
	 */
	const struct crash_volume *root = call->source;

	while (root->parent)
		root = root->parent;
	if (!volume->is_thin && root->outside && root != call->source)
		return false;
	call->parent = volume->is_thin || root->outside ? call->source : NULL;
	call->needed_bytes = volume->is_thin ? 1 : crash_volume_bytes(call->source) + 1;
	crash_export_close(&volume->export);
	return true;
}

static int run_roll_back(struct crash_call *call, struct weft_error *error)
{
	return weft_volume_roll_back(object_of(call), crash_find(call->source->name), error);
}

static bool has_new_parent(struct crash_call *call)
{
	return crash_has_parent(call->held[0], call->parent, call->outside);
}

/* To its own parent, only the data may tell. If even that is the same, it may still have blocks of its own.
 */
static bool has_rolled_back(struct crash_call *call)
{
	struct crash_volume *volume = call->held[0];
	uint64_t size_bytes = crash_volume_bytes(call->source), began_ns;
	bool is_equal;

	if (volume->parent != call->parent || volume->outside || crash_volume_bytes(volume) != size_bytes)
		return has_new_parent(call) && info_of(call).size_bytes == size_bytes;
	call->is_unsure = true;
	crash_export_open(&volume->export, info_of(call).bdev);
	do
		began_ns = sim.now_ns;
	while (!crash_export_equals(&volume->export, &call->source->export.content, &is_equal) &&
	       story.store && crash_has_excuse(began_ns));
	return is_equal;
}

static void apply_roll_back(struct crash_call *call)
{
	struct crash_volume *volume = call->held[0];

	SIM_EVENT("roll back", "%s to %s", volume->name, call->source->name);
	crash_volume_resize(volume, crash_volume_bytes(call->source));
	crash_volume_inherit(volume, call->source, NULL);
	volume->parent = call->parent;
	if (call->is_unsure || !volume->parent)
		mark_all(volume, CRASH_TOUCHED, 0);
}

static bool prepare_inflate(struct crash_call *call)
{
	if (!hold_with_parent(call, is_any) || (!call->held[0]->is_thin && !is_clone(call->held[0])))
		return false;
	call->needed_bytes = crash_volume_bytes(call->held[0]) + 1;
	mark_all(call->held[0], CRASH_TOUCHED, 0);
	return true;
}

static int run_inflate(struct crash_call *call, struct weft_error *error)
{
	return weft_volume_inflate(object_of(call), error);
}

static bool has_inflated(struct crash_call *call)
{
	return !info_of(call).is_thin && has_new_parent(call);
}

static void apply_inflate(struct crash_call *call)
{
	struct crash_volume *volume = call->held[0];

	SIM_EVENT("inflate", "%s", volume->name);
	volume->parent = NULL;
	volume->outside = NULL;
	volume->is_thin = false;
	volume->thickened_at = crash_now();
}

static bool prepare_decouple(struct crash_call *call)
{
	if (!hold_with_parent(call, is_clone))
		return false;
	if (call->held[0]->outside) {
		call->needed_bytes = crash_volume_bytes(call->held[0]) + 1;
		mark_all(call->held[0], CRASH_TOUCHED, 0);
	}
	return true;
}

static int run_decouple(struct crash_call *call, struct weft_error *error)
{
	return weft_volume_decouple(object_of(call), error);
}

static bool has_decoupled(struct crash_call *call)
{
	return !crash_has_parent(call->held[0], call->held[0]->parent, call->held[0]->outside);
}

static void apply_decouple(struct crash_call *call)
{
	if (call->held[0]->outside) {
		SIM_EVENT("decouple from an outside bdev", "%s", call->held[0]->name);
		apply_inflate(call);
	} else {
		SIM_EVENT("decouple", "%s", call->held[0]->name);
		crash_volume_skip_parent(call->held[0]);
	}
}

/* What it reads afterwards follows from what it read before, so that must be beyond doubt. */
static bool prepare_set_parent(struct crash_call *call)
{
	if (!hold_with_parent(call, is_thin_leaf))
		return false;

	struct crash_volume *volume = call->held[0];

	if (sim_one_in(3))
		call->outside = &story.outsides[sim_below(CRASH_OUTSIDES)];
	else
		call->parent = hold_one(call, is_fixed_snapshot);
	if (call->outside ? call->outside == volume->outside
			  : !call->parent || crash_volume_bytes(call->parent) != crash_volume_bytes(volume))
		return false;
	call->needed_bytes = crash_volume_bytes(volume) + 1;
	crash_export_drain(&volume->export);
	if (!crash_settle() || !crash_cover(volume, WEFT_BDEV_FLUSH) || !crash_cover(volume, WEFT_BDEV_READ))
		return false;
	crash_content_fix(&volume->export.content);
	return true;
}

static int run_set_parent(struct crash_call *call, struct weft_error *error)
{
	if (call->outside)
		return weft_volume_set_parent_bdev(object_of(call), call->outside->disk.bdev, error);
	return weft_volume_set_parent(object_of(call), crash_find(call->parent->name), error);
}

static void apply_set_parent(struct crash_call *call)
{
	struct crash_volume *volume = call->held[0];
	struct crash_content *content = &volume->export.content;

	for (uint64_t i = 0; i < content->sectors; i++) {
		uint32_t was = crash_content_get(content, i),
			 new = crash_inherited(call->parent, call->outside, i);
		bool may_be_cut_off = volume->has_shrunk && was == CRASH_ZEROES;
		bool may_inherit =
			may_be_cut_off || was == crash_inherited(volume->parent, volume->outside, i);
		bool may_stay = may_be_cut_off || volume->marks[i] & CRASH_TOUCHED;

		crash_content_set(content, i, may_stay ? was : new, may_inherit ? new : was);
	}
	if (call->outside)
		SIM_EVENT("set an outside parent", "%s", call->outside->disk.name);
	else
		SIM_EVENT("set parent", "%s", call->parent->name);
	volume->parent = call->parent;
	volume->outside = call->outside;
	volume->is_fixed = false;
	volume->has_shrunk |= call->outside && call->outside->disk.size_bytes > crash_volume_bytes(volume);
}

/* ---- The store ---- */

static bool prepare_rename_store(struct crash_call *call)
{
	crash_new_name(call->name);
	return crash_is_first_operator();
}

static int run_rename_store(struct crash_call *call, struct weft_error *error)
{
	return weft_store_rename(story.store, call->name, error);
}

static bool has_renamed_store(struct crash_call *call)
{
	return weft_store_find(call->name);
}

static void apply_rename_store(struct crash_call *call)
{
	SIM_EVENT("rename the store", "%s", call->name);
	memcpy(story.name, call->name, sizeof(call->name));
}

static bool prepare_grow(struct crash_call *call)
{
	uint64_t least = story.base.size_bytes + 3 * story.cluster_bytes + (256 << 10);
	uint64_t size_bytes = least + sim_below(64) * story.base.block_size;

	if (!crash_is_first_operator() || story.has_grown || size_bytes > story.base.most_bytes)
		return false;
	crash_disk_grow(&story.base, size_bytes);
	return true;
}

static int run_grow(struct crash_call *call, struct weft_error *error)
{
	return weft_store_grow(story.store, error);
}

static bool has_grown(struct crash_call *call)
{
	return weft_store_get_info(story.store).total_clusters != story.total_clusters;
}

static void apply_grow(struct crash_call *call)
{
	SIM_EVENT("grow the store", "to %llu bytes", (unsigned long long)story.base.size_bytes);
	story.has_grown = true;
}

/* ---- What is no change of the catalog, and is over once it has been prepared ---- */

/* Spans become runs only if they are written whole, and stay so only if they are then left alone. */
static bool fill(struct crash_call *call)
{
	if (hold_one(call, is_writable)) {
		call->held[0]->export.is_cold = story.plot != CRASH_PLOT_LONG && !sim_one_in(3);
		crash_export_cover(&call->held[0]->export, WEFT_BDEV_WRITE);
	}
	return false;
}

static bool list_changes(struct crash_call *call)
{
	const struct crash_volume *newer = hold_one(call, is_fixed), *older = NULL;

	if (!newer)
		return false;
	if (newer->parent && newer->parent->is_fixed && sim_one_in(2))
		older = hold(call, newer->parent);
	else if (!sim_one_in(4))
		older = hold_one(call, is_fixed);
	SIM_EVENT("list changes", "from %s to %s", older ? older->name : "zeroes", newer->name);
	crash_check_changes(newer, older);
	return false;
}

static const struct crash_call_kind kinds[] = {
	{ "create", 8, prepare_create, run_create, has_made, apply_create },
	{ "snapshot", 16, prepare_snapshot, run_snapshot, has_made, apply_snapshot, snapshot_crashed,
	  snapshot_ended },
	{ "clone", 8, prepare_clone, run_clone, has_made, apply_clone },
	{ "clone_bdev", 2, prepare_clone_bdev, run_clone_bdev, has_made, apply_clone_bdev },
	{ "delete", 16, prepare_delete, run_delete, has_deleted, apply_delete },
	{ "resize", 6, prepare_resize, run_resize, has_resized, apply_resize },
	{ "rename", 2, prepare_rename, run_rename, has_renamed, apply_rename },
	{ "set_read_only", 1, prepare_set_read_only, run_set_read_only, has_set_read_only,
	  apply_set_read_only, NULL, set_read_only_ended },
	{ "roll_back", 4, prepare_roll_back, run_roll_back, has_rolled_back, apply_roll_back },
	{ "inflate", 3, prepare_inflate, run_inflate, has_inflated, apply_inflate },
	{ "decouple", 4, prepare_decouple, run_decouple, has_decoupled, apply_decouple },
	{ "set_parent", 4, prepare_set_parent, run_set_parent, has_new_parent, apply_set_parent },
	{ "rename_store", 1, prepare_rename_store, run_rename_store, has_renamed_store, apply_rename_store },
	{ "grow", 1, prepare_grow, run_grow, has_grown, apply_grow },
	{ "fill", 3, fill },
	{ "list_changes", 5, list_changes },
};

const struct crash_call_kind *crash_choose_call(void)
{
	const struct crash_call_kind *kind = kinds, *const create = &kinds[0], *const snapshot = &kinds[1];
	unsigned total = 0, writable = 0;

	crash_for_each_volume(volume)
		writable += is_writable(volume);
	if (!writable && has_room_for_more())
		return create;
	if (story.plot == CRASH_PLOT_CHAIN && has_room_for_more() && !sim_one_in(6))
		return snapshot;
	for (size_t i = 0; i < WEFT_COUNT_OF(kinds); i++)
		total += kinds[i].weight;
	for (unsigned left = sim_below(total); left >= kind->weight; kind++)
		left -= kind->weight;
	return kind;
}
