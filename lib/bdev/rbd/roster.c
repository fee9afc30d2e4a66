#include "bdev/rbd/roster.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "util/common.h"

#define GATEWAY_PREFIX "gateway."
#define EXPORT_PREFIX "reservation."

enum {
	PAGE_ENTRIES = 1024
};

struct weft_roster_key weft_roster_gateway_key(uint64_t gateway)
{
	struct weft_roster_key key;

	snprintf(key.text, sizeof(key.text), GATEWAY_PREFIX "%016" PRIx64, gateway);
	return key;
}

struct weft_roster_key weft_roster_export_key(const struct weft_uuid *uuid)
{
	struct weft_roster_key key = { EXPORT_PREFIX };

	weft_uuid_format(uuid, key.text + strlen(EXPORT_PREFIX));
	return key;
}

const struct weft_roster_entry *weft_roster_find(const struct weft_roster *roster, struct weft_roster_key key)
{
	weft_roster_for_each(entry, roster) {
		if (strcmp(entry->key.text, key.text) == 0)
			return entry;
	}
	return NULL;
}

bool weft_roster_has_gateways(const struct weft_roster *roster)
{
	weft_roster_for_each(entry, roster) {
		if (entry->gateway)
			return true;
	}
	return false;
}

bool weft_roster_has_lasting_records(const struct weft_roster *roster)
{
	weft_roster_for_each(entry, roster) {
		const struct weft_export_record *record = entry->record;

		if (!entry->gateway &&
		    (entry->size < sizeof(*record) || record->version != WEFT_EXPORT_RECORD_VERSION ||
		     record->outlasts_gateways))
			return true;
	}
	return false;
}

static int fail_to(const char *verb, const struct weft_roster *roster, int status, struct weft_error *error)
{
	return weft_fail(error, status, "cannot %s the Ceph object %s: %s", verb, roster->object,
			 status == -EPERM ? "the user needs the capability `osd 'profile rbd'` on its pool"
					  : weft_ceph_strerror(status));
}

int weft_roster_reject(const struct weft_roster *roster, struct weft_roster_key key, const char *fault,
		       struct weft_error *error)
{
	return weft_fail(error, -EILSEQ,
			 "the record %s in the Ceph object %s cannot be used: %s; if no newer weft wrote it, "
			 "delete it with `rados rmomapkey`",
			 key.text, roster->object, fault);
}

int weft_roster_open(struct weft_roster *roster, rados_t rados, int64_t pool_id, const char *image_id,
		     struct weft_error *error)
{
	int status = weft_ceph.rados_ioctx_create2(rados, pool_id, &roster->pool);

	snprintf(roster->object, sizeof(roster->object), "weft_gateways.%s", image_id);
	if (status < 0)
		return fail_to("open", roster, status, error);
	/* Deallocation is the way out of a full pool, and it needs gateways that can join and fence. */
	weft_ceph.rados_set_pool_full_try(roster->pool);
	return 0;
}

static void forget(struct weft_roster *roster)
{
	for (unsigned i = 0; i < roster->count; i++)
		free(roster->entries[i].record);
	free(roster->entries);
	roster->entries = NULL;
	roster->count = 0;
	roster->revision = 0;
}

void weft_roster_close(struct weft_roster *roster)
{
	forget(roster);
	if (roster->pool)
		weft_ceph.rados_ioctx_destroy(roster->pool);
	roster->pool = NULL;
}

/* ---- Reading ---- */

static int identify_gateway(const struct weft_roster *roster, struct weft_roster_entry *entry,
			    struct weft_error *error)
{
	const char *fault = weft_gateway_record_fault(entry->record, entry->size);

	entry->gateway = strtoull(entry->key.text + strlen(GATEWAY_PREFIX), NULL, 16);
	if (!entry->gateway || strcmp(weft_roster_gateway_key(entry->gateway).text, entry->key.text) != 0)
		fault = fault ?: "its key is malformed";
	return fault ? weft_roster_reject(roster, entry->key, fault, error) : 0;
}

static int add_entry(struct weft_roster *roster, const char *key, const char *record, size_t size,
		     struct weft_error *error)
{
	if (roster->count == WEFT_ROSTER_ENTRIES_MAX)
		return weft_fail(error, -EILSEQ,
				 "the Ceph object %s has more than %d records, which is the limit",
				 roster->object, WEFT_ROSTER_ENTRIES_MAX);

	struct weft_roster_entry *entries = realloc(roster->entries, (roster->count + 1) * sizeof(*entries));
	void *copy = entries ? malloc(size ?: 1) : NULL;

	roster->entries = entries ?: roster->entries;
	if (!copy)
		return fail_to("read", roster, -ENOMEM, error);

	struct weft_roster_entry *entry = &entries[roster->count++];

	*entry = (struct weft_roster_entry){ .record = size ? memcpy(copy, record, size) : copy,
					     .size = size };
	if (snprintf(entry->key.text, sizeof(entry->key.text), "%s", key) >= (int)sizeof(entry->key.text))
		return weft_roster_reject(roster, entry->key, "its key is too long", error);
	return strncmp(key, GATEWAY_PREFIX, strlen(GATEWAY_PREFIX)) == 0
		       ? identify_gateway(roster, entry, error)
		       : 0;
}

