#include "weft/error.h"

#include <stdarg.h>
#include <stdio.h>

int weft_fail(struct weft_error *error, int code, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(error->text, sizeof(error->text), format, args);
	va_end(args);
	error->code = code;
	return code;
}
