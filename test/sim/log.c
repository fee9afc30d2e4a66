/* The product's log goes into the trace. */
#include "util/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "sim.h"

__attribute__((format(printf, 1, 0))) static void trace(const char *format, va_list args)
{
	char line[1024];

	if (!sim.tracing)
		return;
	vsnprintf(line, sizeof(line), format, args);
	sim_print("log: %s", line);
}

void weft_log(enum weft_log_level level, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	trace(format, args);
	va_end(args);
}

void weft_log_rationed(enum weft_log_ration ration, enum weft_log_level level, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	trace(format, args);
	va_end(args);
}

bool weft_log_flag_is_set(enum weft_log_flag flag)
{
	return sim.tracing;
}
