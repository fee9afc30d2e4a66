#include "util/log.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include "unit.h"
#include "util/common.h"
#include "util/escape.h"

enum {
	WRITERS = 4,
	LINES_EACH = 2000
};

/* Standard error is a pipe, which nobody reads until finish(). */
static int saved_stderr, pipe_out;
static char output[1 << 20];

static void capture(void)
{
	int ends[2];

	UNIT_REQUIRE(pipe(ends) == 0);
	saved_stderr = dup(STDERR_FILENO);
	dup2(ends[1], STDERR_FILENO);
	close(ends[1]);
	pipe_out = ends[0];
	weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_NOTICE);
	weft_log_set_level(WEFT_LOG_SYSLOG, WEFT_LOG_DISABLED);
}

static void *read_all(void *arg)
{
	size_t length = 0;
	ssize_t got;

	while ((got = read(pipe_out, output + length, sizeof(output) - 1 - length)) > 0)
		length += (size_t)got;
	output[length] = '\0';
	return NULL;
}

static void finish(void)
{
	pthread_t reader;

	UNIT_REQUIRE(pthread_create(&reader, NULL, read_all, NULL) == 0);
	weft_log_stop();
	dup2(saved_stderr, STDERR_FILENO);
	close(saved_stderr);
	pthread_join(reader, NULL);
	close(pipe_out);
}

static unsigned occurrences(const char *text)
{
	unsigned count = 0;

	for (const char *at = output; (at = strstr(at, text)); at++)
		count++;
	return count;
}

static void lines_below_the_threshold_are_left_out(void)
{
	capture();
	weft_log(WEFT_LOG_NOTICE, "shown %d", 1);
	weft_log(WEFT_LOG_INFO, "hidden");
	weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_DISABLED);
	weft_log(WEFT_LOG_ERROR, "hidden");
	finish();
	CU_ASSERT_EQUAL(occurrences("] NOTICE: shown 1\n"), 1);
	CU_ASSERT_EQUAL(occurrences("\n"), 1);
}

static void debug_lines_need_their_flag(void)
{
	capture();
	weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_DEBUG);
	CU_ASSERT(weft_log_set_flag("NVMF_tcp", true));
	CU_ASSERT_FALSE(weft_log_set_flag("nvmf_", true));
	weft_log_debug(WEFT_LOG_FLAG_NVMF_TCP, "shown");
	weft_log_debug(WEFT_LOG_FLAG_NVMF, "hidden");
	CU_ASSERT(weft_log_set_flag("all", false));
	weft_log_debug(WEFT_LOG_FLAG_NVMF_TCP, "hidden");
	finish();
	CU_ASSERT_EQUAL(occurrences("DEBUG: shown\n"), 1);
	CU_ASSERT_EQUAL(occurrences("\n"), 1);
}

static void levels_are_parsed_in_any_case(void)
{
	enum weft_log_level level;

	CU_ASSERT(weft_log_level_parse(&level, "warning") && level == WEFT_LOG_WARNING);
	CU_ASSERT(weft_log_level_parse(&level, "DEBUG") && level == WEFT_LOG_DEBUG);
	CU_ASSERT_FALSE(weft_log_level_parse(&level, "loud"));
}

static void unprintable_bytes_are_escaped(void)
{
	const char *const cases[][2] = {
		{ "caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x92\xbe", "caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x92\xbe" },
		{ "a\n\x1b[2J\x7f", "a\\x0a\\x1b[2J\\x7f" },
		{ "\xc2\x9b", "\\xc2\\x9b" },                   /* a C1 control */
		{ "\xe2\x80\xa8", "\\xe2\\x80\\xa8" },          /* a line separator */
		{ "\xc0\xaf", "\\xc0\\xaf" },                   /* overlong */
		{ "\xed\xa0\x80", "\\xed\\xa0\\x80" },          /* a surrogate */
		{ "\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80" }, /* past the last code point */
		{ "\xff\xe2\x82", "\\xff\\xe2\\x82" },          /* cut short */
	};
	char escaped[WEFT_ESCAPED_SIZE(16)];

	for (size_t i = 0; i < WEFT_COUNT_OF(cases); i++) {
		weft_escape(escaped, cases[i][0]);
		CU_ASSERT_STRING_EQUAL(escaped, cases[i][1]);
	}
}

static void any_text_stays_on_one_bounded_line(void)
{
	char newlines[5000] = "";

	memset(newlines, '\n', sizeof(newlines) - 1);
	capture();
	weft_log(WEFT_LOG_ERROR, "%s", newlines);
	finish();
	CU_ASSERT_EQUAL(occurrences("\n"), 1);
	CU_ASSERT_EQUAL(occurrences("\\x0a...\n"), 1);
}

static void a_failed_write_leaves_errno_alone(void)
{
	capture();
	dup2(pipe_out, STDERR_FILENO);
	errno = EXDEV;
	weft_log(WEFT_LOG_ERROR, "lost");
	CU_ASSERT_EQUAL(errno, EXDEV);
	finish();
}