static int add_entries(struct weft_roster *roster, rados_omap_iter_t page, struct weft_error *error)
{
	char *key, *record;
	size_t key_length, size;

	while (weft_ceph.rados_omap_get_next2(page, &key, &record, &key_length, &size) == 0 && key) {
		if (add_entry(roster, key, record, size, error))
			return error->code;
	}
	return 0;
}

/* Starts again if the object has changed since the last page. */
static int read_page(struct weft_roster *roster, unsigned char *has_more, struct weft_error *error)
{
	rados_read_op_t op = weft_ceph.rados_create_read_op();
	const char *after = roster->count ? roster->entries[roster->count - 1].key.text : "";
	rados_omap_iter_t page;
	int unused;

	weft_ceph.rados_read_op_omap_get_vals2(op, after, "", PAGE_ENTRIES, &page, has_more, &unused);

	int status = weft_ceph.rados_read_op_operate(op, roster->pool, roster->object, 0);
	uint64_t revision = weft_ceph.rados_get_last_version(roster->pool);

	if (status == -ENOENT || (status == 0 && roster->count && revision != roster->revision)) {
		forget(roster);
		*has_more = status == 0;
		status = 0;
	} else if (status < 0) {
		fail_to("read", roster, status, error);
	} else {
		roster->revision = revision;
		status = add_entries(roster, page, error);
	}
	weft_ceph.rados_omap_get_end(page);
	weft_ceph.rados_release_read_op(op);
	return status;
}

int weft_roster_read(struct weft_roster *roster, struct weft_error *error)
{
	struct weft_roster fresh = { .pool = roster->pool };

	memcpy(fresh.object, roster->object, sizeof(fresh.object));
	for (unsigned char has_more = true; has_more;) {
		if (read_page(&fresh, &has_more, error)) {
			forget(&fresh);
			return error->code;
		}
	}
	forget(roster);
	roster->revision = fresh.revision;
	roster->count = fresh.count;
	roster->entries = fresh.entries;
	return 0;
}

/* ---- Writing ---- */

static int operate(const struct weft_roster *roster, rados_write_op_t op)
{
	int status = weft_ceph.rados_write_op_operate(op, roster->pool, roster->object, NULL, 0);

	weft_ceph.rados_release_write_op(op);
	return status;
}

static rados_write_op_t begin_if_unchanged(const struct weft_roster *roster)
{
	rados_write_op_t op = weft_ceph.rados_create_write_op();

	if (roster->revision)
		weft_ceph.rados_write_op_assert_version(op, roster->revision);
	else
		weft_ceph.rados_write_op_create(op, LIBRADOS_CREATE_EXCLUSIVE, NULL);
	return op;
}

static int end_if_unchanged(const struct weft_roster *roster, rados_write_op_t op, struct weft_error *error)
{
	int status = operate(roster, op);

	if (status == -EOVERFLOW || status == -EEXIST || (status == -ENOENT && roster->revision))
		status = -ERANGE;
	return status < 0 ? fail_to("write", roster, status, error) : 0;
}

static void set_record(rados_write_op_t op, struct weft_roster_key key, const char *bytes, size_t size)
{
	const char *name = key.text;
	size_t name_length = strlen(name);

	weft_ceph.rados_write_op_omap_set2(op, &name, &bytes, &name_length, &size, 1);
}

static void remove_record(rados_write_op_t op, struct weft_roster_key key)
{
	const char *name = key.text;
	size_t name_length = strlen(name);

	weft_ceph.rados_write_op_omap_rm_keys2(op, &name, &name_length, 1);
}

int weft_roster_put(struct weft_roster *roster, struct weft_roster_key key, const void *record, size_t size,
		    struct weft_error *error)
{
	rados_write_op_t op = begin_if_unchanged(roster);

	set_record(op, key, record, size);
	return end_if_unchanged(roster, op, error);
}

int weft_roster_replace(struct weft_roster *roster, uint64_t old_gateway, uint64_t new_gateway,
			const struct weft_gateway_record *record, struct weft_error *error)
{
	rados_write_op_t op = begin_if_unchanged(roster);

	remove_record(op, weft_roster_gateway_key(old_gateway));
	set_record(op, weft_roster_gateway_key(new_gateway), (const char *)record,
		   weft_gateway_record_size(record->export_count));
	return end_if_unchanged(roster, op, error);
}

/* The OSD checks the capability before it finds that this is no revision. */
int weft_roster_check_right(struct weft_roster *roster, struct weft_error *error)
{
	rados_write_op_t op = weft_ceph.rados_create_write_op();

	weft_ceph.rados_write_op_assert_version(op, UINT64_MAX);
	remove_record(op, weft_roster_gateway_key(0));

	int status = operate(roster, op);

	return status < 0 && status != -EOVERFLOW && status != -ENOENT
		       ? fail_to("write", roster, status, error)
		       : 0;
}

int weft_roster_delete(struct weft_roster *roster, struct weft_error *error)
{
	rados_write_op_t op = begin_if_unchanged(roster);

	weft_ceph.rados_write_op_remove(op);
	return end_if_unchanged(roster, op, error);
}

int weft_roster_strike(struct weft_roster *roster, uint64_t gateway, struct weft_error *error)
{
	rados_write_op_t op = weft_ceph.rados_create_write_op();

	remove_record(op, weft_roster_gateway_key(gateway));

	int status = operate(roster, op);

	return status < 0 && status != -ENOENT ? fail_to("write", roster, status, error) : 0;
}
