#include "bdev/volume/outside.h"

#include <errno.h>
#include <inttypes.h>

#include "bdev/layer.h"
#include "bdev/stacked/stacked.h"
#include "util/log.h"

struct claim {
	struct weft_bdev_user user;
	struct weft_bdev *bdev;
	struct weft_list attachments;
};

/* One store's share in a claim. */
struct weft_attachment {
	struct claim *claim;
	struct weft_outside *outside;
	struct weft_list link;
	struct weft_msg msg;
	struct weft_fence fence;
};

struct weft_outside *weft_outside_get(struct weft_store *store, const struct weft_uuid *uuid,
				      struct weft_error *error)
{
	weft_list_for_each(outside, &store->outsides, struct weft_outside, link) {
		if (weft_uuid_equal(&outside->uuid, uuid))
			return outside;
	}

	struct weft_outside *outside = weft_bdev_allocate(sizeof(*outside), error);

	if (outside) {
		outside->uuid = *uuid;
		outside->store = store;
		weft_list_append(&store->outsides, &outside->link);
	}
	return outside;
}

/* ---- Letting go ---- */

static void release(struct weft_msg *msg)
{
	struct weft_attachment *attachment = weft_container_of(msg, struct weft_attachment, msg);
	struct weft_store *store = attachment->outside->store;
	struct claim *claim = attachment->claim;

	weft_list_remove(&attachment->link);
	free(attachment);
	if (weft_list_empty(&claim->attachments)) {
		weft_bdev_close(claim->bdev);
		free(claim);
	}
	store->detachments--;
	weft_store_release(store);
}

static void fenced(struct weft_fence *fence)
{
	weft_reactor_post(weft_admin_reactor(), &weft_container_of(fence, struct weft_attachment, fence)->msg,
			  release);
}

static void start_fence(struct weft_msg *msg)
{
	struct weft_attachment *attachment = weft_container_of(msg, struct weft_attachment, msg);

	weft_fence_all(&attachment->fence, attachment->outside->store, fenced);
}

static void detach(struct weft_outside *outside)
{
	outside->bdev = NULL;
	outside->store->detachments++;
	weft_reactor_post(outside->store->home, &outside->attachment->msg, start_fence);
	outside->attachment = NULL;
}

static bool is_needed(const struct weft_outside *outside)
{
	weft_list_for_each(volume, &outside->store->volumes, struct weft_volume, link) {
		if (volume->outside == outside)
			return true;
	}
	return false;
}

void weft_store_detach_unneeded(struct weft_store *store)
{
	weft_list_for_each(outside, &store->outsides, struct weft_outside, link) {
		if (outside->attachment && (store->is_closing || !is_needed(outside)))
			detach(outside);
	}
}

static bool has_no_detachments(void *store)
{
	return !((struct weft_store *)store)->detachments;
}

void weft_store_await_detachments(struct weft_store *store)
{
	if (store->detachments)
		weft_admin_wait_until(has_no_detachments, store);
}

/* ---- The claim ---- */

static struct claim *claim_of(struct weft_bdev_user *user)
{
	return weft_container_of(user, struct claim, user);
}

static void parent_removed(struct weft_bdev_user *user, enum weft_removal reason)
{
	weft_list_for_each(attachment, &claim_of(user)->attachments, struct weft_attachment, link) {
		struct weft_outside *outside = attachment->outside;

		if (outside->attachment != attachment)
			continue;
		detach(outside);
		weft_list_for_each(volume, &outside->store->volumes, struct weft_volume, link) {
			if (volume->outside != outside || !volume->bdev)
				continue;
			if (reason != WEFT_REMOVAL_STOPPING)
				weft_log_limited(
					WEFT_LOG_WARNING, "volume %s has no bdev until its parent %s is back",
					weft_volume_alias(volume).text, claim_of(user)->bdev->info.name);
			weft_bdev_remove(volume->bdev, reason);
		}
	}
}

