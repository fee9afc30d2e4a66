#include <stdatomic.h>

#include "bdev/mirror/mirror.h"

/* 0 stands for the default. */
static _Atomic uint32_t window_kb, max_mib_per_sec, base_timeout_ms;

struct weft_mirror_settings weft_mirror_get_settings(void)
{
	const struct weft_mirror_settings defaults = WEFT_MIRROR_DEFAULT_SETTINGS;

	return (struct weft_mirror_settings){ atomic_load(&window_kb) ?: defaults.window_kb, max_mib_per_sec,
					      atomic_load(&base_timeout_ms) ?: defaults.base_timeout_ms };
}

void weft_mirror_set_settings(const struct weft_mirror_settings *settings)
{
	window_kb = settings->window_kb;
	max_mib_per_sec = settings->max_mib_per_sec;
	base_timeout_ms = settings->base_timeout_ms;
}
