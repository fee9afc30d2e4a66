#include "util/log.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>
#include <unistd.h>

#include "util/clock.h"
#include "util/common.h"
#include "util/escape.h"
#include "util/replace.h"
#include "util/thread.h"

enum {
	TEXT_SIZE = 1200, /* a weft_error with some words around it */
	QUEUE_LINES = 2048,
	STOP_WAIT_SEC = 5,
	LIMIT_FORMATS = 256,
};

/* From the first line that a limit leaves out until their number is written. */
#define TALLY_DELAY_NS (5 * WEFT_NS_PER_SEC)

/* `burst` lines at once, and then one in each period. Half of the queue is closed to what peers can cause. */
static const struct ration {
	uint64_t burst, period_ns;
	unsigned long queue_lines;
} rations[] = {
	[WEFT_LOG_COMPLAINTS] = { 20, 250 * WEFT_NS_PER_MS, QUEUE_LINES / 2 },
	[WEFT_LOG_HOSTS] = { 1000, 100 * WEFT_NS_PER_MS, QUEUE_LINES / 2 },
	[WEFT_LOG_CHANGES] = { 1000, 20 * WEFT_NS_PER_MS, QUEUE_LINES },
};

struct line {
	struct timespec time;
	enum weft_log_level level;
	char text[TEXT_SIZE];
};

/* A ring that takes no lock, so that a thread which is preempted in it cannot hold up a reactor. */
static struct {
	atomic_bool running, owes_tally;
	pthread_t thread;
	sem_t wake;
	atomic_ulong claimed, written, dropped;
	atomic_bool filled[QUEUE_LINES];
	struct line lines[QUEUE_LINES];
} queue;

static struct limit {
	_Atomic(const char *) format;
	_Atomic uint64_t paid_until_ns; /* each line adds a period */
	atomic_ulong left_out;
	atomic_int level; /* of those */
} limits[LIMIT_FORMATS];

static const struct {
	const char *name;
	int priority;
} levels[] = {
	[WEFT_LOG_ERROR] = { "ERROR", LOG_ERR },      [WEFT_LOG_WARNING] = { "WARNING", LOG_WARNING },
	[WEFT_LOG_NOTICE] = { "NOTICE", LOG_NOTICE }, [WEFT_LOG_INFO] = { "INFO", LOG_INFO },
	[WEFT_LOG_DEBUG] = { "DEBUG", LOG_DEBUG },
};

static const char *const flag_names[WEFT_LOG_FLAG_COUNT] = {
	[WEFT_LOG_FLAG_AIO] = "aio",           [WEFT_LOG_FLAG_BDEV] = "bdev",
	[WEFT_LOG_FLAG_HANDOVER] = "handover", [WEFT_LOG_FLAG_NVMF] = "nvmf",
	[WEFT_LOG_FLAG_NVMF_TCP] = "nvmf_tcp", [WEFT_LOG_FLAG_RDMA] = "rdma",
	[WEFT_LOG_FLAG_RPC] = "rpc",
};

static atomic_int thresholds[] = { [WEFT_LOG_STDERR] = WEFT_LOG_NOTICE, [WEFT_LOG_SYSLOG] = WEFT_LOG_NOTICE };
static atomic_bool flags[WEFT_LOG_FLAG_COUNT];

static bool sink_wants(enum weft_log_sink sink, enum weft_log_level level)
{
	return level <= weft_log_get_level(sink);
}

static bool is_wanted(enum weft_log_level level)
{
	return sink_wants(WEFT_LOG_STDERR, level) || sink_wants(WEFT_LOG_SYSLOG, level);
}

