#include "mgmt/bdev/raid_names.h"

const char *weft_raid_level_name(enum weft_raid_level level)
{
	static const char *const names[] = { [WEFT_RAID_0] = "raid0",
					     [WEFT_RAID_CONCAT] = "concat",
					     [WEFT_RAID_1] = "raid1",
					     [WEFT_RAID_5F] = "raid5f" };

	return names[level];
}

const char *weft_array_state_name(enum weft_array_state state)
{
	static const char *const names[] = { [WEFT_ARRAY_CONFIGURING] = "configuring",
					     [WEFT_ARRAY_ONLINE] = "online",
					     [WEFT_ARRAY_OFFLINE] = "offline" };

	return names[state];
}

const char *weft_mirror_role_name(enum weft_mirror_role role)
{
	static const char *const names[] = { [WEFT_MIRROR_EMPTY] = "empty",
					     [WEFT_MIRROR_ABSENT] = "absent",
					     [WEFT_MIRROR_FAILED] = "failed",
					     [WEFT_MIRROR_REBUILDING] = "rebuilding",
					     [WEFT_MIRROR_IN_SYNC] = "in_sync" };

	return names[role];
}

const char *weft_mirror_job_name(enum weft_mirror_job job)
{
	static const char *const names[] = { [WEFT_MIRROR_IDLE] = "idle",
					     [WEFT_MIRROR_REBUILD] = "rebuild",
					     [WEFT_MIRROR_RESYNC] = "resync",
					     [WEFT_MIRROR_SCRUB] = "scrub" };

	return names[job];
}
