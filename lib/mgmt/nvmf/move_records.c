#include "mgmt/nvmf/move_records.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "bdev/volume/volume.h"
#include "handover/inheritance.h"
#include "handover/parcel.h"
#include "mgmt/model/change.h"
#include "mgmt/model/dispatch.h"
#include "mgmt/model/trust.h"
#include "mgmt/nvmf/move_file.h"
#include "util/log.h"

#define IN_MEMORY "memory "
#define OR_FORGET "or use this one for other data after nvmf_forget_move"

struct weft_move_record {
	struct weft_list link;
	unsigned holds;
	bool is_being_saved, may_have_file;
	bool is_described; /* in the latest handover */
	struct weft_move_file file;
};

static struct weft_list records = WEFT_LIST_INIT(records);

/* ---- Knowing storage again ---- */

static void take_first(struct weft_bdev *base, void *first)
{
	*(struct weft_bdev **)first = *(struct weft_bdev **)first ?: base;
}

/* A script may give a stacked bdev another UUID at each start, but hardly another name and other disks. */
static struct weft_move_side side_of(struct weft_bdev *bdev)
{
	const struct weft_bdev_info *info = weft_bdev_get_info(bdev);
	struct weft_move_side side = { 0 };
	struct weft_bdev *bottom = bdev;

	for (struct weft_bdev *base = NULL;
	     !weft_volume_of(bottom) && weft_bdev_visit_bases(bottom, take_first, &base) && base; base = NULL)
		bottom = base;

	const struct weft_bdev_info *disk = weft_bdev_get_info(bottom);
	const char *storage = weft_volume_of(bottom) ? disk->name : disk->storage ?: "";

	snprintf(side.bdev, sizeof(side.bdev), "%s", weft_bdev_alias(bdev) ?: info->name);
	if (weft_bdev_is_in_memory(bdev)) {
		snprintf(side.storage, sizeof(side.storage), IN_MEMORY "%s", info->name);
	} else if (bottom == bdev && storage[0]) {
		snprintf(side.storage, sizeof(side.storage), "%s", storage);
	} else {
		snprintf(side.storage, sizeof(side.storage), "%s on %s", info->name, storage);
		side.uuid = info->uuid;
	}
	return side;
}

static bool is_in_memory(const struct weft_move_side *side)
{
	return weft_uuid_is_zero(&side->uuid) && strncmp(side->storage, IN_MEMORY, strlen(IN_MEMORY)) == 0;
}

static bool is_same(const struct weft_move_side *a, const struct weft_move_side *b)
{
	return a->bdev[0] && (weft_bdev_is_same_storage(a->storage, b->storage) ||
			      (!weft_uuid_is_zero(&a->uuid) && weft_uuid_equal(&a->uuid, &b->uuid)));
}

static const struct weft_move_side *find_former(const struct weft_move_file *file,
						const struct weft_move_side *side)
{
	for (unsigned i = 0; i < file->former_count; i++) {
		if (is_same(&file->former[i], side))
			return &file->former[i];
	}
	return NULL;
}

static void drop_former(struct weft_move_file *file, const struct weft_move_side *former)
{
	if (!former)
		return;

	size_t index = (size_t)(former - file->former);

	memmove(&file->former[index], former + 1, (--file->former_count - index) * sizeof(*former));
}

/* ---- One record ---- */

static struct weft_move_record *add_record(void)
{
	struct weft_move_record *record = calloc(1, sizeof(*record));

	if (record)
		weft_list_append(&records, &record->link);
	return record;
}

static int take_file(const struct weft_move_file *file, struct weft_error *error)
{
	struct weft_move_record *record = add_record();

	if (!record)
		return weft_fail(error, -ENOMEM, "there is no memory for the records of moves");
	record->file = *file;
	record->may_have_file = true;
	return 0;
}

int weft_move_records_load(struct weft_error *error)
{
	return weft_is_taking_over() ? 0 : weft_move_files_read(take_file, error);
}

void weft_move_records_clear(void)
{
	weft_list_for_each_safe(record, &records, struct weft_move_record, link)
		free(record);
	weft_list_init(&records);
}

struct weft_move_record *weft_move_record_begin(const struct weft_ns *ns, struct weft_bdev *destination)
{
	const struct weft_move_side disk = side_of(ns->opts.bdev);
	struct weft_move_record *record = NULL;

	weft_list_for_each(each, &records, struct weft_move_record, link) {
		if (!each->holds && each->file.nsid == ns->opts.nsid && is_same(&each->file.disk, &disk) &&
		    strcmp(each->file.nqn, ns->subsystem->nqn) == 0 &&
		    (!is_in_memory(&disk) || weft_uuid_equal(&each->file.uuid, &ns->opts.uuid)))
			record = each;
	}
	if (!record && (record = add_record()))
		weft_uuid_generate(&record->file.name);
	if (!record)
		return NULL;

