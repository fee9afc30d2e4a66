#include "mgmt/metrics/scrape.h"

#include <errno.h>

#include "mgmt/metrics/catalogue.h"

struct weft_scrape {
	struct weft_snapshot snapshot;
	struct weft_samples samples;
	const struct weft_metric *metric;
	size_t next_item;
};

struct weft_scrape *weft_scrape_begin(struct weft_error *error)
{
	struct weft_scrape *scrape = calloc(1, sizeof(*scrape));

	if (!scrape) {
		weft_fail(error, -ENOMEM, "no memory for a scrape");
		return NULL;
	}
	scrape->metric = weft_metrics;
	weft_admin_lock();

	int status = weft_snapshot_take(&scrape->snapshot, error);

	weft_admin_unlock();
	if (status == 0)
		return scrape;
	weft_scrape_free(scrape);
	return NULL;
}

static void write_next_item(struct weft_scrape *scrape)
{
	const struct weft_metric *metric = scrape->metric;
	const void *item = weft_snapshot_item(&scrape->snapshot, metric->part, scrape->next_item);

	if (scrape->next_item++ == 0)
		weft_samples_begin(&scrape->samples, metric->name, metric->type, metric->help);
	if (item) {
		weft_metric_write(metric, &scrape->samples, item);
	} else {
		scrape->metric++;
		scrape->next_item = 0;
	}
}

ssize_t weft_scrape_read(struct weft_scrape *scrape, char *text, size_t size)
{
	struct weft_buffer *unread = &scrape->samples.text;

	while (unread->size < size && scrape->metric->name && !unread->failed)
		write_next_item(scrape);
	if (unread->failed)
		return -ENOMEM;
	size = WEFT_MIN(size, unread->size);
	memcpy(text, unread->data, size);
	weft_buffer_drop_front(unread, size);
	return (ssize_t)size;
}

void weft_scrape_free(struct weft_scrape *scrape)
{
	weft_snapshot_clear(&scrape->snapshot);
	weft_samples_clear(&scrape->samples);
	free(scrape);
}
