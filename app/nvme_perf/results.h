/* The figures of a finished run, and the two forms in which they are printed. */
#pragma once

#include "run.h"

struct row {
	const struct weft_histogram *latency_ns;
	uint64_t reads, verified, errors;
	double iops, mib_per_s;
	double mean_us, min_us, max_us;
};

struct results {
	const struct run *run;
	double seconds;
	bool interrupted;
	struct row total;
	struct weft_histogram latency_ns;
};

enum {
	PERCENTILE_COUNT = 15
};

extern const double percentiles[PERCENTILE_COUNT];

void results_gather(struct results *results, const struct run *run);
struct row results_row(const struct results *results, const struct stream *stream);
double row_percentile_us(const struct row *row, double percent);

void results_print_table(const struct results *results);
int results_print_json(const struct results *results, struct weft_error *error);

static inline double to_us(uint64_t ns)
{
	return (double)ns / 1e3;
}
