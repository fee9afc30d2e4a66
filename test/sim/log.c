/* The product's log goes into the trace. */
#include "util/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "sim.h"

void weft_log(enum weft_log_level level, const char *format, ...)
{
	char line[1024];
	va_list args;

	if (!sim.tracing)
		return;
	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	sim_print("log: %s", line);
}

void weft_log_limited(enum weft_log_level level, const char *format, ...) __attribute__((alias("weft_log")));

bool weft_log_flag_is_set(enum weft_log_flag flag)
{
	return sim.tracing;
}
