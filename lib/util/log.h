/*
 * The log. Any thread may write to it, reactors too: once it is started, lines are queued for a thread of its
 * own, and dropped and counted if that falls behind. Control characters and invalid UTF-8 are escaped.
 */
#pragma once

#include <stdbool.h>

enum weft_log_level {
	WEFT_LOG_DISABLED = -1, /* only as a threshold */
	WEFT_LOG_ERROR,
	WEFT_LOG_WARNING,
	WEFT_LOG_NOTICE,
	WEFT_LOG_INFO,
	WEFT_LOG_DEBUG,
};

enum weft_log_sink {
	WEFT_LOG_STDERR,
	WEFT_LOG_SYSLOG,
};

/* Areas whose debug lines can be turned on. */
enum weft_log_flag {
	WEFT_LOG_FLAG_AIO,
	WEFT_LOG_FLAG_BDEV,
	WEFT_LOG_FLAG_NVMF,
	WEFT_LOG_FLAG_NVMF_TCP,
	WEFT_LOG_FLAG_RDMA,
	WEFT_LOG_FLAG_RPC,
	WEFT_LOG_FLAG_COUNT,
};

/* Before the start and after the stop, which writes out what is queued, lines are written directly. */
int weft_log_start(void);
void weft_log_stop(void);

void weft_log(enum weft_log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* For lines that a peer or a failing disk can cause at will: each `format` has its own rate limit. */
void weft_log_limited(enum weft_log_level level, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Limited as well, as peers can cause most of these lines. */
#define weft_log_debug(flag, ...)                                                                            \
	do {                                                                                                 \
		if (weft_log_flag_is_set(flag))                                                              \
			weft_log_limited(WEFT_LOG_DEBUG, __VA_ARGS__);                                       \
	} while (0)

void weft_log_set_level(enum weft_log_sink sink, enum weft_log_level level);
enum weft_log_level weft_log_get_level(enum weft_log_sink sink);
const char *weft_log_level_name(enum weft_log_level level); /* "ERROR" ... */
bool weft_log_level_parse(enum weft_log_level *level, const char *name);

/* By name, in any letter case, or "all". False if there is no such flag. */
bool weft_log_set_flag(const char *name, bool on);
bool weft_log_flag_is_set(enum weft_log_flag flag);
const char *weft_log_flag_name(enum weft_log_flag flag); /* "nvmf_tcp" ... */
