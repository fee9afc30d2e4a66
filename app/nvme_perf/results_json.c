#include "results.h"

#include <errno.h>
#include <stdio.h>

#include "options.h"
#include "rpc/write.h"

static void put_real(struct weft_buffer *out, const char *key, double value)
{
	char text[32];

	snprintf(text, sizeof(text), "%.9g", value);
	weft_json_put_literal(out, key, text);
}

static void put_histogram(struct weft_buffer *out, const struct weft_histogram *histogram)
{
	weft_json_begin_array(out, "histogram");
	for (unsigned i = 0; i < WEFT_HISTOGRAM_BUCKETS; i++) {
		if (!histogram->buckets[i])
			continue;
		weft_json_begin_object(out, NULL);
		put_real(out, "from", to_us(weft_histogram_bucket_first(i)));
		put_real(out, "to", to_us(weft_histogram_bucket_last(i) + 1));
		weft_json_put_uint(out, "count", histogram->buckets[i]);
		weft_json_end_object(out);
	}
	weft_json_end_array(out);
}

static void put_latency(struct weft_buffer *out, const struct row *row)
{
	weft_json_begin_object(out, "latency_us");
	put_real(out, "mean", row->mean_us);
	put_real(out, "min", row->min_us);
	put_real(out, "max", row->max_us);
	weft_json_begin_object(out, "percentiles");
	for (int i = 0; i < PERCENTILE_COUNT; i++) {
		char key[16];

		snprintf(key, sizeof(key), "%.7g", percentiles[i]);
		put_real(out, key, row_percentile_us(row, percentiles[i]));
	}
	weft_json_end_object(out);
	if (options.latency_detail >= 2)
		put_histogram(out, row->latency_ns);
	weft_json_end_object(out);
}

static void put_row(struct weft_buffer *out, const struct row *row)
{
	weft_json_put_uint(out, "reads", row->reads);
	weft_json_put_uint(out, "writes", row->latency_ns->count - row->reads);
	weft_json_put_uint(out, "verified", row->verified);
	weft_json_put_uint(out, "errors", row->errors);
	put_real(out, "iops", row->iops);
	put_real(out, "mib_per_s", row->mib_per_s);
	put_latency(out, row);
}

static void put_stream(struct weft_buffer *out, const struct results *results, const struct stream *stream)
{
	struct row row = results_row(results, stream);

	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "device", stream->device->name);
	weft_json_put_int(out, "core", stream->cpu);
	put_row(out, &row);
	if (stream->failed)
		weft_json_put_string(out, "error", stream->failure.text);
	weft_json_end_object(out);
}

static void put_results(struct weft_buffer *out, const struct results *results)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_string(out, "pattern", options.pattern);
	weft_json_put_uint(out, "read_percent", options.read_percent);
	weft_json_put_uint(out, "io_size", options.io_bytes);
	weft_json_put_uint(out, "io_depth", options.depth);
	put_real(out, "seconds", results->seconds);
	weft_json_put_bool(out, "interrupted", results->interrupted);
	weft_json_begin_array(out, "rows");
	for (unsigned i = 0; i < results->run->stream_count; i++)
		put_stream(out, results, results->run->streams[i]);
	weft_json_end_array(out);
	weft_json_begin_object(out, "total");
	put_row(out, &results->total);
	weft_json_end_object(out);
	weft_json_end_object(out);
}

int results_print_json(const struct results *results, struct weft_error *error)
{
	struct weft_buffer out = { 0 };
	int status = 0;

	put_results(&out, results);
	if (out.failed)
		status = weft_fail(error, -ENOMEM, "the results do not fit in memory: leave out -LL");
	else
		printf("%.*s\n", (int)out.size, out.data);
	weft_buffer_clear(&out);
	return status;
}
