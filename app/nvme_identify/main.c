/* nvme_identify: prints what controllers say of themselves. */
#include <errno.h>
#include <stdio.h>

#include "../common/attachment.h"
#include "../common/reach.h"
#include "../common/say.h"
#include "env/env.h"
#include "sections.h"
#include "util/common.h"
#include "weft/version.h"

static unsigned help, version;

static const struct flag flags[] = {
	{ "help", 'h', NULL, "print this text", .times = &help },
	{ "version", 'v', NULL, "print the version", .times = &version },
	{ NULL },
};

static const struct flag *const tables[] = { reach_flags, flags, NULL };

static void print_usage(void)
{
	printf("usage: %s [flag...]\n"
	       "Prints a controller, its namespaces and its health, or a discovery service's log.\n\n",
	       program_invocation_short_name);
	flags_print(tables);
	printf("\n" REACH_HELP);
}

static int show_discovery_log(struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	struct weft_nvmf_discovery_entry *entries = NULL;
	int count = weft_host_discover(ctrlr, &entries, error);

	for (int i = 0; i < count; i++)
		print_discovery_entry(i, &entries[i]);
	free(entries);
	return WEFT_MIN(count, 0);
}

static int show_namespace(struct weft_host_ctrlr *ctrlr, uint32_t nsid, struct weft_error *error)
{
	struct weft_host_ns ns;
	int status = weft_host_identify_ns(ctrlr, nsid, &ns, error);

	if (status == 0)
		print_namespace(&ns);
	return status;
}

static int show_namespaces(struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	uint32_t *nsids = NULL;
	int count = weft_host_list_namespaces(ctrlr, &nsids, error);
	int status = WEFT_MIN(count, 0);

	for (int i = 0; i < count && status == 0; i++) {
		status = show_namespace(ctrlr, nsids[i], error);
		/* It has gone since it was listed. */
		if (status == -ENOENT)
			status = 0;
	}
	free(nsids);
	return status;
}

static int show_health(struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	struct weft_nvme_smart_log log;
	int status =
		weft_host_get_log(ctrlr, WEFT_NVME_LOG_SMART, WEFT_NVME_NSID_ALL, &log, sizeof(log), error);

	if (status == 0)
		print_health(&log);
	return status;
}

static bool show(const struct weft_host_trid *trid, const struct weft_host_opts *opts,
		 struct weft_error *error)
{
	struct attachment *attachment = attachment_open(trid, opts, error);
	bool failed;

	if (!attachment)
		return false;

	struct weft_host_ctrlr *ctrlr = attachment->ctrlr;

	print_controller(attachment->info);
	if (attachment->info->is_discovery)
		failed = show_discovery_log(ctrlr, error);
	else
		failed = (trid->nsid ? show_namespace(ctrlr, trid->nsid, error)
				     : show_namespaces(ctrlr, error)) ||
			 show_health(ctrlr, error);
	attachment_close(attachment);
	return !failed;
}

static int show_all(const struct reach *reach)
{
	struct weft_error error;
	int status = EXIT_SUCCESS;

	if (reach_start_memory(reach, 0, &error)) {
		say("%s", error.text);
		return EXIT_FAILURE;
	}
	for (unsigned i = 0; i < reach->count; i++) {
		if (!show(&reach->trids[i], &reach->opts, &error)) {
			say("%s", error.text);
			status = EXIT_FAILURE;
		}
	}
	weft_env_stop();
	return status;
}

int main(int argc, char **argv)
{
	static struct reach reach;
	struct weft_error error;

	if (flags_parse(tables, argc, argv, NULL, &error) ||
	    (!help && !version && reach_resolve(&reach, true, &error))) {
		say("%s", error.text);
		return EXIT_USAGE;
	}
	if (help)
		print_usage();
	else if (version)
		printf("weft %s\n", weft_version());
	return finish_output(help || version ? EXIT_SUCCESS : show_all(&reach));
}
