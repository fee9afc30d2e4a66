#include "bdev/rbd/caches.h"

#include <errno.h>

#include "util/common.h"

static const struct requirement {
	const char *name, *value, *synonym;
	const char *otherwise;
} requirements[] = {
	{ "rbd_cache", "false", "0", "hide one gateway's writes from another" },
	{ "rbd_persistent_cache_mode", "disabled", "disabled", "hide one gateway's writes from another" },
	{ "rbd_non_blocking_aio", "true", "1", "let this image hold up other disks" },
};

/* This fails only in a version that lacks the feature. */
void weft_rbd_turn_off_caches(rados_t rados)
{
	for (size_t i = 0; i < WEFT_COUNT_OF(requirements); i++)
		weft_ceph.rados_conf_set(rados, requirements[i].name, requirements[i].value);
}

static const char *cure_for(rbd_config_source_t source)
{
	if (source == RBD_CONFIG_SOURCE_CONFIG)
		return "leave that option out";
	return source == RBD_CONFIG_SOURCE_POOL ? "undo it with `rbd config pool remove`"
						: "undo it with `rbd config image remove`";
}

static int check_option(const rbd_config_option_t *option, struct weft_error *error)
{
	for (size_t i = 0; i < WEFT_COUNT_OF(requirements); i++) {
		const struct requirement *required = &requirements[i];

		if (strcmp(option->name, required->name) == 0 &&
		    strcasecmp(option->value, required->value) != 0 &&
		    strcmp(option->value, required->synonym) != 0)
			return weft_fail(error, -EINVAL, "%s is %.40s, which could %s: %s", option->name,
					 option->value, required->otherwise, cure_for(option->source));
	}
	return 0;
}

int weft_rbd_check_caches(rbd_image_t image, struct weft_error *error)
{
	rbd_config_option_t *options = NULL;
	int count = 256, status = -ERANGE;

	while (status == -ERANGE) {
		free(options);
		options = calloc((size_t)count, sizeof(*options));
		status = options ? weft_ceph.rbd_config_image_list(image, options, &count) : -ENOMEM;
	}
	if (status < 0) {
		free(options);
		return weft_fail(error, status, "cannot read the image's options: %s", strerror(-status));
	}
	status = 0;
	for (int i = 0; i < count && status == 0; i++)
		status = check_option(&options[i], error);
	weft_ceph.rbd_config_image_list_cleanup(options, count);
	free(options);
	return status;
}
