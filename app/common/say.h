/* A tool's remarks and errors. */
#pragma once

/* One line on standard error, after the program's name, with control characters escaped. Any thread. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Returns the exit status: `status`, or failure if standard output could not be written. */
int finish_output(int status);
