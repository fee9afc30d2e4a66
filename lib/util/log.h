/*
 * The log. Any thread may write to it, reactors too: once it is started, lines are queued for a thread of its
 * own, and dropped and counted if that falls behind. Control characters and invalid UTF-8 are escaped, and
 * keys in NVMe's text form are blotted out.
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
	WEFT_LOG_FLAG_HANDOVER,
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

enum weft_log_ration {
	WEFT_LOG_COMPLAINTS, /* a few lines tell as much as many */
	WEFT_LOG_HOSTS,      /* a whole rack may reconnect at once */
	WEFT_LOG_CHANGES,    /* so may a script run, and no peer can crowd these out */
};

/* Each `format` has a rate limit of its own. A later line says how many were left out. */
void weft_log_rationed(enum weft_log_ration ration, enum weft_log_level level, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* For lines that a peer or a failing disk can cause at will. */
#define weft_log_limited(...) weft_log_rationed(WEFT_LOG_COMPLAINTS, __VA_ARGS__)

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
