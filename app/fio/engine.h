/*
 * What the two fio engines share: fio's side of a job. Each engine adds a driver, which is driver.h's
 * functions, and the `ioengine` that fio looks for.
 */
#pragma once

#include "fio_api.h"

int engine_setup(struct thread_data *td);
int engine_init(struct thread_data *td);
int engine_allocate_buffers(struct thread_data *td, size_t size_bytes);
int engine_align_buffers(struct thread_data *td);
int engine_open_file(struct thread_data *td, struct fio_file *file);
enum fio_q_status engine_queue(struct thread_data *td, struct io_u *io_u);
int engine_commit(struct thread_data *td);
int engine_get_events(struct thread_data *td, unsigned min, unsigned max, const struct timespec *timeout);
struct io_u *engine_event(struct thread_data *td, int index);
void engine_cleanup(struct thread_data *td);

#define ENGINE_OPS                                                                                           \
	.version = FIO_IOOPS_VERSION,                                                                        \
	.flags = FIO_RAWIO | FIO_MEMALIGN | FIO_DISKLESSIO | FIO_NOEXTEND | FIO_NODISKUTIL | FIO_NO_OFFLOAD, \
	.setup = engine_setup, .init = engine_init, .iomem_alloc = engine_allocate_buffers,                  \
	.post_init = engine_align_buffers, .open_file = engine_open_file, .queue = engine_queue,             \
	.commit = engine_commit, .getevents = engine_get_events, .event = engine_event,                      \
	.cleanup = engine_cleanup

extern __attribute__((visibility("default"))) struct ioengine_ops ioengine;
