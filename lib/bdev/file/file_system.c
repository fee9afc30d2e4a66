#include "bdev/file/file_system.h"

#include <libgen.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "bdev/backend.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct weft_list systems = WEFT_LIST_INIT(systems);

void weft_file_find_mountpoint(char mountpoint[WEFT_MOUNTPOINT_MAX + 1], uint64_t device, const char *path)
{
	char resolved[PATH_MAX];
	char *place = realpath(path, resolved);
	struct stat status;

	snprintf(mountpoint, WEFT_MOUNTPOINT_MAX + 1, "%.*s", WEFT_MOUNTPOINT_MAX, place ?: path);
	while (place && strcmp(place, "/") != 0) {
		place = dirname(place);
		if (stat(place, &status) || status.st_dev != device)
			return;
		snprintf(mountpoint, WEFT_MOUNTPOINT_MAX + 1, "%.*s", WEFT_MOUNTPOINT_MAX, place);
	}
}

static struct weft_file_system *find_or_add(uint64_t device, const char *mountpoint, struct weft_error *error)
{
	weft_list_for_each(system, &systems, struct weft_file_system, link) {
		if (system->device == device)
			return system;
	}

	struct weft_file_system *system = weft_bdev_allocate(sizeof(*system), error);

	if (!system)
		return NULL;
	system->device = device;
	snprintf(system->mountpoint, sizeof(system->mountpoint), "%s", mountpoint);
	system->measured_ns = weft_clock_ns();
	weft_list_init(&system->disks);
	weft_work_group_init(&system->io, WEFT_FILE_WORKERS_PER_SYSTEM);
	weft_work_queue_init(&system->looks, WEFT_FILE_LOOKS_PER_SYSTEM);
	weft_list_append(&systems, &system->link);
	return system;
}

struct weft_file_system *weft_file_system_get(uint64_t device, const char *mountpoint,
					      struct weft_error *error)
{
	pthread_mutex_lock(&mutex);

	struct weft_file_system *system = find_or_add(device, mountpoint, error);

	if (system)
		system->references++;
	pthread_mutex_unlock(&mutex);
	return system;
}

void weft_file_system_put(struct weft_file_system *system)
{
	pthread_mutex_lock(&mutex);
	if (--system->references == 0) {
		weft_list_remove(&system->link);
		free(system);
	}
	pthread_mutex_unlock(&mutex);
}