	struct weft_move_file *file = &record->file;

	record->holds++;
	snprintf(file->nqn, sizeof(file->nqn), "%s", ns->subsystem->nqn);
	file->nsid = ns->opts.nsid;
	file->uuid = ns->opts.uuid;
	memcpy(file->nguid.bytes, ns->opts.nguid, sizeof(file->nguid.bytes));
	file->num_blocks = ns->blocks;
	file->block_size = 1U << ns->block_shift;
	file->disk = disk;
	file->destination = side_of(destination);
	file->is_left_to_state = false;
	return record;
}

void weft_move_record_leave_to_state(struct weft_move_record *record)
{
	record->file.is_left_to_state = true;
}

/* The first that was a source is the one that a script is most likely to name, so it always stays. */
static void add_former(struct weft_move_file *file, const struct weft_move_side *side)
{
	if (is_in_memory(side) || find_former(file, side))
		return;
	for (unsigned i = 0; i < file->former_count && file->former_count == WEFT_MOVE_FORMER_MAX; i++) {
		if (file->former[i].is_partial)
			drop_former(file, &file->former[i]);
	}
	if (file->former_count == WEFT_MOVE_FORMER_MAX)
		drop_former(file, &file->former[1]);
	file->former[file->former_count++] = *side;
}

void weft_move_record_end(struct weft_move_record *record, enum weft_move_extent extent)
{
	struct weft_move_file *file = &record->file;

	if (extent == WEFT_MOVED_ALL) {
		drop_former(file, find_former(file, &file->destination));
		add_former(file, &file->disk);
		file->disk = file->destination;
		file->has_moved = !is_in_memory(&file->disk);
	} else if (extent == WEFT_MOVED_PART) {
		file->destination.is_partial = true;
		add_former(file, &file->destination);
	}
	file->destination = (struct weft_move_side){ 0 };
	file->is_left_to_state = false;
}

/* Only a saved state brings back a namespace that is in memory. */
static bool needs_file(const struct weft_move_file *file)
{
	bool lasts = weft_keeper || !is_in_memory(&file->disk) || !is_in_memory(&file->destination);

	return file->former_count || file->has_moved || (file->destination.bdev[0] && lasts);
}

static bool is_at_rest(void *record)
{
	return !((struct weft_move_record *)record)->is_being_saved;
}

int weft_move_record_save(struct weft_move_record *record, struct weft_error *error)
{
	weft_admin_wait_until(is_at_rest, record);

	const struct weft_move_file file = record->file;
	bool is_needed = needs_file(&file);

	if (!is_needed && !record->may_have_file)
		return 0;
	record->is_being_saved = true;
	weft_admin_unlock();

	int rc = is_needed ? weft_move_file_write(&file, error) : weft_move_file_delete(&file, error);

	weft_admin_lock();
	record->is_being_saved = false;
	record->may_have_file = is_needed || rc;
	return rc;
}

void weft_move_record_release(struct weft_move_record *record)
{
	if (--record->holds || record->may_have_file)
		return;
	weft_list_remove(&record->link);
	free(record);
}

/* ---- A handover ---- */

void weft_move_record_pack(struct weft_parcel *out, const struct weft_move_record *record)
{
	struct weft_buffer text = { 0 };

	weft_move_file_encode(&text, &record->file);
	if (text.failed)
		weft_parcel_fail(out, -ENOMEM, "there is no memory for the record of a move");
	weft_note_begin(out, "record");
	weft_note_put_bytes(out, "uuid", &record->file.name, sizeof(record->file.name));
	weft_note_put_number(out, "may_have_file", record->may_have_file);
	weft_note_put_bytes(out, "content", text.data, text.size);
	weft_note_end(out);
	weft_buffer_clear(&text);
}

void weft_move_records_describe(struct weft_parcel *out)
{
	weft_list_for_each(record, &records, struct weft_move_record, link) {
		record->is_described = !record->holds;
		if (record->is_described)
			weft_move_record_pack(out, record);
	}
}

void weft_move_records_pack(struct weft_parcel *out)
{
	weft_list_for_each(record, &records, struct weft_move_record, link) {
		if (!record->is_described && !record->holds)
			weft_move_record_pack(out, record);
	}
}

struct weft_move_record *weft_move_record_unpack(struct weft_note note, struct weft_error *error)
{
	struct weft_move_record *record = add_record();
	size_t size;
	const char *text = weft_note_bytes(note, "content", &size);

