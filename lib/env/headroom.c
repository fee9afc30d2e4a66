#include "env/headroom.h"

#include <limits.h>
#include <stdio.h>

#include "env/sysfile.h"
#include "util/common.h"

static const struct cgroup_version {
	const char *marker; /* what precedes the group's path in /proc/self/cgroup */
	const char *mount, *limit, *usage;
	const char *cache[2]; /* in memory.stat: usage that the kernel reclaims when it must */
} versions[] = {
	{ "0::", "/sys/fs/cgroup", "memory.max", "memory.current", { "active_file", "inactive_file" } },
	{ ":memory:",
	  "/sys/fs/cgroup/memory",
	  "memory.limit_in_bytes",
	  "memory.usage_in_bytes",
	  { "total_active_file", "total_inactive_file" } },
};

static uint64_t group_headroom(const struct cgroup_version *version, const char *directory)
{
	uint64_t limit, usage;

	if (!weft_sysfile_number(&limit, directory, version->limit) ||
	    !weft_sysfile_number(&usage, directory, version->usage))
		return UINT64_MAX;
	for (size_t i = 0; i < WEFT_COUNT_OF(version->cache); i++) {
		uint64_t cache = 0;

		weft_sysfile_field(&cache, directory, "memory.stat", version->cache[i]);
		usage -= WEFT_MIN(usage, cache);
	}
	return limit - WEFT_MIN(limit, usage);
}

/* Every ancestor's limit counts. A container may see only the last of them, mounted at the top. */
static uint64_t hierarchy_headroom(const struct cgroup_version *version, const char *root, const char *group)
{
	char directory[PATH_MAX];
	char *top = directory + strlen(root) + strlen(version->mount);
	uint64_t bytes = UINT64_MAX;

	if (snprintf(directory, sizeof(directory), "%s%s%s", root, version->mount, group) >= PATH_MAX)
		return bytes;
	for (char *end = strchr(top, '\0'); end; end = strrchr(top, '/')) {
		*end = '\0';

		uint64_t level = group_headroom(version, directory);

		bytes = WEFT_MIN(bytes, level);
	}
	return bytes;
}

static uint64_t cgroup_headroom(const char *root)
{
	uint64_t bytes = UINT64_MAX;
	char line[PATH_MAX];

	snprintf(line, sizeof(line), "%s/proc/self/cgroup", root);

	FILE *file = fopen(line, "re");

	if (!file)
		return bytes;
	while (fgets(line, sizeof(line), file)) {
		line[strcspn(line, "\n")] = '\0';
		for (size_t i = 0; i < WEFT_COUNT_OF(versions); i++) {
			const char *marker = strstr(line, versions[i].marker);

			if (!marker)
				continue;

			uint64_t found =
				hierarchy_headroom(&versions[i], root, marker + strlen(versions[i].marker));

			bytes = WEFT_MIN(bytes, found);
		}
	}
	fclose(file);
	return bytes;
}

struct weft_headroom weft_headroom(const char *root)
{
	uint64_t cgroup_bytes = cgroup_headroom(root), machine_bytes = UINT64_MAX, available_kib;

	if (weft_sysfile_field(&available_kib, root, "proc/meminfo", "MemAvailable"))
		machine_bytes = available_kib * 1024;
	if (cgroup_bytes < machine_bytes)
		return (struct weft_headroom){ cgroup_bytes, "this process's cgroup" };
	return (struct weft_headroom){ machine_bytes, "this machine" };
}
