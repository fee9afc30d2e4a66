/* A tool's remarks and errors. */
#pragma once

/* One line, with control characters escaped. Any thread. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* How say() puts a line out: on standard error after the program's name, or with fio's own errors. */
void say_escaped(const char *line);

/* Returns the exit status: `status`, or failure if standard output could not be written. */
int finish_output(int status);