	if (!record) {
		weft_fail(error, -ENOMEM, "there is no memory for the records of moves");
		return NULL;
	}
	record->holds = 1;
	record->may_have_file = weft_note_number(note, "may_have_file", 1);
	weft_note_copy_bytes(note, "uuid", &record->file.name, sizeof(record->file.name));
	return weft_move_file_parse(&record->file, "a record in the handover", text ?: "", size, error)
		       ? NULL
		       : record;
}

int weft_move_records_inherit(struct weft_note note, struct weft_error *error)
{
	weft_note_for_each(each, note, "record") {
		struct weft_move_record *record = weft_move_record_unpack(each, error);

		if (!record)
			return error->code;
		weft_move_record_release(record);
	}
	return 0;
}

/* ---- Exporting ---- */

static bool has_part_of_copy(const struct weft_move_record *record, const struct weft_move_side *side)
{
	return is_same(&record->file.destination, side) && !is_in_memory(side);
}

static bool has_moved_to(const struct weft_move_record *record, const struct weft_move_side *side)
{
	return record->file.has_moved && is_same(&record->file.disk, side);
}

static bool bars(const struct weft_move_record *record, const struct weft_move_side *side)
{
	return find_former(&record->file, side) || (has_part_of_copy(record, side) && !record->holds);
}

static struct weft_move_record *find_restricting(const struct weft_move_side *side,
						 const struct weft_move_record *except)
{
	weft_list_for_each(record, &records, struct weft_move_record, link) {
		if (record != except && (bars(record, side) || has_moved_to(record, side)))
			return record;
	}
	return NULL;
}

bool weft_move_records_have(const char *nqn, const struct weft_uuid *uuid)
{
	weft_list_for_each(record, &records, struct weft_move_record, link) {
		const struct weft_move_file *file = &record->file;

		if (strcmp(file->nqn, nqn) == 0 && weft_uuid_equal(&file->uuid, uuid) &&
		    (file->has_moved || (file->former_count && is_in_memory(&file->disk))))
			return true;
	}
	return false;
}

int weft_move_records_forget(struct weft_bdev *bdev, const struct weft_move_record *kept,
			     struct weft_error *error)
{
	const struct weft_move_side side = side_of(bdev);

	for (struct weft_move_record *record; (record = find_restricting(&side, kept));) {
		const struct weft_move_file before = record->file;
		bool is_moving = record->holds++;

		drop_former(&record->file, find_former(&record->file, &side));
		record->file.has_moved &= !has_moved_to(record, &side);
		if (!is_moving && has_part_of_copy(record, &side))
			weft_move_record_end(record, WEFT_MOVED_NOTHING);

		int rc = weft_move_record_save(record, error);

		/* So that the next try saves it. One that is moving will be saved anyway. */
		if (rc && !is_moving)
			record->file = before;
		weft_move_record_release(record);
		if (rc)
			return rc;
	}
	return 0;
}

struct identifiers {
	char text[sizeof("uuid  and nguid ") + 2 * (size_t)WEFT_UUID_TEXT_SIZE];
};

static struct identifiers identifiers_of(const struct weft_move_file *file)
{
	struct identifiers both;
	char uuid[WEFT_UUID_TEXT_SIZE], nguid[2 * sizeof(file->nguid.bytes) + 1];
	bool has_nguid = !weft_uuid_is_zero(&file->nguid);

	weft_uuid_format(&file->uuid, uuid);
	for (size_t i = 0; i < sizeof(file->nguid.bytes); i++)
		snprintf(nguid + 2 * i, 3, "%02X", file->nguid.bytes[i]);
	snprintf(both.text, sizeof(both.text), "uuid %s and %s%s", uuid, has_nguid ? "nguid " : "no_nguid",
		 has_nguid ? nguid : "");
	return both;
}

static int refuse(const struct weft_move_file *file, const struct weft_move_side *side,
		  struct weft_error *error)
{
	const struct weft_move_side *former = find_former(file, side);

	if (!former || former->is_partial)
		return weft_fail(
			error, -ESTALE,
			"bdev %.80s has only part of namespace %" PRIu32
			" of %s, whose move to it did not complete: export bdev %.80s instead, " OR_FORGET,
			side->bdev, file->nsid, file->nqn, file->disk.bdev);
	return weft_fail(error, -ESTALE,
			 "bdev %.80s is stale, as namespace %" PRIu32
			 " of %s has moved to bdev %.80s: export that instead, with %s, " OR_FORGET,
			 side->bdev, file->nsid, file->nqn, file->disk.bdev, identifiers_of(file).text);
}

static bool gives_identifiers(const struct weft_params_namespace *ns, const struct weft_bdev *bdev,
			      const struct weft_move_file *file)
{
	const struct weft_uuid *own = &weft_bdev_get_info(bdev)->uuid;
	bool has_own_nguid = !ns->no_nguid && weft_is_zero(ns->nguid, sizeof(ns->nguid));

	return weft_uuid_equal(weft_uuid_is_zero(&ns->uuid) ? own : &ns->uuid, &file->uuid) &&
	       memcmp(has_own_nguid ? own->bytes : ns->nguid, file->nguid.bytes, sizeof(ns->nguid)) == 0;
}