static void each_format_has_its_own_limit(void)
{
	capture();
	for (int i = 0; i < 1000; i++)
		weft_log_limited(WEFT_LOG_ERROR, "flood %d", i);
	weft_log_limited(WEFT_LOG_ERROR, "rare");
	finish();
	CU_ASSERT_EQUAL(occurrences("flood 0\n"), 1);
	CU_ASSERT(occurrences("flood") < 500);
	CU_ASSERT_EQUAL(occurrences("rare\n"), 1);
}

static void the_stop_says_how_many_lines_were_left_out(void)
{
	char tally[64];

	capture();
	CU_ASSERT_EQUAL(weft_log_start(), 0);
	for (size_t i = 0; i < 1000; i++)
		weft_log_limited(WEFT_LOG_ERROR, "gush %zu%.3s of %#x", i, "", 1);
	finish();
	snprintf(tally, sizeof(tally), "left out %u lines of the form \"gush * of *\"\n",
		 1000 - occurrences("ERROR: gush"));
	CU_ASSERT_EQUAL(occurrences(tally), 1);
}

static void peers_cannot_fill_the_queue_against_changes(void)
{
	capture();
	fcntl(pipe_out, F_SETPIPE_SZ, 4096);
	CU_ASSERT_EQUAL(weft_log_start(), 0);
	for (int i = 0; i < 1000; i++) {
		weft_log_rationed(WEFT_LOG_HOSTS, WEFT_LOG_ERROR, "came");
		weft_log_rationed(WEFT_LOG_HOSTS, WEFT_LOG_ERROR, "went");
	}
	for (int i = 0; i < 1000; i++)
		weft_log_rationed(WEFT_LOG_CHANGES, WEFT_LOG_ERROR, "changed");
	finish();
	CU_ASSERT(occurrences("fell behind") > 0);
	CU_ASSERT_EQUAL(occurrences("changed\n"), 1000);
}

static void keys_are_blotted_out(void)
{
	capture();
	weft_log(WEFT_LOG_ERROR, "neither DHHC-1: nor '%s' nor %s", "dhhc-1:00:a+/=:", "NVMeTLSkey-1:01:b");
	finish();
	CU_ASSERT_EQUAL(occurrences("neither DHHC-1: nor 'dhhc-1:********' nor NVMeTLSkey-1:****\n"), 1);
}

static void stopping_writes_out_the_queue_in_order(void)
{
	const char *at = output;
	char line[32];

	capture();
	CU_ASSERT_EQUAL(weft_log_start(), 0);
	for (int i = 0; i < 300; i++)
		weft_log(WEFT_LOG_ERROR, "line %d", i);
	finish();
	for (int i = 0; i < 300; i++) {
		snprintf(line, sizeof(line), "line %d\n", i);
		at = strstr(at, line);
		UNIT_REQUIRE(at);
	}
}

static void *write_lines(void *arg)
{
	for (int i = 0; i < LINES_EACH; i++)
		weft_log(WEFT_LOG_ERROR, "busy");
	return NULL;
}

static void a_stuck_reader_blocks_nobody_and_losses_are_counted(void)
{
	pthread_t writers[WRITERS];
	unsigned long dropped = 0;

	capture();
	fcntl(pipe_out, F_SETPIPE_SZ, 4096);
	CU_ASSERT_EQUAL(weft_log_start(), 0);
	for (int i = 0; i < WRITERS; i++)
		UNIT_REQUIRE(pthread_create(&writers[i], NULL, write_lines, NULL) == 0);
	for (int i = 0; i < WRITERS; i++)
		pthread_join(writers[i], NULL);
	finish();
	for (const char *at = output; (at = strstr(at, "dropped ")); at++)
		dropped += strtoul(at + strlen("dropped "), NULL, 10);
	CU_ASSERT(dropped > 0);
	CU_ASSERT_EQUAL(occurrences("ERROR: busy\n") + dropped, (unsigned long)WRITERS * LINES_EACH);
}

UNIT_MAIN(UNIT_TEST(lines_below_the_threshold_are_left_out), UNIT_TEST(debug_lines_need_their_flag),
	  UNIT_TEST(levels_are_parsed_in_any_case), UNIT_TEST(unprintable_bytes_are_escaped),
	  UNIT_TEST(any_text_stays_on_one_bounded_line), UNIT_TEST(a_failed_write_leaves_errno_alone),
	  UNIT_TEST(each_format_has_its_own_limit), UNIT_TEST(the_stop_says_how_many_lines_were_left_out),
	  UNIT_TEST(peers_cannot_fill_the_queue_against_changes), UNIT_TEST(keys_are_blotted_out),
	  UNIT_TEST(stopping_writes_out_the_queue_in_order),
	  UNIT_TEST(a_stuck_reader_blocks_nobody_and_losses_are_counted))
