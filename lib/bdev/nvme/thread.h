/* The threads that mind paths and look for drives. They end by themselves, and nobody joins them. */
#pragma once

#include <semaphore.h>
#include <stdint.h>

#include "weft/error.h"

int weft_nvme_start_thread(void *(*run)(void *arg), void *arg, struct weft_error *error);

/* Until weft_clock_ns() reaches `until_ns`, or a post. */
void weft_nvme_doze(sem_t *wakeup, uint64_t until_ns);
