#include "say.h"

#include <stdarg.h>
#include <stdio.h>

#include "util/escape.h"

void say(const char *format, ...)
{
	char line[1536], escaped[WEFT_ESCAPED_SIZE(sizeof(line))];
	va_list args;

	va_start(args, format);
	vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	weft_escape(escaped, line);
	say_escaped(escaped);
}
