#include "bdev/stacked/bases.h"

#include <errno.h>
#include <stdio.h>

#include "bdev/layer.h"
#include "util/log.h"

static struct weft_claim *claim_of(struct weft_bdev_user *user)
{
	return weft_container_of(user, struct weft_claim, user);
}

static void lose_base(struct weft_stacked *stacked, unsigned index, enum weft_removal reason)
{
	const struct weft_stacked_kind *kind = stacked->kind;

	/* A stop removes the newest bdev first, which may be a base that was put in later. */
	if (reason != WEFT_REMOVAL_STOPPING && kind->base_lost && kind->base_lost(stacked, index, reason))
		weft_stacked_empty_slot(stacked, index);
	else
		weft_bdev_remove(stacked->bdev, reason);
}

void weft_claim_revoke(struct weft_claim *claim, enum weft_removal reason)
{
	claim->holds++;
	while (!weft_list_empty(&claim->uses)) {
		struct weft_base *base = weft_list_first(&claim->uses, struct weft_base, link);

		weft_list_remove(&base->link);
		lose_base(base->stacked, base->index, reason);
	}
	weft_claim_release(claim);
}

static void base_removed(struct weft_bdev_user *user, enum weft_removal reason)
{
	weft_claim_revoke(claim_of(user), reason);
}

static void base_resized(struct weft_bdev_user *user)
{
	weft_list_for_each(base, &claim_of(user)->uses, struct weft_base, link) {
		struct weft_bdev *bdev = base->stacked->bdev;
		struct weft_error error;

		if (base->stacked->kind->base_grew)
			base->stacked->kind->base_grew(base->stacked);
		else if (weft_bdev_resize(bdev, weft_stacked_capacity(base->stacked), &error))
			weft_log(WEFT_LOG_WARNING, "bdev %s cannot grow with its bases: %s", bdev->info.name,
				 error.text);
	}
}

static void base_limited(struct weft_bdev_user *user)
{
	weft_list_for_each(base, &claim_of(user)->uses, struct weft_base, link)
		weft_bdev_review_limits(base->stacked->bdev);
}

struct weft_claim *weft_claim_on(const struct weft_bdev *bdev)
{
	return bdev->user && bdev->user->removed == base_removed ? claim_of(bdev->user) : NULL;
}

struct weft_claim *weft_claim_create(struct weft_bdev *bdev, const char *user, const char *name,
				     struct weft_error *error)
{
	struct weft_claim *claim = weft_bdev_allocate(sizeof(*claim), error);

	if (!claim)
		return NULL;
	*claim =
		(struct weft_claim){ .user = { claim->description, base_resized, base_removed, base_limited },
				     .bdev = bdev,
				     .holds = 1,
				     .uses = WEFT_LIST_INIT(claim->uses) };
	snprintf(claim->description, sizeof(claim->description), "%s %s", user, name);
	if (weft_bdev_open(bdev, &claim->user, error)) {
		free(claim);
		return NULL;
	}
	return claim;
}

void weft_claim_release(struct weft_claim *claim)
{
	if (--claim->holds)
		return;
	if (claim->only_holds)
		weft_bdev_release(claim->bdev);
	else
		weft_bdev_close(claim->bdev);
	if (claim->released)
		*claim->released = true;
	free(claim);
}

int weft_claims_create(struct weft_claim **claims, struct weft_bdev *const *bases, unsigned count,
		       const char *name, struct weft_error *error)
{
	for (unsigned i = 0; i < count; i++) {
		claims[i] = bases[i] ? weft_claim_create(bases[i], "bdev", name, error) : NULL;
		if (bases[i] && !claims[i]) {
			weft_claims_release(claims, i);
			return error->code;
		}
	}
	return 0;
}

void weft_claims_release(struct weft_claim *const *claims, unsigned count)
{
	for (unsigned i = 0; i < count; i++) {
		if (claims[i])
			weft_claim_release(claims[i]);
	}
}

int weft_base_attach(struct weft_stacked *stacked, unsigned index, struct weft_claim *claim,
		     struct weft_error *error)
{
	struct weft_base *base =
		weft_calloc_lines(sizeof(*base) + weft_reactor_count() * sizeof(base->channels[0]));

