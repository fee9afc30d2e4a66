/* How stacked bdevs hold their bases. Admin context. */
#pragma once

#include "bdev/stacked/channel.h"

/* The one user of a base, on behalf of the bdevs that stand on it. */
struct weft_claim {
	struct weft_bdev_user user;
	struct weft_bdev *bdev;
	unsigned holds;        /* its maker has one, and so has each struct weft_base */
	struct weft_list uses; /* of struct weft_base, whose bdevs are to hear of growth and loss */
	bool only_holds;       /* its maker is the base's user instead, and passes on what it hears */
	bool *released;        /* optional: set when the base is free again */
	char description[sizeof("the split parts of ") + WEFT_BDEV_NAME_MAX];
};

/* One bdev's use of a base. It outlasts its time in the slot until no reactor has I/O in it. */
struct weft_base {
	struct weft_claim *claim;
	struct weft_stacked *stacked;
	struct weft_list link;
	unsigned index;
	unsigned draining; /* reactors */
	struct weft_base_channel channels[];
};

/* `user` and `name` together complete "it is in use by ...". The caller holds it. */
struct weft_claim *weft_claim_create(struct weft_bdev *bdev, const char *user, const char *name,
				     struct weft_error *error);
void weft_claim_release(struct weft_claim *claim);

/* For the bdev called `name`: one for each base that is not NULL, or none. */
int weft_claims_create(struct weft_claim **claims, struct weft_bdev *const *bases, unsigned count,
		       const char *name, struct weft_error *error);
void weft_claims_release(struct weft_claim *const *claims, unsigned count);

/* NULL if the bdev has no user, or one of another sort. */
struct weft_claim *weft_claim_on(const struct weft_bdev *bdev);

/* Takes the base away from the bdevs that stand on it. */
void weft_claim_revoke(struct weft_claim *claim, enum weft_removal reason);

/* Fills the slot, without telling the reactors. */
int weft_base_attach(struct weft_stacked *stacked, unsigned index, struct weft_claim *claim,
		     struct weft_error *error);

/* Lets go of the claim. The caller frees `base` when no reactor can reach it. */
void weft_base_release(struct weft_base *base);
