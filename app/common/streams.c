/* Where a program's words go. The fio engines, which have fio's log, leave this file out. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "say.h"

void say_escaped(const char *line)
{
	fprintf(stderr, "%s: %s\n", program_invocation_short_name, line);
}

int finish_output(int status)
{
	if (fflush(stdout) == 0 && !ferror(stdout))
		return status;
	say("cannot write to standard output: %s", strerror(errno));
	return EXIT_FAILURE;
}
