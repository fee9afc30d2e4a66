#include "bdev/rbd/gateway_record.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "util/common.h"

enum {
	VERSION = 1
};

static_assert(sizeof(struct weft_gateway_record) == 272 && sizeof(struct weft_export_identity) == 288,
	      "a change to these needs a new version");

static struct weft_uuid process, pid_space;

static void identify_process(void)
{
	char boot_id[WEFT_UUID_TEXT_SIZE], origin[128];
	FILE *file = fopen("/proc/sys/kernel/random/boot_id", "re");
	struct stat space;

	weft_uuid_generate(&process);
	if (!file)
		return;
	if (fgets(boot_id, sizeof(boot_id), file) && stat("/proc/self/ns/pid", &space) == 0) {
		snprintf(origin, sizeof(origin), "pids:%s:%ju", boot_id, (uintmax_t)space.st_ino);
		weft_uuid_derive(&pid_space, origin);
	}
	fclose(file);
}

static bool is_printable(char character)
{
	return character >= ' ' && character <= '~';
}

void weft_gateway_record_describe_process(struct weft_gateway_record *record)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, identify_process);
	record->version = VERSION;
	record->pid = (uint32_t)getpid();
	record->process = process;
	record->pid_space = pid_space;
	memset(record->hostname, 0, sizeof(record->hostname));
	gethostname(record->hostname, sizeof(record->hostname) - 1);
	for (char *at = record->hostname; *at; at++)
		*at = (char)(is_printable(*at) ? *at : '?');
}

static bool is_text(const char *field, size_t size)
{
	size_t length = 0;

	while (length < size && is_printable(field[length]))
		length++;
	return length < size && !field[length];
}

/* Without a nonce, the blocklist would take it to mean every client on that machine. */
bool weft_gateway_is_client_address(const char *text)
{
	const char *slash = is_text(text, WEFT_RBD_ADDRESS_SIZE) ? strchr(text, '/') : NULL;

	return slash && slash[1] >= '1' && slash[1] <= '9';
}

const char *weft_gateway_record_fault(const void *bytes, size_t size)
{
	const struct weft_gateway_record *record = bytes;

	if (size >= sizeof(record->version) && record->version != VERSION)
		return "it has a format version that this weft does not know";
	if (size < weft_gateway_record_size(0))
		return "it is cut short";
	if (record->export_count > WEFT_GATEWAY_EXPORTS_MAX ||
	    size != weft_gateway_record_size(record->export_count))
		return "its size is wrong";
	if (!is_text(record->hostname, sizeof(record->hostname)) ||
	    !weft_gateway_is_client_address(record->client_address) || !record->pid ||
	    record->pid > INT32_MAX)
		return "what it holds makes no sense";
	for (unsigned i = 0; i < record->export_count; i++) {
		if (weft_gateway_record_exports(record)[i].subnqn[WEFT_NQN_MAX])
			return "what it holds makes no sense";
	}
	return NULL;
}

bool weft_gateway_has_exited(const struct weft_gateway_record *ours, const struct weft_gateway_record *other)
{
	if (weft_uuid_is_zero(&ours->pid_space) || !weft_uuid_equal(&ours->pid_space, &other->pid_space))
		return false;
	if (other->pid == ours->pid)
		return !weft_uuid_equal(&ours->process, &other->process);
	return kill((pid_t)other->pid, 0) && errno == ESRCH;
}

struct weft_gateway_name weft_gateway_name(const struct weft_gateway_record *record)
{
	struct weft_gateway_name name;

	snprintf(name.text, sizeof(name.text), "%s (pid %" PRIu32 ")", record->hostname, record->pid);
	return name;
}

static struct uuid_text {
	char text[WEFT_UUID_TEXT_SIZE];
} text_of(const struct weft_uuid *uuid)
{
	struct uuid_text formatted;

	weft_uuid_format(uuid, formatted.text);
	return formatted;
}

int weft_gateway_check_disk(const struct weft_gateway_record *ours, const struct weft_gateway_record *other,
			    struct weft_error *error)
{
	if (other->block_size != ours->block_size)
		return weft_fail(error, -EEXIST,
				 "the gateway on %s serves this image with block_size %" PRIu32
				 ", not %" PRIu32 ": give every gateway the same",
				 weft_gateway_name(other).text, other->block_size, ours->block_size);
	/* A target may have a read-only image twice, under two UUIDs. */
	if (!ours->read_only && !other->read_only && !weft_uuid_equal(&ours->uuid, &other->uuid))
		return weft_fail(
			error, -EEXIST,
			"the gateway on %s serves this image with uuid %s, not %s: give every gateway "
			"the same, or none",
			weft_gateway_name(other).text, text_of(&other->uuid).text, text_of(&ours->uuid).text);
	return 0;
}

/* NULL if hosts would take them for the same namespace. */
static const char *differing_identifier(const struct weft_export_identity *one,
					const struct weft_export_identity *other)
{
	if (!weft_uuid_equal(&one->uuid, &other->uuid))
		return "uuid";
	if (memcmp(one->nguid, other->nguid, sizeof(one->nguid)) != 0)
		return "nguid";
	return memcmp(one->eui64, other->eui64, sizeof(one->eui64)) != 0 ? "eui64" : NULL;
}

static int check_pair(const struct weft_export_identity *ours, const struct weft_export_identity *theirs,
		      const char *gateway, struct weft_error *error)
{
	bool is_same_subsystem = strcmp(ours->subnqn, theirs->subnqn) == 0;
	bool is_same_place = is_same_subsystem && ours->nsid == theirs->nsid;
	const char *identifier = differing_identifier(ours, theirs);

	if (is_same_subsystem && ours->min_cntlid <= theirs->max_cntlid &&
	    theirs->min_cntlid <= ours->max_cntlid)
		return weft_fail(
			error, -EEXIST,
			"the gateway on %s serves %s with controller IDs %u to %u, which overlap %u to "
			"%u here: create the subsystem with its own min_cntlid and max_cntlid on each "
			"gateway",
			gateway, ours->subnqn, theirs->min_cntlid, theirs->max_cntlid, ours->min_cntlid,
			ours->max_cntlid);
	if (identifier && (is_same_place || weft_uuid_equal(&ours->bdev_uuid, &theirs->bdev_uuid)))
		return weft_fail(error, -EEXIST,
				 "the gateway on %s serves this image as namespace %" PRIu32
				 " of %s with another %s: give every gateway the same identifiers, or none",
				 gateway, theirs->nsid, theirs->subnqn, identifier);
	if (is_same_subsystem && !is_same_place && weft_uuid_equal(&ours->uuid, &theirs->uuid))
		return weft_fail(error, -EEXIST,
				 "the gateway on %s serves this disk as namespace %" PRIu32
				 " of %s, not %" PRIu32 ": give every gateway the same nsid",
				 gateway, theirs->nsid, theirs->subnqn, ours->nsid);
	return 0;
}

int weft_gateway_check_export(const struct weft_export_identity *ours,
			      const struct weft_gateway_record *other, struct weft_error *error)
{
	const struct weft_gateway_name name = weft_gateway_name(other);

	for (unsigned i = 0; i < other->export_count; i++) {
		if (check_pair(ours, &weft_gateway_record_exports(other)[i], name.text, error))
			return error->code;
	}
	return 0;
}
