/* lvol_check: checks, dumps and repairs a volume store that is not in use. */
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "../common/flags.h"
#include "../common/say.h"
#include "bdev/bdev.h"
#include "env/env.h"
#include "output.h"
#include "pass.h"
#include "reactor/runtime.h"
#include "util/common.h"
#include "util/log.h"
#include "weft/version.h"

/* As fsck's, which add up. */
enum {
	STATUS_REPAIRED = 1,
	STATUS_DAMAGED = 4,
	STATUS_FAILED = 8,
	STATUS_USAGE = 16,
};

enum {
	STOP_TIMEOUT_MS = 10000,
};

static unsigned dump, json, repair, help, version;

static const struct flag flags[] = {
	{ "dump", 'd', NULL, "list the store, its volumes, and where on the disk each range of them lies",
	  .times = &dump },
	{ "json", 'j', NULL, "print one JSON object instead of text", .times = &json },
	{ "repair", 'r', NULL, "rewrite damaged metadata from its other copy", .times = &repair },
	{ "help", 'h', NULL, "print this text", .times = &help },
	{ "version", 'v', NULL, "print the version", .times = &version },
	{ NULL },
};

static const struct flag *const tables[] = { flags, NULL };

static void print_usage(void)
{
	printf("usage: %s [flag...] FILE-OR-DEVICE\n"
	       "Checks both copies of a volume store's metadata, while no target is using the store.\n\n",
	       program_invocation_short_name);
	flags_print(tables);
	printf("\nIt writes only with --repair. It also checks and dumps a store of SPDK's, and never writes "
	       "to that.\n"
	       "\nThe exit status is 0 for a sound store, or the sum of: 1, damage was repaired; 4, damage "
	       "remains;\n"
	       "8, the check could not be made; 16, the command line is wrong.\n");
}

/* Success is what a third pass finds on the disk, not what the second believes it wrote. */
static int mend(struct pass *found, struct weft_error *error)
{
	struct pass writing = { .path = found->path, .repairs = true }, after = { .path = found->path };

	if (pass_run(&writing, error) || pass_run(&after, error))
		return STATUS_FAILED | STATUS_DAMAGED;

	int status = after.repairable + after.lost < found->repairable + found->lost ? STATUS_REPAIRED : 0;

	*found = after;
	return status;
}

static bool conclude(int status, const struct pass *last)
{
	if (status & STATUS_FAILED)
		return output_end("failed", NULL);
	if (last->is_unusable)
		return output_end("damaged", "The store cannot be opened.");
	if (last->lost)
		return output_end("damaged", status & STATUS_REPAIRED
						     ? "The metadata was rewritten, but some of it is lost."
						     : "Some metadata is lost in both copies.");
	if (last->repairable)
		return output_end("repairable",
				  repair ? "The damage is still there after the repair."
					 : "Nothing is lost, and --repair can mend the damage.");
	return status ? output_end("repaired", "The store was repaired.")
		      : output_end("sound", "The store is sound.");
}

static int check(const char *path)
{
	struct pass pass = { .path = path, .prints_problems = true, .dumps = dump };
	struct weft_error error;

	output_begin(json);

	int status = pass_run(&pass, &error) ? STATUS_FAILED : 0;

	if (status == 0 && repair && (pass.repairable || pass.lost) && !pass.is_unusable)
		status = mend(&pass, &error);
	if (pass.repairable || pass.lost)
		status |= STATUS_DAMAGED;
	if (status & STATUS_FAILED)
		say("%s", error.text);
	if (!conclude(status, &pass)) {
		say("out of memory");
		status |= STATUS_FAILED;
	}
	return status;
}

static int run(const char *path)
{
	struct weft_error error;

	weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_ERROR);
	weft_log_set_level(WEFT_LOG_SYSLOG, WEFT_LOG_DISABLED);
	if (weft_env_start(&(struct weft_env_opts){ .no_huge = true }, &error) ||
	    weft_runtime_start(&(struct weft_runtime_opts){ .count = 1 }, &error)) {
		say("%s", error.text);
		return STATUS_FAILED;
	}
	weft_admin_lock();

	int status = check(path);

	if (weft_bdevs_stop(STOP_TIMEOUT_MS, &error)) {
		/* A stuck disk may still write to our memory, so free none of it. */
		say("%s", error.text);
		fflush(stdout);
		_exit(status | STATUS_FAILED);
	}
	weft_admin_unlock();
	weft_runtime_stop();
	weft_env_stop();
	return status;
}

int main(int argc, char **argv)
{
	static struct words operands;
	struct weft_error error;
	int status = 0;

	if (flags_parse(tables, argc, argv, &operands, &error)) {
		say("%s", error.text);
		return STATUS_USAGE;
	}
	if (help) {
		print_usage();
	} else if (version) {
		printf("weft %s\n", weft_version());
	} else if (operands.count == 1) {
		status = run(operands.items[0]);
	} else {
		say("name one file or device; --help says more");
		return STATUS_USAGE;
	}
	return finish_output(EXIT_SUCCESS) ? status | STATUS_FAILED : status;
}
