/* What a gateway tells the others about itself. doc/ceph.md has the format. Any thread. */
#pragma once

#include "bdev/export.h"
#include "bdev/rbd/rbd.h"

enum {
	WEFT_GATEWAY_EXPORTS_MAX = 1024
};

/* A struct weft_export_identity follows for each export. */
struct weft_gateway_record {
	uint32_t version;
	uint32_t export_count;
	uint32_t block_size;
	uint32_t pid;
	struct weft_uuid process;   /* random */
	struct weft_uuid pid_space; /* the same where a PID means the same; zero if that is unknown */
	struct weft_uuid uuid;      /* the bdev's */
	uint8_t read_only;
	uint8_t gap65[7];
	char hostname[72];
	char client_address[WEFT_RBD_ADDRESS_SIZE];
};

static inline size_t weft_gateway_record_size(unsigned export_count)
{
	return sizeof(struct weft_gateway_record) + export_count * sizeof(struct weft_export_identity);
}

static inline struct weft_export_identity *
weft_gateway_record_exports(const struct weft_gateway_record *record)
{
	return (struct weft_export_identity *)(record + 1);
}

/* Fills in the version, and what is true of the whole process. May block. */
void weft_gateway_record_describe_process(struct weft_gateway_record *record);

/* What is wrong with these bytes, or NULL. */
const char *weft_gateway_record_fault(const void *bytes, size_t size);

/* Whether the text is fit to be a record's `client_address`. */
bool weft_gateway_is_client_address(const char *text);

/* Whether the other one ran beside this process, and has ended. */
bool weft_gateway_has_exited(const struct weft_gateway_record *ours, const struct weft_gateway_record *other);

/* Completes "the gateway on ...". */
struct weft_gateway_name {
	char text[100];
} weft_gateway_name(const struct weft_gateway_record *record);

/* Both fail with -EEXIST, and name the other gateway. The first leaves our exports aside. */
int weft_gateway_check_disk(const struct weft_gateway_record *ours, const struct weft_gateway_record *other,
			    struct weft_error *error);
int weft_gateway_check_export(const struct weft_export_identity *ours,
			      const struct weft_gateway_record *other, struct weft_error *error);
