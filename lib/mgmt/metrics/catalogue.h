/* Every metric. Names, labels and buckets are public: doc/monitoring.md lists them. */
#pragma once

#include "mgmt/metrics/samples.h"
#include "mgmt/metrics/snapshot.h"

struct weft_metric {
	const char *name, *type;
	enum weft_snapshot_part part;
	void (*write)(struct weft_samples *out, const void *item);
	const char *help;
};

/* The last has no name. */
extern const struct weft_metric weft_metrics[];

/* `item` is from the metric's part of a snapshot. */
void weft_metric_write(const struct weft_metric *metric, struct weft_samples *out, const void *item);
