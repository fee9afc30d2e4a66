#include "bdev/volume/spdk_blob.h"

#include <errno.h>
#include <inttypes.h>

#include "util/common.h"

enum {
	EXTENT_PAGE_CLUSTERS = 512,
};

enum descriptor_type {
	PADDING,
	RUNS,
	ATTRIBUTE,
	FLAGS,
	INTERNAL_ATTRIBUTE,
	EXTENT_TABLE,
	EXTENT_PAGE,
};

enum {
	FEATURE_THIN = 1 << 0,
	FEATURE_OUTSIDE_PARENT = 1 << 3,
	KNOWN_FEATURES = 0xf,
	READ_ONLY = 1 << 0,
	CLEAR_METHOD = 0x3, /* in the order of enum weft_clear_method */
};

struct bytes {
	const uint8_t *start;
	size_t size;
};

struct descriptor {
	struct weft_spdk_reader *reader;
	uint32_t page;
	uint8_t type;
	struct bytes body;
};

/* Copies from the front. False if there are too few. */
static bool take(struct bytes *bytes, void *value, size_t size)
{
	if (size > bytes->size)
		return false;
	memcpy(value, bytes->start, size);
	bytes->start += size;
	bytes->size -= size;
	return true;
}

static bool equals(struct bytes bytes, const char *text)
{
	return bytes.size == strlen(text) && memcmp(bytes.start, text, bytes.size) == 0;
}

static bool take_id(struct bytes value, uint64_t *id)
{
	return take(&value, id, sizeof(*id)) && value.size == 0 && *id;
}

static bool take_text(struct bytes value, char *text, size_t size)
{
	return value.size <= size && memchr(value.start, 0, value.size) && take(&value, text, value.size);
}

static bool take_uuid(struct bytes value, struct weft_uuid *uuid)
{
	char text[WEFT_UUID_TEXT_SIZE];

	return take_text(value, text, sizeof(text)) && weft_uuid_parse(uuid, text);
}

static int refuse_bad(const struct descriptor *descriptor, const char *what)
{
	return weft_spdk_refuse(descriptor->reader, -EILSEQ, "metadata page %" PRIu32 " has a bad %s",
				descriptor->page, what);
}

static int refuse_unknown(const struct descriptor *descriptor, const char *what)
{
	return weft_spdk_refuse(descriptor->reader, -ENOTSUP, "metadata page %" PRIu32 " has an unknown %s",
				descriptor->page, what);
}

/* Returns 1 if it found one, and 0 at the end of the page. */
static int next_descriptor(struct bytes *rest, struct descriptor *descriptor)
{
	uint32_t length = 0;

	if (!take(rest, &descriptor->type, 1) || !take(rest, &length, sizeof(length)) ||
	    (descriptor->type == PADDING && length == 0))
		return 0;
	if (length > rest->size)
		return refuse_bad(descriptor, "length of a descriptor");
	descriptor->body = (struct bytes){ rest->start, length };
	rest->start += length;
	rest->size -= length;
	return 1;
}

static int parse_flags(struct descriptor *descriptor, struct weft_spdk_blob *blob)
{
	struct {
		uint64_t features, data, metadata;
	} flags;

	if (!take(&descriptor->body, &flags, sizeof(flags)) || descriptor->body.size)
		return refuse_bad(descriptor, "set of flags");
	if (flags.features > KNOWN_FEATURES || flags.data > READ_ONLY || flags.metadata > CLEAR_METHOD)
		return refuse_unknown(descriptor, "flag");
	blob->volume.is_thin = flags.features & FEATURE_THIN;
	blob->has_outside_parent = flags.features & FEATURE_OUTSIDE_PARENT;
	blob->volume.is_read_only = flags.data & READ_ONLY;
	blob->volume.clear_method = (enum weft_clear_method)flags.metadata;
	return 0;
}

static int parse_internal_attribute(const struct descriptor *descriptor, struct bytes name,
				    struct bytes value, struct weft_spdk_blob *blob)
{
	bool is_valid;

	if (equals(name, "SNAP"))
		is_valid = take_id(value, &blob->parent_id);
	else if (equals(name, "EXTSNAP"))
		is_valid = take_uuid(value, &blob->volume.outside_parent);
	else if (equals(name, "SNAPTMP") || equals(name, "SNAPRM"))
		is_valid = take_id(value, &blob->clone_id);
	else
		return refuse_unknown(descriptor, "internal attribute");
	return is_valid ? 0 : refuse_bad(descriptor, "reference to a parent or a clone");
}

