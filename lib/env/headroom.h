/* How much more ordinary memory this process can touch before the kernel kills something. */
#pragma once

#include <stdint.h>

struct weft_headroom {
	uint64_t bytes;      /* UINT64_MAX if the kernel does not say */
	const char *limiter; /* for messages: "this machine" or "this process's cgroup" */
};

/* Reads /proc and /sys below `root`, which is "" outside tests. */
struct weft_headroom weft_headroom(const char *root);
