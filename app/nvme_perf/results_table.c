/* The columns and headings are those of SPDK's perf, since scripts pick them apart. */
#include "results.h"

#include <inttypes.h>
#include <stdio.h>

#include "options.h"

#define RULE "========================================================\n"

enum {
	CORE_WIDTH = sizeof(" from core 00") - 1,
	FIGURES_WIDTH = 47, /* up to the end of the heading over the latencies */
};

static void print_figures(const struct row *row)
{
	printf(": %10.2f %10.2f %10.2f %10.2f %10.2f\n", row->iops, row->mib_per_s, row->mean_us, row->min_us,
	       row->max_us);
}

static void print_rows(const struct results *results)
{
	const struct run *run = results->run;
	int width = sizeof("Device Information") - 1 - CORE_WIDTH;

	for (unsigned i = 0; i < run->stream_count; i++)
		width = WEFT_MAX(width, (int)strlen(run->streams[i]->device->name));
	printf(RULE "%*s\n", width + CORE_WIDTH + FIGURES_WIDTH, "Latency(us)");
	printf("%-*s: %10s %10s %10s %10s %10s\n", width + CORE_WIDTH, "Device Information", "IOPS", "MiB/s",
	       "Average", "min", "max");
	for (unsigned i = 0; i < run->stream_count; i++) {
		const struct stream *stream = run->streams[i];
		struct row row = results_row(results, stream);

		printf("%-*s from core %2d", width, stream->device->name, stream->cpu);
		print_figures(&row);
	}
	printf(RULE "%-*s", width + CORE_WIDTH, "Total");
	print_figures(&results->total);
}

static void print_summary(const struct results *results)
{
	static const double shown[] = { 50, 90, 99, 99.9, 99.99, 99.999 };

	printf("\nPercentiles (us):");
	for (size_t i = 0; i < WEFT_COUNT_OF(shown); i++)
		printf("  p%g %.2f", shown[i], row_percentile_us(&results->total, shown[i]));
	printf("\n");
	if (options.verify)
		printf("Verified %" PRIu64 " reads\n", results->total.verified);
	if (results->interrupted)
		printf("Interrupted after %.2f s\n", results->seconds);
}

static void print_percentiles(const struct stream *stream)
{
	printf("\nSummary latency data for %s from core %d:\n" RULE, stream->device->name, stream->cpu);
	for (int i = 0; i < PERCENTILE_COUNT; i++)
		printf("%9.5f%% : %9.3fus\n", percentiles[i],
		       to_us(weft_histogram_percentile(&stream->latency_ns, percentiles[i])));
}

static void print_histogram(const struct stream *stream)
{
	const struct weft_histogram *histogram = &stream->latency_ns;
	uint64_t seen = 0;

	printf("\nLatency histogram for %s from core %d:\n" RULE, stream->device->name, stream->cpu);
	printf("%18s %14s %11s\n", "Range in us", "Cumulative", "IO count");
	for (unsigned i = 0; i < WEFT_HISTOGRAM_BUCKETS; i++) {
		if (!histogram->buckets[i])
			continue;
		seen += histogram->buckets[i];
		printf("%9.3f - %9.3f: %9.4f%%  (%9" PRIu64 ")\n", to_us(weft_histogram_bucket_first(i)),
		       to_us(weft_histogram_bucket_last(i) + 1),
		       100.0 * (double)seen / (double)histogram->count, histogram->buckets[i]);
	}
}

void results_print_table(const struct results *results)
{
	const struct run *run = results->run;

	print_rows(results);
	print_summary(results);
	for (unsigned i = 0; options.latency_detail >= 1 && i < run->stream_count; i++)
		print_percentiles(run->streams[i]);
	for (unsigned i = 0; options.latency_detail >= 2 && i < run->stream_count; i++)
		print_histogram(run->streams[i]);
}