	if (!base)
		return weft_fail(error, -ENOMEM, "no memory for another bdev");
	*base = (struct weft_base){ .claim = claim, .stacked = stacked, .index = index };
	for (unsigned i = 0; i < weft_reactor_count(); i++)
		base->channels[i] = (struct weft_base_channel){ .channel = claim->bdev->channels[i],
								.index = index,
								.base = base };
	claim->holds++;
	weft_list_append(&claim->uses, &base->link);
	stacked->slots[index] = base;
	return 0;
}

void weft_base_release(struct weft_base *base)
{
	weft_list_remove(&base->link);
	weft_claim_release(base->claim);
}

struct weft_bdev *weft_stacked_base(const struct weft_stacked *stacked, unsigned index)
{
	return stacked->slots[index] ? stacked->slots[index]->claim->bdev : NULL;
}

uint64_t weft_stacked_capacity(const struct weft_stacked *stacked)
{
	return stacked->kind->capacity ? stacked->kind->capacity(stacked)
				       : weft_stacked_smallest_base(stacked);
}

uint64_t weft_stacked_smallest_base(const struct weft_stacked *stacked)
{
	uint64_t blocks = UINT64_MAX;

	for (unsigned i = 0; i < stacked->base_count; i++) {
		const struct weft_bdev *base = weft_stacked_base(stacked, i);

		if (base)
			blocks = WEFT_MIN(blocks, weft_bdev_num_blocks(base));
	}
	return blocks;
}

static void count_drained(struct weft_msg *msg)
{
	struct weft_base *base = weft_container_of(msg, struct weft_base_channel, leave)->base;

	if (--base->draining)
		return;
	weft_base_release(base);
	weft_bdev_release(base->stacked->bdev);
	free(base);
}

static void report_drained(struct weft_base_channel *base)
{
	weft_reactor_post(weft_admin_reactor(), &base->leave, count_drained);
}

static void leave_slot(struct weft_msg *msg)
{
	struct weft_base_channel *base = weft_container_of(msg, struct weft_base_channel, leave);

	weft_stacked_channel(base->base->stacked, base->channel->reactor)->bases[base->index] = NULL;
	base->drained = report_drained;
	if (!base->in_flight)
		report_drained(base);
}

void weft_stacked_empty_slot(struct weft_stacked *stacked, unsigned index)
{
	struct weft_base *base = stacked->slots[index];

	if (!base)
		return;
	stacked->slots[index] = NULL;
	weft_list_remove(&base->link);
	weft_bdev_review_limits(stacked->bdev);
	weft_bdev_hold(stacked->bdev);
	base->draining = weft_reactor_count();
	for (unsigned i = 0; i < weft_reactor_count(); i++)
		weft_reactor_post(weft_reactor_at(i), &base->channels[i].leave, leave_slot);
}

static void enter_slot(struct weft_stacked_channel *channel, void *arg)
{
	struct weft_base *base = arg;

	channel->bases[base->index] = &base->channels[weft_reactor_index(channel->reactor)];
}

int weft_stacked_fill_slot(struct weft_stacked *stacked, unsigned index, struct weft_bdev *base,
			   struct weft_error *error)
{
	const char *name = stacked->bdev->info.name;

	if (weft_bdev_check_listed(stacked->bdev, error))
		return error->code;
	if (stacked->slots[index])
		return weft_fail(error, -EEXIST, "bdev %s already has %s as base %u", name,
				 weft_stacked_base(stacked, index)->info.name, index);
	if (weft_stacked_check_base(stacked, base, error))
		return error->code;

	struct weft_claim *claim = weft_claim_create(base, "bdev", name, error);

	if (!claim)
		return error->code;

	int status = weft_base_attach(stacked, index, claim, error);

	weft_claim_release(claim);
	if (status)
		return status;
	if (weft_stacked_capacity(stacked) < weft_bdev_num_blocks(stacked->bdev)) {
		weft_base_release(stacked->slots[index]);
		free(stacked->slots[index]);
		stacked->slots[index] = NULL;
		return weft_fail(error, -EINVAL, "bdev %s is too small to be a base of %s", base->info.name,
				 name);
	}
	weft_bdev_review_limits(stacked->bdev);
	weft_stacked_call(stacked, enter_slot, stacked->slots[index]);
	return 0;
}
