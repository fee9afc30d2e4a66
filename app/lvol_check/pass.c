#include "pass.h"

#include <errno.h>
#include <string.h>

#include "bdev/file/file.h"
#include "bdev/volume/spdk_store.h"
#include "dump.h"
#include "output.h"

enum {
	CLOSE_TIMEOUT_MS = 600000,
};

static void report(void *arg, bool is_lost, const char *text)
{
	struct pass *pass = arg;

	++*(is_lost ? &pass->lost : &pass->repairable);
	if (pass->prints_problems)
		output_problem(is_lost, text);
}

static int report_if_damage(struct pass *pass, const struct weft_error *error)
{
	if (error->code != -EILSEQ)
		return error->code;
	pass->is_unusable = true;
	report(pass, true, error->text);
	return 0;
}

static int visit_spdk_store(struct pass *pass, struct weft_bdev *disk, struct weft_error *error)
{
	struct weft_foreign_store *store = weft_spdk_store_read(disk, error);

	if (!store)
		return report_if_damage(pass, error);
	if (pass->dumps)
		dump_spdk_store(store);
	weft_spdk_store_free(store);
	return 0;
}

static int visit(struct pass *pass, struct weft_bdev *disk, struct weft_error *error)
{
	const struct weft_store_open_opts opts = {
		.read_only = !pass->repairs, .thorough = true, .report = report, .arg = pass
	};
	enum weft_store_signature signature;

	if (weft_store_probe(disk, &signature, error))
		return error->code;
	if (signature == WEFT_SIGNATURE_SPDK)
		return visit_spdk_store(pass, disk, error);

	/* Even without a signature, the second super block may be there. */
	struct weft_store *store = weft_store_open(disk, &opts, error);

	if (!store && signature == WEFT_SIGNATURE_NONE && (error->code == -EILSEQ || error->code == -EINVAL))
		return weft_fail(error, -EINVAL, "%.300s holds no volume store", pass->path);
	if (!store)
		return report_if_damage(pass, error);
	if (pass->dumps)
		dump_store(store);
	return pass->repairs ? weft_store_settle(store, error) : 0;
}

/* The smallest blocks that the disk allows will serve any store. */
static struct weft_bdev *open_disk(const struct pass *pass, struct weft_error *error)
{
	struct weft_file_opts opts = { .name = "disk",
				       .filename = pass->path,
				       .block_size = WEFT_BDEV_BLOCK_SIZE_MIN,
				       .read_only = !pass->repairs,
				       .was_served = true };
	struct weft_bdev *disk = weft_file_create(&opts, error);

	if (!disk && error->code == -EINVAL) {
		opts.block_size = 0;
		disk = weft_file_create(&opts, error);
	}
	if (!disk && error->code == -EBUSY) {
		struct weft_error cause = *error;
		char *advice = strstr(cause.text, ": delete its bdev there");

		/* Sharing the disk is no way out here. */
		if (advice)
			*advice = 0;
		weft_fail(error, -EBUSY, "%s%s", cause.text,
			  advice ? ": stop that target, or delete its bdev" : "");
	}
	return disk;
}

int pass_run(struct pass *pass, struct weft_error *error)
{
	struct weft_bdev *disk = open_disk(pass, error);
	struct weft_error ignored;

	if (!disk)
		return error->code;

	int status = visit(pass, disk, error);

	/* It removes itself if its file has gone. */
	if (!weft_bdev_find("disk"))
		return status ?: weft_fail(error, -ENODEV, "%.300s has gone", pass->path);

	int closed = weft_bdev_delete(disk, CLOSE_TIMEOUT_MS, status ? &ignored : error);

	return status ?: closed;
}