static bool stderr_is_journal(void)
{
	const char *journal = getenv("JOURNAL_STREAM");
	struct stat status;
	char ours[48];

	if (!journal || fstat(STDERR_FILENO, &status))
		return false;
	snprintf(ours, sizeof(ours), "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return strcmp(journal, ours) == 0;
}

/* Not through stdio: exit() would try to flush what a thread is stuck on, and get stuck too. */
__attribute__((format(printf, 1, 2))) static void print_to_stderr(const char *format, ...)
{
	char text[WEFT_ESCAPED_SIZE(TEXT_SIZE) + 64];
	va_list args;

	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	weft_write_all(STDERR_FILENO, text, strlen(text));
}

static void write_line(const struct line *line)
{
	char text[WEFT_ESCAPED_SIZE(TEXT_SIZE)], date[32];
	struct tm local;

	weft_escape(text, line->text);
	/* Both sinks lead there, so each line would appear twice. The journal adds the time itself. */
	if (stderr_is_journal()) {
		print_to_stderr("<%d>%s\n", levels[line->level].priority, text);
		return;
	}
	if (sink_wants(WEFT_LOG_STDERR, line->level)) {
		strftime(date, sizeof(date), "%F %T", localtime_r(&line->time.tv_sec, &local));
		print_to_stderr("[%s.%06ld] %s: %s\n", date, line->time.tv_nsec / 1000,
				levels[line->level].name, text);
	}
	if (sink_wants(WEFT_LOG_SYSLOG, line->level))
		syslog(LOG_DAEMON | levels[line->level].priority, "%s", text);
}

static void enqueue(const struct line *line, unsigned long room)
{
	unsigned long number;

	do {
		unsigned long written = queue.written;

		number = queue.claimed;
		if (number - written >= room) {
			queue.dropped++;
			return;
		}
	} while (!atomic_compare_exchange_weak(&queue.claimed, &number, number + 1));
	queue.lines[number % QUEUE_LINES] = *line;
	queue.filled[number % QUEUE_LINES] = true;
	sem_post(&queue.wake);
}

__attribute__((format(printf, 2, 3))) static void write_own_line(enum weft_log_level level,
								 const char *format, ...)
{
	struct line line = { .level = level };
	va_list args;

	va_start(args, format);
	vsnprintf(line.text, sizeof(line.text), format, args);
	va_end(args);
	clock_gettime(CLOCK_REALTIME, &line.time);
	write_line(&line);
}

/* Names the kind by its format, with * for the values. */
static void write_tally(struct limit *limit)
{
	unsigned long count = atomic_exchange(&limit->left_out, 0);
	char kind[200];
	size_t length = 0;

	if (!count)
		return;
	for (const char *at = limit->format; *at && length < sizeof(kind) - 1; at++) {
		if (*at != '%') {
			kind[length++] = *at;
			continue;
		}
		at += 1 + strspn(at + 1, "#*.0123456789hjlz");
		if (!length || kind[length - 1] != '*')
			kind[length++] = '*';
	}
	write_own_line(limit->level, "left out %lu line%s of the form \"%.*s\"", count, count == 1 ? "" : "s",
		       (int)length, kind);
}

static void write_queued(void)
{
	while (atomic_exchange(&queue.filled[queue.written % QUEUE_LINES], false)) {
		write_line(&queue.lines[queue.written % QUEUE_LINES]);
		queue.written++;
	}

	unsigned long dropped = atomic_exchange(&queue.dropped, 0);

	if (dropped)
		write_own_line(WEFT_LOG_WARNING, "the log fell behind and dropped %lu lines", dropped);
}

static void log_main(void *arg)
{
	uint64_t tally_ns = UINT64_MAX;
	bool running;

	do {
		weft_sem_wait_until(&queue.wake, tally_ns);
		running = queue.running;
		write_queued();
		if (!running || weft_system_clock_ns() >= tally_ns) {
			tally_ns = UINT64_MAX;
			queue.owes_tally = false;
			for (size_t i = 0; i < LIMIT_FORMATS; i++)
				write_tally(&limits[i]);
		}
		if (queue.owes_tally && tally_ns == UINT64_MAX)
			tally_ns = weft_system_clock_ns() + TALLY_DELAY_NS;
	} while (running);
}

int weft_log_start(void)
{
	/* Now, or the process would seem to leak until the ring has gone round once. */
	memset(queue.lines, 0, sizeof(queue.lines));
	sem_init(&queue.wake, 0, 0);
	queue.running = true;

	int status = weft_thread_start(&queue.thread, "log", log_main, NULL);

	if (status)
		queue.running = false;
	return status;
}

void weft_log_stop(void)
{
	struct timespec deadline;

	if (!atomic_exchange(&queue.running, false))
		return;
	sem_post(&queue.wake);
	/* A pipe that nobody reads must not keep the process from exiting. */
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += STOP_WAIT_SEC;
	if (pthread_timedjoin_np(queue.thread, NULL, &deadline))
		queue.running = true; /* or a later line would be written by its caller */
}

/* Users paste keys where a name or a path belongs, and any line may quote that. */
static void blot_out_keys(char *text)
{
	static const char *const prefixes[] = { "DHHC-1:", "NVMeTLSkey-1:" };

	for (size_t i = 0; i < WEFT_COUNT_OF(prefixes); i++) {
		for (char *at = text; (at = strcasestr(at, prefixes[i]));) {
			for (at += strlen(prefixes[i]); isalnum((uint8_t)*at) || (*at && strchr("+/=:", *at));
			     at++)
				*at = '*';
		}
	}
}

static void submit(enum weft_log_level level, unsigned long room, const char *format, va_list args)
{
	struct line line = { .level = level };
	int saved_errno = errno;

	if (vsnprintf(line.text, sizeof(line.text), format, args) >= TEXT_SIZE)
		memcpy(line.text + TEXT_SIZE - sizeof("..."), "...", sizeof("..."));
	blot_out_keys(line.text);
	clock_gettime(CLOCK_REALTIME, &line.time);
	if (queue.running)
		enqueue(&line, room);
	else
		write_line(&line);
	errno = saved_errno;
}

void weft_log(enum weft_log_level level, const char *format, ...)
{
	va_list args;

	if (!is_wanted(level))
		return;
	va_start(args, format);
	submit(level, QUEUE_LINES, format, args);
	va_end(args);
}

/* Should the table ever fill, further formats share a limit. */
static struct limit *find_limit(const char *format)
{
	struct limit *limit = NULL;

	for (size_t i = 0; i < LIMIT_FORMATS; i++) {
		const char *owner = NULL;

		limit = &limits[((uintptr_t)format + i) % LIMIT_FORMATS];
		if (atomic_compare_exchange_strong(&limit->format, &owner, format) || owner == format)
			break;
	}
	return limit;
}

static bool limit_allows(struct limit *limit, const struct ration *ration)
{
	uint64_t now_ns = weft_system_clock_ns(), old_ns = limit->paid_until_ns, new_ns;

	do {
		new_ns = WEFT_MAX(old_ns, now_ns) + ration->period_ns;
		if (new_ns - now_ns > ration->burst * ration->period_ns)
			return false;
	} while (!atomic_compare_exchange_weak(&limit->paid_until_ns, &old_ns, new_ns));
	return true;
}

static void leave_out(struct limit *limit, enum weft_log_level level)
{
	limit->level = level;
	limit->left_out++;
	if (queue.running && !atomic_exchange(&queue.owes_tally, true))
		sem_post(&queue.wake);
}

void weft_log_rationed(enum weft_log_ration ration, enum weft_log_level level, const char *format, ...)
{
	int saved_errno = errno;
	va_list args;

	if (!is_wanted(level))
		return;

	struct limit *limit = find_limit(format);

	if (!limit_allows(limit, &rations[ration])) {
		leave_out(limit, level);
		return;
	}
	if (!queue.running)
		write_tally(limit);
	errno = saved_errno;
	va_start(args, format);
	submit(level, rations[ration].queue_lines, format, args);
	va_end(args);
}

void weft_log_set_level(enum weft_log_sink sink, enum weft_log_level level)
{
	thresholds[sink] = level;
}

enum weft_log_level weft_log_get_level(enum weft_log_sink sink)
{
	return thresholds[sink];
}

const char *weft_log_level_name(enum weft_log_level level)
{
	return level == WEFT_LOG_DISABLED ? "DISABLED" : levels[level].name;
}

bool weft_log_level_parse(enum weft_log_level *level, const char *name)
{
	for (int i = WEFT_LOG_DISABLED; i <= WEFT_LOG_DEBUG; i++) {
		if (strcasecmp(name, weft_log_level_name(i)) == 0) {
			*level = i;
			return true;
		}
	}
	return false;
}

bool weft_log_set_flag(const char *name, bool on)
{
	bool found = false;

	for (int i = 0; i < WEFT_LOG_FLAG_COUNT; i++) {
		if (strcasecmp(name, "all") == 0 || strcasecmp(name, flag_names[i]) == 0) {
			flags[i] = on;
			found = true;
		}
	}
	return found;
}

bool weft_log_flag_is_set(enum weft_log_flag flag)
{
	return atomic_load_explicit(&flags[flag], memory_order_relaxed);
}

const char *weft_log_flag_name(enum weft_log_flag flag)
{
	return flag_names[flag];
}
