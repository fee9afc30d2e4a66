#include "output.h"

#include <inttypes.h>
#include <stdio.h>

#include "rpc/write.h"
#include "util/common.h"
#include "util/escape.h"

enum {
	TEXT_SIZE = 1024,
};

static struct {
	bool is_json;
	struct weft_buffer json;
	enum {
		IN_PROBLEMS,
		AFTER_STORE,
		IN_VOLUME
	} place;
	struct range range; /* that may yet grow */
} out;

/* A dump can be far larger than a buffer. The last byte stays, since it decides about the next comma. */
static void drain(void)
{
	if (out.json.size < 2)
		return;
	fwrite(out.json.data, 1, out.json.size - 1, stdout);
	weft_buffer_drop_front(&out.json, out.json.size - 1);
}

static void print_escaped(const char *before, const char *text)
{
	char cut[TEXT_SIZE], escaped[WEFT_ESCAPED_SIZE(TEXT_SIZE)];

	snprintf(cut, sizeof(cut), "%s", text);
	weft_escape(escaped, cut);
	printf("%s%s", before, escaped);
}

static void print_uuid(const char *before, const struct weft_uuid *uuid)
{
	char text[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(uuid, text);
	printf("%s%s", before, text);
}

void output_begin(bool is_json)
{
	out.is_json = is_json;
	if (!is_json)
		return;
	weft_json_begin_object(&out.json, NULL);
	weft_json_begin_array(&out.json, "problems");
}

void output_problem(bool is_lost, const char *text)
{
	if (!out.is_json) {
		print_escaped(is_lost ? "lost: " : "repairable: ", text);
		putchar('\n');
		return;
	}
	weft_json_begin_object(&out.json, NULL);
	weft_json_put_bool(&out.json, "is_lost", is_lost);
	weft_json_put_string(&out.json, "text", text);
	weft_json_end_object(&out.json);
	drain();
}

void output_store(const struct shown_store *store)
{
	out.place = AFTER_STORE;
	if (!out.is_json) {
		print_escaped("store ", store->name);
		print_uuid(", ", &store->uuid);
		printf(", in %s's format: blocks of %" PRIu32 " bytes, %" PRIu64 " clusters of %" PRIu32
		       " bytes, %" PRIu64 " free\n",
		       store->format, store->block_size, store->total_clusters, store->cluster_bytes,
		       store->free_clusters);
		return;
	}
	weft_json_end_array(&out.json);
	weft_json_begin_object(&out.json, "store");
	weft_json_put_string(&out.json, "format", store->format);
	weft_json_put_string(&out.json, "name", store->name);
	weft_json_put_uuid(&out.json, "uuid", &store->uuid);
	weft_json_put_uint(&out.json, "block_size", store->block_size);
	weft_json_put_uint(&out.json, "cluster_size", store->cluster_bytes);
	weft_json_put_uint(&out.json, "total_data_clusters", store->total_clusters);
	weft_json_put_uint(&out.json, "free_clusters", store->free_clusters);
	weft_json_end_object(&out.json);
	weft_json_begin_array(&out.json, "lvols");
}

static void finish_range(void)
{
	static const char *const sources[] = {
		[RANGE_DISK] = "disk", [RANGE_OUTSIDE] = "outside", [RANGE_LOST] = "lost"
	};
	struct range range = out.range;

	out.range = (struct range){ 0 };
	if (range.source == RANGE_ZEROES)
		return;
	if (!out.is_json) {
		printf("  %" PRIu64 " +%" PRIu64 ": %s", range.offset, range.length, sources[range.source]);
		if (range.source == RANGE_DISK)
			printf(" %" PRIu64, range.disk_offset);
		putchar('\n');
		return;
	}
	weft_json_begin_object(&out.json, NULL);
	weft_json_put_uint(&out.json, "offset", range.offset);
	weft_json_put_uint(&out.json, "length", range.length);
	weft_json_put_string(&out.json, "source", sources[range.source]);
	if (range.source == RANGE_DISK)
		weft_json_put_uint(&out.json, "disk_offset", range.disk_offset);
	weft_json_end_object(&out.json);
	drain();
}

void output_range(struct range range)
{
	if (range.source == out.range.source &&
	    (range.source != RANGE_DISK || range.disk_offset == out.range.disk_offset + out.range.length)) {
		out.range.length += range.length;
		return;
	}
	finish_range();
	out.range = range;
}

static void finish_volume(void)
{
	finish_range();
	if (out.is_json && out.place == IN_VOLUME) {
		weft_json_end_array(&out.json);
		weft_json_end_object(&out.json);
	}
}

static void print_volume(const struct shown_volume *volume)
{
	print_escaped(volume->is_snapshot ? "snapshot " : "volume ", volume->name);
	print_uuid(", ", &volume->uuid);
	printf(": %" PRIu64 " bytes, %" PRIu64 " its own, %s%s", volume->size_bytes, volume->written_bytes,
	       volume->is_thin ? "thin" : "thick", volume->is_read_only ? ", read-only" : "");
	if (volume->parent)
		print_escaped(", clone of ", volume->parent);
	if (!weft_uuid_is_zero(&volume->outside_parent))
		print_uuid(", clone of bdev ", &volume->outside_parent);
	putchar('\n');
}

void output_volume(const struct shown_volume *volume)
{
	finish_volume();
	out.place = IN_VOLUME;
	if (!out.is_json) {
		print_volume(volume);
		return;
	}
	weft_json_begin_object(&out.json, NULL);
	weft_json_put_string(&out.json, "name", volume->name);
	weft_json_put_uuid(&out.json, "uuid", &volume->uuid);
	weft_json_put_uint(&out.json, "size", volume->size_bytes);
	weft_json_put_uint(&out.json, "written_bytes", volume->written_bytes);
	weft_json_put_bool(&out.json, "is_thin_provisioned", volume->is_thin);
	weft_json_put_bool(&out.json, "is_read_only", volume->is_read_only);
	weft_json_put_bool(&out.json, "is_snapshot", volume->is_snapshot);
	if (volume->parent)
		weft_json_put_string(&out.json, "parent", volume->parent);
	if (!weft_uuid_is_zero(&volume->outside_parent))
		weft_json_put_uuid(&out.json, "outside_parent", &volume->outside_parent);
	weft_json_begin_array(&out.json, "ranges");
}

bool output_end(const char *verdict, const char *summary)
{
	finish_volume();
	if (!out.is_json) {
		if (summary)
			puts(summary);
		return true;
	}
	weft_json_end_array(&out.json);
	weft_json_put_string(&out.json, "verdict", verdict);
	weft_json_end_object(&out.json);
	weft_buffer_append_text(&out.json, "\n");

	bool is_whole = !out.json.failed;

	if (is_whole)
		fwrite(out.json.data, 1, out.json.size, stdout);
	weft_buffer_clear(&out.json);
	return is_whole;
}