/* Under other identifiers its hosts would lose it, and those of the disk that it was before would get it. */
static int check_export(const struct weft_params_namespace *ns, const struct weft_bdev *bdev,
			const struct weft_move_side *side, const struct weft_move_record *unfinished,
			struct weft_error *error)
{
	weft_list_for_each(record, &records, struct weft_move_record, link) {
		const struct weft_move_file *file = &record->file;

		if (record != unfinished && bars(record, side))
			return refuse(file, side, error);
		if (has_moved_to(record, side) && !gives_identifiers(ns, bdev, file) &&
		    !weft_fleeting_is_renewing())
			return weft_fail(error, -ESTALE,
					 "namespace %" PRIu32
					 " of %s has moved to bdev %.80s: export it with %s, " OR_FORGET,
					 file->nsid, file->nqn, side->bdev, identifiers_of(file).text);
	}
	return 0;
}

/* Until a move's end is stored, a crash could undo it. */
static bool is_settled(void *name)
{
	struct weft_bdev *bdev = weft_bdev_find(name);

	if (!bdev || weft_bdev_is_open(bdev))
		return true;

	const struct weft_move_side side = side_of(bdev);

	weft_list_for_each(record, &records, struct weft_move_record, link) {
		if (record->holds &&
		    (is_same(&record->file.disk, &side) || is_same(&record->file.destination, &side)))
			return false;
	}
	return true;
}

static bool is_chosen_by_state(const struct weft_move_file *file, const char *nqn,
			       const struct weft_move_side *side)
{
	const struct weft_object *restored = weft_model_restoring();

	return file->is_left_to_state && weft_keeper && restored && !restored->is_new &&
	       is_same(&file->destination, side) && strcmp(file->nqn, nqn) == 0;
}

static struct weft_move_record *find_unfinished(const char *nqn, const struct weft_move_side *side)
{
	weft_list_for_each(record, &records, struct weft_move_record, link) {
		const struct weft_move_file *file = &record->file;
		bool is_source =
			is_same(&file->disk, side) && (!is_in_memory(side) || strcmp(file->nqn, nqn) == 0);

		if (!record->holds && file->destination.bdev[0] &&
		    (is_source || is_chosen_by_state(file, nqn, side)))
			return record;
	}
	return NULL;
}

/* If it cannot be saved, the next start settles it in the same way. */
static void settle(struct weft_move_record *record, const struct weft_move_side *side,
		   struct weft_unfinished_move *unfinished)
{
	const struct weft_move_file *file = &record->file;
	struct weft_error error;

	*unfinished = (struct weft_unfinished_move){ .nsid = file->nsid,
						     .total_bytes = file->num_blocks * file->block_size,
						     .has_moved = !is_same(&file->disk, side) };
	memcpy(unfinished->nqn, file->nqn, sizeof(unfinished->nqn));
	memcpy(unfinished->source, file->disk.bdev, sizeof(unfinished->source));
	memcpy(unfinished->destination, file->destination.bdev, sizeof(unfinished->destination));
	record->holds++;
	weft_move_record_end(record, unfinished->has_moved ? WEFT_MOVED_ALL : WEFT_MOVED_PART);
	if (weft_move_record_save(record, &error))
		weft_log(WEFT_LOG_WARNING, "%s", error.text);
	weft_move_record_release(record);
}

int weft_move_records_admit(struct weft_rpc_call *call,
			    const struct weft_params_nvmf_subsystem_add_ns *params,
			    struct weft_unfinished_move *unfinished)
{
	const char *bdev_name = params->namespace.bdev_name;

	unfinished->nqn[0] = '\0';
	if (weft_list_empty(&records) || weft_is_taking_over())
		return 0;
	if (!weft_dispatch_wait(call, is_settled, (void *)bdev_name, WEFT_REMOVAL_TIMEOUT_MS))
		return weft_fail(&call->error, -EBUSY,
				 "the end of a move from or to bdev %.255s has yet to be stored: "
				 "nvmf_subsystem_get_moves says why",
				 bdev_name);

	struct weft_bdev *bdev = weft_bdev_find(bdev_name);

	if (!bdev || weft_bdev_is_open(bdev))
		return 0;

	const struct weft_move_side side = side_of(bdev);
	struct weft_move_record *record = find_unfinished(params->nqn, &side);

	if (check_export(&params->namespace, bdev, &side, record, &call->error))
		return call->error.code;
	if (record)
		settle(record, &side, unfinished);
	return 0;
}
