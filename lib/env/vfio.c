#include "env/vfio.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/vfio.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "env/vfio_dma.h"
#include "util/common.h"

struct weft_vfio_group {
	struct weft_list link;
	char name[NAME_MAX + 1];
	int fd;
	unsigned devices;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct weft_list groups = WEFT_LIST_INIT(groups);
static struct weft_vfio_dma container; /* open while there are groups */

/* Returns the descriptor. */
static int open_node(const char *root, const char *name, const char *address, struct weft_error *error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/dev/vfio/%s", root, name);

	int fd = open(path, O_RDWR | O_CLOEXEC);

	if (fd >= 0)
		return fd;
	if (errno == EACCES || errno == EPERM)
		return weft_fail(error, -EACCES,
				 "no permission to open %s: run `sudo TARGET_USER=$USER PCI_ALLOWED=%s "
				 "weft-setup`",
				 path, address);
	if (errno == EBUSY)
		return weft_fail(
			error, -EBUSY,
			"another process is using %s or its IOMMU group: `sudo fuser -v %s` names it",
			address, path);
	return weft_fail(error, -errno,
			 "cannot open %s: %s; run `sudo PCI_ALLOWED=%s weft-setup`, and give a "
			 "container /dev/vfio",
			 path, strerror(errno), address);
}

static int join_container(const struct weft_vfio_group *group, struct weft_error *error)
{
	if (ioctl(group->fd, VFIO_GROUP_SET_CONTAINER, &container.fd))
		return weft_fail(error, -errno,
				 "cannot add IOMMU group %s to the VFIO container: %s; see `dmesg`",
				 group->name, strerror(errno));
	return 0;
}

static int choose_iommu(struct weft_error *error)
{
	if (ioctl(container.fd, VFIO_SET_IOMMU, VFIO_TYPE1v2_IOMMU) == 0)
		return 0;
	if (errno == EPERM)
		return weft_fail(
			error, -EPERM,
			"VFIO refuses an IOMMU that cannot remap interrupts: turn that on in the firmware, "
			"or run `echo 1 | sudo tee "
			"/sys/module/vfio_iommu_type1/parameters/allow_unsafe_interrupts`");
	return weft_fail(error, -errno, "VFIO cannot use the IOMMU: %s; run `sudo modprobe vfio_iommu_type1`",
			 strerror(errno));
}

/* Nothing can be mapped until the container has a group. */
static int start_container(const struct weft_vfio_group *first, const char *root, const char *address,
			   struct weft_error *error)
{
	container.fd = open_node(root, "vfio", address, error);
	if (container.fd < 0)
		return error->code;
	if (join_container(first, error) || choose_iommu(error) || weft_vfio_dma_start(&container, error)) {
		close(container.fd);
		return error->code;
	}
	return 0;
}

static int admit_group(const struct weft_vfio_group *group, const char *root, const char *address,
		       struct weft_error *error)
{
	struct vfio_group_status status = { .argsz = sizeof(status) };

	if (ioctl(group->fd, VFIO_GROUP_GET_STATUS, &status) || !(status.flags & VFIO_GROUP_FLAGS_VIABLE))
		return weft_fail(
			error, -EBUSY,
			"%s shares IOMMU group %s with a device that a kernel driver holds: unbind each one "
			"in "
			"`ls /sys/kernel/iommu_groups/%s/devices`, or move the drive to another slot",
			address, group->name, group->name);
	return weft_list_empty(&groups) ? start_container(group, root, address, error)
					: join_container(group, error);
}

static struct weft_vfio_group *open_group(const char *root, const char *name, const char *address,
					  struct weft_error *error)
{
	struct weft_vfio_group *group = calloc(1, sizeof(*group));

	if (!group) {
		weft_fail(error, -ENOMEM, "no memory for an IOMMU group");
		return NULL;
	}
	snprintf(group->name, sizeof(group->name), "%s", name);
	group->fd = open_node(root, name, address, error);
	if (group->fd >= 0 && admit_group(group, root, address, error) == 0) {
		weft_list_append(&groups, &group->link);
		return group;
	}
	if (group->fd >= 0)
		close(group->fd);
	free(group);
	return NULL;
}

static struct weft_vfio_group *get_group(const char *root, const char *name, const char *address,
					 struct weft_error *error)
{
	struct weft_vfio_group *group = NULL;

	pthread_mutex_lock(&mutex);
	weft_list_for_each(known, &groups, struct weft_vfio_group, link) {
		if (strcmp(known->name, name) == 0)
			group = known;
	}
	if (!group)
		group = open_group(root, name, address, error);
	if (group)
		group->devices++;
	pthread_mutex_unlock(&mutex);
	return group;
}

static void put_group(struct weft_vfio_group *group)
{
	pthread_mutex_lock(&mutex);
	if (--group->devices == 0) {
		weft_list_remove(&group->link);
		if (weft_list_empty(&groups)) {
			weft_vfio_dma_stop(&container);
			close(container.fd);
		}
		close(group->fd);
		free(group);
	}
	pthread_mutex_unlock(&mutex);
}

int weft_vfio_open(struct weft_vfio_device *device, const char *root, const char *group, const char *address,
		   struct weft_error *error)
{
	device->domain = &container.domain;
	device->group = get_group(root, group, address, error);
	if (!device->group)
		return error->code;
	device->fd = ioctl(device->group->fd, VFIO_GROUP_GET_DEVICE_FD, address);
	if (device->fd >= 0)
		return 0;
	weft_fail(error, -errno, "VFIO cannot open %s: %s; see `dmesg`", address, strerror(errno));
	put_group(device->group);
	return error->code;
}

void weft_vfio_close(struct weft_vfio_device *device)
{
	close(device->fd);
	put_group(device->group);
}

int weft_vfio_check_rights(const char *group, struct weft_error *error)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "/dev/vfio/%s", group);
	if (faccessat(AT_FDCWD, path, R_OK | W_OK, AT_EACCESS))
		return weft_fail(error, -errno, "cannot use %s: %s", path, strerror(errno));
	return weft_vfio_dma_check_limit(error);
}
