/* nvmf_tgt: starts the layers from the bottom up, waits for a signal, and stops them from the top down. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "crypto/vault.h"
#include "mgmt/handover/successor.h"
#include "options.h"
#include "reactor/runtime.h"
#include "rpc/client.h"
#include "rpc/parse.h"
#include "target/balance/balancer.h"
#include "util/log.h"
#include "weft/version.h"

enum {
	DESCRIPTORS_WANTED = 8192, /* for 4,096 queues, with their admin queues, disks and listeners */
};

static sigset_t stop_signals;

/* If standard error were closed, the next disk to be opened would take its number and receive the log. */
static void occupy_standard_descriptors(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDWR);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);
}

/* Every queue of every host is a descriptor, and the usual soft limit is 1024. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){ limit.rlim_max, limit.rlim_max }) == 0)
		limit.rlim_cur = limit.rlim_max;
	if (limit.rlim_cur < DESCRIPTORS_WANTED)
		weft_log(WEFT_LOG_WARNING,
			 "cannot raise the limit on open files above %ju, and each TCP queue needs one; for "
			 "many "
			 "hosts, raise `ulimit -Hn` or LimitNOFILE to %d or more",
			 (uintmax_t)limit.rlim_cur, DESCRIPTORS_WANTED);
}

/* Before any thread is made, so that all of them inherit the mask. */
static void set_up_signals(void)
{
	/* These two become errors of the one call that caused them. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&stop_signals);
	sigaddset(&stop_signals, SIGTERM);
	sigaddset(&stop_signals, SIGINT);
	/* Ignored under nohup, but a signal that is waited for is never ignored. */
	if (signal(SIGHUP, SIG_IGN) != SIG_IGN) {
		signal(SIGHUP, SIG_DFL);
		sigaddset(&stop_signals, SIGHUP);
	}
	pthread_sigmask(SIG_BLOCK, &stop_signals, NULL);
}

/* A successor that has yet to take over must not stop anything, so it goes no further. */
static void give_up_taking_over(const char *reason)
{
	if (given.take_over)
		weft_take_over_give_up(reason);
}

static int report(const struct weft_error *error)
{
	give_up_taking_over(error->text);
	weft_log(WEFT_LOG_ERROR, "%s", error->text);
	return EXIT_FAILURE;
}

struct start {
	const struct options *options;
	struct weft_error error;
};

static void *start_up(void *arg)
{
	struct start *start = arg;
	unsigned count = start->options->cores.count;

	start->error.code = weft_mgmt_start(&start->options->mgmt, &start->error);
	if (start->error.code) {
		give_up_taking_over(start->error.text);
		kill(getpid(), SIGTERM);
		return NULL;
	}
	weft_log(WEFT_LOG_NOTICE, "weft %s is running with %u reactor%s", weft_version(), count,
		 count == 1 ? "" : "s");
	sd_notify(0, "READY=1");
	return NULL;
}

/* Another thread starts the target, since a signal must not wait until a configuration has loaded. */
static int serve(const struct options *options)
{
	struct start start = { .options = options };
	pthread_t thread;
	int number, status = pthread_create(&thread, NULL, start_up, &start);

	if (status) {
		weft_fail(&start.error, -status, "cannot start a thread: %s", strerror(status));
		return report(&start.error);
	}
	sigwait(&stop_signals, &number);
	give_up_taking_over("this process was told to stop");
	sd_notify(0, "STOPPING=1");
	weft_mgmt_begin_stop();
	pthread_join(thread, NULL);
	if (start.error.code && start.error.code != -ECANCELED)
		return report(&start.error);
	weft_log(WEFT_LOG_NOTICE, "stopping on SIG%s", sigabbrev_np(number));
	return EXIT_SUCCESS;
}

static int check(const struct options *options)
{
	struct weft_error error;
	int problems = weft_mgmt_check(options->mgmt.config, stdout, &error);

	if (problems < 0)
		return report(&error);
	return problems ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int print(struct weft_config *config)
{
	struct weft_error error;
	int status = weft_config_print(config, stdout, &error) ? report(&error) : EXIT_SUCCESS;

	weft_config_free(config);
	return status;
}

static int reload(const char *socket_path)
{
	struct weft_error error;

	pthread_sigmask(SIG_UNBLOCK, &stop_signals, NULL);
	return weft_rpc_ask(socket_path, "framework_reload", &error) ? report(&error) : EXIT_SUCCESS;
}

static int take_over(const char *socket_path, struct weft_error *error)
{
	pthread_sigmask(SIG_UNBLOCK, &stop_signals, NULL);

	int rc = weft_take_over_begin(socket_path, error);

	pthread_sigmask(SIG_BLOCK, &stop_signals, NULL);
	return rc;
}

static int run_reactors(const struct options *options)
{
	const struct weft_runtime_opts runtime = { .cpus = options->cores.cpus,
						   .count = options->cores.count,
						   .never_sleep = given.no_sleep != NULL };
	struct weft_error error;

	if (runtime.never_sleep)
		weft_balancer_never_gather();
	if (weft_runtime_start(&runtime, &error))
		return report(&error);

	int status = given.check_config ? check(options) : serve(options);

	if (weft_mgmt_stop(&error)) {
		/* A stuck backend may still write to our memory, so free none of it. */
		report(&error);
		weft_log_stop();
		_exit(EXIT_FAILURE);
	}
	weft_runtime_stop();
	return status;
}

static int run(const struct options *options)
{
	struct weft_error error;

	if (weft_env_start(&options->env, &error))
		return report(&error);

	int status = run_reactors(options);

	weft_env_stop();
	return status;
}

int main(int argc, char **argv)
{
	static struct options options;
	struct weft_error error;

	occupy_standard_descriptors();
	set_up_signals();
	weft_json_wipe_when_freed();
	if (!weft_vault_take_in_openssl())
		weft_log(WEFT_LOG_WARNING,
			 "a library used OpenSSL before weft began, so core dumps may hold TLS keys");
	if (options_parse(&options, argc, argv, &error)) {
		report(&error);
		return EXIT_USAGE;
	}
	if (given.help) {
		options_print_usage();
		return EXIT_SUCCESS;
	}
	if (given.version) {
		printf("weft %s\n", weft_version());
		return EXIT_SUCCESS;
	}
	if (given.reload)
		return reload(options.mgmt.socket_path);
	if (options_read_config(&options, &error))
		return report(&error);
	if (given.print_config)
		return print(options.mgmt.config);
	raise_descriptor_limit();
	if (given.take_over && take_over(options.mgmt.socket_path, &error))
		return report(&error);

	int status = weft_log_start();

	if (status) {
		weft_fail(&error, status, "cannot start the log's thread: %s", strerror(-status));
		return report(&error);
	}
	status = run(&options);
	weft_log_stop();
	return status;
}
