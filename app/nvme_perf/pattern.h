/*
 * The data of --verify. Each 512 bytes begin with their offset on the device and a stamp that names the
 * write, and the rest follows from those two, so that a later run with another I/O size can check them.
 */
#pragma once

#include "device.h"

enum {
	PATTERN_ANY_STAMP = 0
};

void pattern_write(const struct task *task, uint64_t stamp);

/* Before a read, so that one which moves no data cannot pass. */
void pattern_spoil(const struct task *task);

int pattern_check(const struct task *task, uint64_t stamp, struct weft_error *error);
