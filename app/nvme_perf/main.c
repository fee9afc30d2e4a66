/* nvme_perf: keeps a number of I/Os in flight to each device, and says how fast they were done. */
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../common/say.h"
#include "env/env.h"
#include "options.h"
#include "results.h"
#include "weft/version.h"

static struct run run;

/* The first ends the measurement in order. A second, or one during set-up, waits for nothing. */
static void interrupt(int number)
{
	if (atomic_exchange(&run.signals.stop, true) || !atomic_load(&run.signals.go))
		atomic_store(&run.signals.abandon, true);
}

static void set_up_process(void)
{
	const struct sigaction action = { .sa_handler = interrupt, .sa_flags = SA_RESTART };
	struct rlimit descriptors;

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	/* So that a drive is still shut down when the output has no reader. */
	signal(SIGPIPE, SIG_IGN);
	if (getrlimit(RLIMIT_NOFILE, &descriptors) == 0) {
		descriptors.rlim_cur = descriptors.rlim_max;
		setrlimit(RLIMIT_NOFILE, &descriptors);
	}
}

static int report_error(const struct weft_error *error)
{
	say("%s", error->text);
	return EXIT_FAILURE;
}

static int report_results(void)
{
	static struct results results;
	struct weft_error error;
	int status = EXIT_SUCCESS;

	results_gather(&results, &run);
	if (!options.json)
		results_print_table(&results);
	else if (results_print_json(&results, &error))
		status = report_error(&error);
	status = finish_output(status);
	for (unsigned i = 0; i < run.stream_count; i++) {
		const struct stream *stream = run.streams[i];

		if (stream->failed) {
			say("%s from core %d: %s", stream->device->name, stream->cpu, stream->failure.text);
			status = EXIT_FAILURE;
		}
	}
	return status;
}

static int measure(void)
{
	struct devices devices;
	struct weft_error error;
	bool failed = devices_open(&devices, &run.signals.abandon, &error) ||
		      run_prepare(&run, &devices, &error) || run_execute(&run, &error);
	int status = failed ? report_error(&error) : report_results();

	if (run_release(&run, &error))
		_exit(report_error(&error));
	devices_close(&devices);
	return status;
}

int main(int argc, char **argv)
{
	struct weft_error error;

	if (options_parse(argc, argv, &error)) {
		report_error(&error);
		return EXIT_USAGE;
	}
	if (options.help)
		options_print_usage();
	else if (options.version)
		printf("weft %s\n", weft_version());
	if (options.help || options.version)
		return finish_output(EXIT_SUCCESS);
	set_up_process();
	if (reach_start_memory(&options.reach, options.mem_size_mib, &error))
		return report_error(&error);

	int status = measure();

	weft_env_stop();
	return status;
}