static int parse_attribute(struct descriptor *descriptor, struct weft_spdk_blob *blob)
{
	struct weft_foreign_volume *volume = &blob->volume;
	struct bytes *body = &descriptor->body;
	uint16_t sizes[2];

	if (!take(body, sizes, sizeof(sizes)) || body->size != (size_t)sizes[0] + sizes[1])
		return refuse_bad(descriptor, "attribute");

	struct bytes name = { body->start, sizes[0] }, value = { body->start + sizes[0], sizes[1] };

	if (descriptor->type == INTERNAL_ATTRIBUTE)
		return parse_internal_attribute(descriptor, name, value, blob);
	if (equals(name, "name"))
		return take_text(value, volume->name, sizeof(volume->name)) ? 0
									    : refuse_bad(descriptor, "name");
	if (equals(name, "uuid"))
		return take_uuid(value, &volume->uuid) ? 0 : refuse_bad(descriptor, "UUID");
	blob->has_other_attributes = true;
	return 0;
}

/* Counted as the sizes are read, so that the limit bounds the lists of runs too. */
static int add_to_size(struct weft_spdk_reader *reader, struct weft_spdk_blob *blob, uint64_t clusters)
{
	if (clusters > WEFT_SPDK_MAPPED_CLUSTERS_MAX - reader->mapped_clusters)
		return weft_spdk_refuse(reader, -ENOTSUP, "its volumes have more than %d clusters together",
					WEFT_SPDK_MAPPED_CLUSTERS_MAX);
	reader->mapped_clusters += clusters;
	blob->volume.cluster_count += clusters;
	return 0;
}

static int append_runs(struct descriptor *descriptor, struct weft_spdk_blob *blob)
{
	struct weft_spdk_run run;
	size_t count = blob->run_count + descriptor->body.size / sizeof(run);
	struct weft_spdk_run *runs = reallocarray(blob->runs, count + 1, sizeof(run));

	if (!runs)
		return weft_spdk_refuse(descriptor->reader, -ENOMEM,
					"there is too little memory for its maps");
	blob->runs = runs;
	while (take(&descriptor->body, &run, sizeof(run))) {
		if (!blob->has_table && add_to_size(descriptor->reader, blob, run.count))
			return descriptor->reader->error->code;
		if (run.count == 0 || blob->run_count == blob->volume.cluster_count)
			return refuse_bad(descriptor, "list of extents");
		runs[blob->run_count++] = run;
	}
	return descriptor->body.size ? refuse_bad(descriptor, "list of extents") : 0;
}

/* Each part of a table repeats the blob's size. */
static int parse_table(struct descriptor *descriptor, struct weft_spdk_blob *blob)
{
	uint64_t clusters;

	if (!take(&descriptor->body, &clusters, sizeof(clusters)) ||
	    (blob->has_table ? clusters != blob->volume.cluster_count : blob->run_count > 0))
		return refuse_bad(descriptor, "extent table");
	if (!blob->has_table && add_to_size(descriptor->reader, blob, clusters))
		return descriptor->reader->error->code;
	blob->has_table = true;
	return append_runs(descriptor, blob);
}

static int parse_descriptor(struct descriptor *descriptor, struct weft_spdk_blob *blob)
{
	switch (descriptor->type) {
	case PADDING:
		return 0;
	case FLAGS:
		return parse_flags(descriptor, blob);
	case ATTRIBUTE:
	case INTERNAL_ATTRIBUTE:
		return parse_attribute(descriptor, blob);
	case RUNS:
		return blob->has_table ? refuse_bad(descriptor, "extent table")
				       : append_runs(descriptor, blob);
	case EXTENT_TABLE:
		return parse_table(descriptor, blob);
	default:
		return refuse_unknown(descriptor, "type of descriptor");
	}
}

static int read_chain(struct weft_spdk_reader *reader, uint32_t number, struct weft_spdk_blob *blob)
{
	/* The places rule out a circle. */
	for (uint32_t place = 0; number != WEFT_SPDK_NO_PAGE; place++) {
		const struct weft_spdk_page *page = weft_spdk_use_page(reader, number);
		struct descriptor descriptor = { .reader = reader, .page = number };
		int status;

		if (!page)
			return reader->error->code;
		if (page->blob_id != blob->id || page->place != place)
			return refuse_bad(&descriptor, "owner or place in its chain");

		struct bytes rest = { page->descriptors, sizeof(page->descriptors) };

		while ((status = next_descriptor(&rest, &descriptor)) > 0) {
			if (parse_descriptor(&descriptor, blob))
				return reader->error->code;
		}
		if (status)
			return status;
		number = page->next;
	}
	return 0;
}

