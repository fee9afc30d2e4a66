#include "say.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "util/escape.h"

void say(const char *format, ...)
{
	char line[1536], escaped[WEFT_ESCAPED_SIZE(sizeof(line))];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	weft_escape(escaped, line);
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, escaped);
}

int finish_output(int status)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	say("cannot write to standard output: %s", strerror(errno));
	return EXIT_FAILURE;
}