static void parent_limited(struct weft_bdev_user *user)
{
	weft_list_for_each(attachment, &claim_of(user)->attachments, struct weft_attachment, link)
		weft_store_review_limits(attachment->outside->store);
}

bool weft_bdev_is_outside_parent(const struct weft_bdev *bdev)
{
	return bdev->user && bdev->user->removed == parent_removed;
}

static struct claim *claim_bdev(struct weft_bdev *bdev, struct weft_error *error)
{
	if (weft_bdev_is_outside_parent(bdev))
		return claim_of(bdev->user);

	struct claim *claim = weft_bdev_allocate(sizeof(*claim), error);

	if (!claim)
		return NULL;
	*claim = (struct claim){ { "volumes that are its clones", NULL, parent_removed, parent_limited },
				 bdev,
				 WEFT_LIST_INIT(claim->attachments) };
	if (weft_bdev_open(bdev, &claim->user, error) == 0)
		return claim;
	free(claim);
	return NULL;
}

struct search {
	const struct weft_store *store;
	uint64_t number;
	unsigned depth;
	bool is_found;
};

/* It goes by whole stores, so the answer holds for any volume that is later given a parent that is attached.
 */
/* NOLINTNEXTLINE(misc-no-recursion): its depth is bounded */
static void look_for_store(struct weft_bdev *bdev, void *arg)
{
	struct search *search = arg;
	const struct weft_volume *volume = weft_volume_of(bdev);

	search->is_found |= ++search->depth > WEFT_STACKED_DEPTH_MAX || bdev == search->store->base;
	if (!search->is_found && volume && volume->store->last_search != search->number) {
		volume->store->last_search = search->number;
		weft_list_for_each(outside, &volume->store->outsides, struct weft_outside, link) {
			if (outside->bdev)
				look_for_store(outside->bdev, search);
		}
	}
	if (!search->is_found)
		weft_bdev_visit_bases(bdev, look_for_store, search);
	search->depth--;
}

/* A read that came back into its own store could go round for ever. */
static int check_parent(const struct weft_store *store, struct weft_bdev *bdev, struct weft_error *error)
{
	static uint64_t searches;
	struct search search = { store, ++searches };

	look_for_store(bdev, &search);
	if (search.is_found)
		return weft_fail(
			error, -EINVAL,
			"bdev %s cannot be an outside parent in store %s, as it or its own store reads "
			"from that store, or through too many bdevs",
			bdev->info.name, store->name);
	if (bdev->info.block_size > 1U << store->geometry.sector_shift)
		return weft_fail(error, -EINVAL,
				 "bdev %s has blocks of %" PRIu32
				 " bytes, which are larger than those of store %s",
				 bdev->info.name, bdev->info.block_size, store->name);
	return 0;
}

int weft_outside_attach(struct weft_outside *outside, struct weft_error *error)
{
	char uuid[WEFT_UUID_TEXT_SIZE];

	if (outside->attachment)
		return 0;
	weft_uuid_format(&outside->uuid, uuid);

	struct weft_bdev *bdev = weft_bdev_find(uuid);

	if (!bdev || !weft_uuid_equal(&bdev->info.uuid, &outside->uuid))
		return weft_fail(error, -ENODEV, "its outside parent, the bdev with uuid %s, is missing",
				 uuid);
	if (check_parent(outside->store, bdev, error))
		return error->code;

	struct weft_attachment *attachment = weft_bdev_allocate(sizeof(*attachment), error);
	struct claim *claim = attachment ? claim_bdev(bdev, error) : NULL;

	if (!claim) {
		free(attachment);
		return error->code;
	}
	attachment->claim = claim;
	attachment->outside = outside;
	weft_list_append(&claim->attachments, &attachment->link);
	outside->attachment = attachment;
	outside->bdev = bdev;
	outside->store->holds++;
	return 0;
}
