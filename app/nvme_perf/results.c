#include "results.h"

#include "options.h"

const double percentiles[PERCENTILE_COUNT] = { 1,  10,   25,   50,    75,     90,      95,      98,
					       99, 99.5, 99.9, 99.99, 99.999, 99.9999, 99.99999 };

static void derive(struct row *row, const struct weft_histogram *latency_ns, double seconds)
{
	row->latency_ns = latency_ns;
	if (!latency_ns->count)
		return;
	row->iops = (double)latency_ns->count / seconds;
	row->mib_per_s = row->iops * (double)options.io_bytes / (1 << 20);
	row->mean_us = to_us(latency_ns->sum) / (double)latency_ns->count;
	row->min_us = to_us(latency_ns->min);
	row->max_us = to_us(latency_ns->max);
}

struct row results_row(const struct results *results, const struct stream *stream)
{
	struct row row = { .reads = stream->reads, .verified = stream->verified, .errors = stream->errors };

	derive(&row, &stream->latency_ns, results->seconds);
	return row;
}

void results_gather(struct results *results, const struct run *run)
{
	results->run = run;
	results->interrupted = atomic_load(&run->signals.stop) && !atomic_load(&run->signals.failed);
	for (unsigned i = 0; i < run->worker_count; i++)
		results->seconds = WEFT_MAX(results->seconds, (double)run->workers[i].measured_ns / 1e9);
	for (unsigned i = 0; i < run->stream_count; i++) {
		const struct stream *stream = run->streams[i];

		weft_histogram_merge(&results->latency_ns, &stream->latency_ns);
		results->total.reads += stream->reads;
		results->total.verified += stream->verified;
		results->total.errors += stream->errors;
	}
	derive(&results->total, &results->latency_ns, results->seconds);
}

double row_percentile_us(const struct row *row, double percent)
{
	return to_us(weft_histogram_percentile(row->latency_ns, percent));
}