int weft_spdk_blob_read(struct weft_spdk_reader *reader, uint32_t first_page, struct weft_spdk_blob *blob)
{
	struct weft_foreign_volume *volume = &blob->volume;

	blob->id = weft_spdk_blob_id(first_page);
	if (read_chain(reader, first_page, blob))
		return reader->error->code;
	if (!volume->name[0] || weft_uuid_is_zero(&volume->uuid))
		return weft_spdk_refuse(reader, -EILSEQ, "the blob at metadata page %" PRIu32 " has no %s",
					first_page, volume->name[0] ? "UUID" : "name");
	if (blob->has_outside_parent && weft_uuid_is_zero(&volume->outside_parent))
		return weft_spdk_refuse(reader, -EILSEQ, "volume %s does not name its outside parent",
					volume->name);
	/* The flags decide which of the attributes counts. */
	if (!blob->has_outside_parent)
		volume->outside_parent = (struct weft_uuid){ 0 };
	if (blob->has_outside_parent || !volume->is_thin)
		blob->parent_id = 0;
	return 0;
}

static int map_run(struct weft_spdk_reader *reader, struct weft_foreign_volume *volume, uint64_t position,
		   struct weft_spdk_run run)
{
	const struct weft_foreign_store *store = reader->store;

	if (run.first == 0)
		return volume->is_thin ? 0
				       : weft_spdk_refuse(reader, -EILSEQ,
							  "volume %s is thick, but has a hole", volume->name);
	if (run.first < store->metadata_clusters || (uint64_t)run.first + run.count > store->cluster_count)
		return weft_spdk_refuse(reader, -EILSEQ,
					"volume %s has a cluster outside the data, in a run from %" PRIu32,
					volume->name, run.first);
	for (uint32_t i = 0; i < run.count; i++)
		volume->clusters[position + i] = run.first + i;
	return 0;
}

/*
 * The page need not agree with the table on the size. SPDK writes it first when it resizes, and hands a
 * deleted snapshot's last page to a clone that may be larger. Its owner's id says nothing either.
 */
static int map_extent_page(struct weft_spdk_reader *reader, struct weft_foreign_volume *volume,
			   uint64_t position, uint32_t number)
{
	const struct weft_spdk_page *page = weft_spdk_use_page(reader, number);
	struct descriptor descriptor = { .reader = reader, .page = number };
	struct weft_spdk_run run = { .count = 1 };
	uint32_t start;

	if (!page)
		return reader->error->code;

	struct bytes rest = { page->descriptors, sizeof(page->descriptors) };

	if (page->place != 0 || page->next != WEFT_SPDK_NO_PAGE || next_descriptor(&rest, &descriptor) != 1 ||
	    descriptor.type != EXTENT_PAGE || !take(&descriptor.body, &start, sizeof(start)) ||
	    start != position || descriptor.body.size % sizeof(run.first) ||
	    descriptor.body.size / sizeof(run.first) > EXTENT_PAGE_CLUSTERS)
		return weft_spdk_refuse(reader, -EILSEQ,
					"metadata page %" PRIu32
					" is not the extent page that volume %s needs",
					number, volume->name);
	while (position < volume->cluster_count && take(&descriptor.body, &run.first, sizeof(run.first))) {
		if (map_run(reader, volume, position++, run))
			return reader->error->code;
	}
	return 0;
}

static bool table_fits_size(const struct weft_spdk_blob *blob)
{
	uint64_t pages = 0;

	for (size_t i = 0; i < blob->run_count; i++) {
		if (blob->runs[i].first && blob->runs[i].count != 1)
			return false;
		pages += blob->runs[i].count;
	}
	return pages == (blob->volume.cluster_count + EXTENT_PAGE_CLUSTERS - 1) / EXTENT_PAGE_CLUSTERS;
}

int weft_spdk_blob_map(struct weft_spdk_reader *reader, struct weft_spdk_blob *blob)
{
	struct weft_foreign_volume *volume = &blob->volume;
	uint64_t position = 0;

	if (blob->has_table && !table_fits_size(blob))
		return weft_spdk_refuse(reader, -EILSEQ,
					"the extent table of volume %s does not fit its size", volume->name);
	volume->clusters = weft_spdk_allocate(reader, volume->cluster_count, sizeof(*volume->clusters));
	if (!volume->clusters)
		return reader->error->code;
	for (size_t i = 0; i < blob->run_count; i++) {
		struct weft_spdk_run run = blob->runs[i];

		if (blob->has_table && run.first ? map_extent_page(reader, volume, position, run.first)
						 : map_run(reader, volume, position, run))
			return reader->error->code;
		position += (uint64_t)run.count * (blob->has_table ? EXTENT_PAGE_CLUSTERS : 1);
	}
	return 0;
}
