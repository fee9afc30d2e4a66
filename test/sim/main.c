/* Runs a range of seeds, and says which one failed, however it did. */
#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

#include "sim.h"

enum {
	EXIT_USAGE = 2,
	SEED_CPU_SECONDS_MAX = 20,
	SEEDS_FOR_EVERY_EVENT = 500,
	PROGRESS_SEEDS = 100000,
};

static const char usage[] = "usage: sim [OPTION]... FIRST[-LAST]\n"
			    "Runs the stories of those seeds.\n"
			    "  --trace      print what happens\n"
			    "  --events     count what happened, by kind\n"
			    "  --hashes     print a hash of each story, and nothing else\n"
			    "  --backwards  begin with the last seed\n";

extern struct sim_tally __start_sim_tallies[], __stop_sim_tallies[];
__attribute__((weak)) void __sanitizer_set_death_callback(void (*callback)(void));

static const char *program;

static void name_the_seed(void)
{
	fflush(stdout);
	fprintf(stderr, "seed %" PRIu64 " failed at step %" PRIu64 ", in %s; see `%s --trace %" PRIu64 "`\n",
		sim.seed, sim.steps, sim.running, program, sim.seed);
}

void sim_fail(const char *format, ...)
{
	va_list args;

	fflush(stdout);
	va_start(args, format);
	vfprintf(stderr, format, args);
	va_end(args);
	fputc('\n', stderr);
	name_the_seed();
	_exit(EXIT_FAILURE);
}

/* NOLINTBEGIN(bugprone-signal-handler, cert-sig30-c): there is one thread, and it never resumes */
static void on_signal(int number)
{
	sim_fail("%s", number == SIGVTALRM ? "a step does not end" : strsignal(number));
}
/* NOLINTEND(bugprone-signal-handler, cert-sig30-c) */

static void catch_crashes(void)
{
	static char stack[64 << 10];
	const struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_ONSTACK };

	sigaction(SIGVTALRM, &action, NULL);
	sigaction(SIGABRT, &action, NULL);
	if (__sanitizer_set_death_callback) {
		__sanitizer_set_death_callback(name_the_seed);
		return;
	}
	sigaltstack(&(stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) }, NULL);
	sigaction(SIGSEGV, &action, NULL);
	sigaction(SIGBUS, &action, NULL);
	sigaction(SIGFPE, &action, NULL);
}

static bool parse_seed(const char *text, uint64_t *seed, char **end)
{
	errno = 0;
	*seed = strtoull(text, end, 10);
	return *text >= '0' && *text <= '9' && errno == 0 && *seed < UINT64_MAX;
}

static bool parse_range(const char *text, uint64_t *first, uint64_t *last)
{
	char *end;

	if (!parse_seed(text, first, &end))
		return false;
	*last = *first;
	return (*end != '-' || parse_seed(end + 1, last, &end)) && !*end && *first <= *last;
}

/* A kind of trouble that no longer comes about would otherwise go unnoticed. */
static bool review_events(uint64_t seeds, bool print)
{
	bool complete = true;

	for (const struct sim_tally *tally = __start_sim_tallies; tally < __stop_sim_tallies; tally++) {
		if (print)
			printf("%12" PRIu64 "  %s\n", tally->count, tally->name);
		if (!tally->count && seeds >= SEEDS_FOR_EVERY_EVENT) {
			fprintf(stderr, "no story had this in it: %s\n", tally->name);
			complete = false;
		}
	}
	return complete;
}

int main(int argc, char **argv)
{
	static int trace, events, hashes, backwards;
	static const struct option options[] = { { "trace", no_argument, &trace, 1 },
						 { "events", no_argument, &events, 1 },
						 { "hashes", no_argument, &hashes, 1 },
						 { "backwards", no_argument, &backwards, 1 },
						 { 0 } };
	uint64_t first, last, steps = 0;
	int option;

	while ((option = getopt_long(argc, argv, "", options, NULL)) == 0)
		;
	if (option != -1 || optind != argc - 1 || !parse_range(argv[optind], &first, &last)) {
		fputs(usage, stderr);
		return EXIT_USAGE;
	}
	program = argv[0];
	sim.tracing = trace;
	catch_crashes();
	/* Giving memory back to the kernel after each story would take most of the time. */
	mallopt(M_MMAP_THRESHOLD, 32 << 20);
	mallopt(M_TRIM_THRESHOLD, 256 << 20);

	uint64_t count = last - first + 1;

	for (uint64_t i = 0; i < count; i++) {
		setitimer(ITIMER_VIRTUAL, &(struct itimerval){ .it_value.tv_sec = SEED_CPU_SECONDS_MAX },
			  NULL);
		sim_story_run(backwards ? last - i : first + i);
		steps += sim.steps;
		if (hashes)
			printf("%" PRIu64 " %016" PRIx64 "\n", sim.seed, sim.hash);
		else if ((i + 1) % PROGRESS_SEEDS == 0)
			fprintf(stderr, "%" PRIu64 " of %" PRIu64 " seeds\n", i + 1, count);
	}
	if (!review_events(count, events))
		return EXIT_FAILURE;
	if (!hashes)
		printf("seeds %" PRIu64 "-%" PRIu64 " passed: %" PRIu64
		       " steps, %.0f seeds a second of CPU time\n",
		       first, last, steps, (double)count * CLOCKS_PER_SEC / (double)clock());
	return EXIT_SUCCESS;
}
