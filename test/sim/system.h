/* What stands in for the operating system: memory, descriptors, threads and the network. */
#pragma once

#include "reactor/bufpool.h"
#include "sim.h"
#include "weft/address.h"

/* With `ld --wrap`, calls of the function come to what follows, and __real_NAME is the library's. */
#define SIM_WRAP(type, name, ...)                                                                            \
	type __real_##name(__VA_ARGS__);                                                                     \
	type __wrap_##name(__VA_ARGS__);                                                                     \
	type __wrap_##name(__VA_ARGS__)

/* ---- heap.c ---- */

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size);
void __real_free(void *memory);

/* The sizes of the target's pools: for I/O, and for admin commands. */
extern uint32_t sim_pool_counts[2][WEFT_BUF_CLASSES];

/* Requires that all has been freed, and that nothing was written to it afterwards. */
void sim_heap_finish(void);

/* ---- descriptors.c ---- */

struct sim_descriptor {
	int fd;
	unsigned events; /* that hold now */
	uint64_t counter;
	bool semaphore, nonblocking;
	void (*closed)(struct sim_descriptor *descriptor);
	struct sim_actor *poller;
	struct weft_waitset *waitset;
	struct weft_watch *watch;
	unsigned wanted, polled;
	struct weft_list link, due_link;
};

void sim_descriptor_open(struct sim_descriptor *descriptor);
void sim_descriptor_close(struct sim_descriptor *descriptor);
void sim_descriptor_set(struct sim_descriptor *descriptor, unsigned events);
struct sim_descriptor *sim_descriptor_of(int fd);
void sim_descriptors_finish(void);

/* Wakes the actor when a watch is ready, which may be now. */
void sim_waitset_notify(struct weft_waitset *set, struct sim_actor *actor);

/* ---- threads.c ---- */

/* Optional: it is told when a reactor's turns begin and end. */
extern void (*sim_on_reactor)(bool on);

/* NULL outside the turns of I/O reactors. */
extern struct weft_reactor *sim_running_reactor;

/* Fails the story unless they start. */
void sim_reactors_start(unsigned count);

/* Requires that no timer, poller, task, message or job is left. */
void sim_reactors_stop(void);

/* ---- The network: stream.c and rdma.c ---- */

/* A host's thread, and its way to the target. */
struct sim_machine {
	struct sim_fiber fiber;
	uint64_t silent_until_ns; /* nothing passes, and nothing is lost */
	struct weft_list cables;
};

/* A connection of either transport. */
struct sim_cable {
	struct weft_list link;
	struct sim_machine *machine;
	bool severed;                           /* nothing will pass again, and neither end is told */
	void (*reset)(struct sim_cable *cable); /* breaks it in a way that an end can see */
};

/* Connections are made only by a machine's fiber. */
static inline void sim_cable_init(struct sim_cable *cable, void (*reset)(struct sim_cable *))
{
	*cable = (struct sim_cable){ .machine = weft_container_of(sim_self, struct sim_machine, fiber),
				     .reset = reset };
	weft_list_append(&cable->machine->cables, &cable->link);
}

/* If not, `actor` is woken when it does. */
static inline bool sim_cable_carries(const struct sim_cable *cable, struct sim_actor *actor)
{
	if (!cable->severed && sim.now_ns < cable->machine->silent_until_ns)
		sim_wake_at(actor, cable->machine->silent_until_ns);
	return !cable->severed && sim.now_ns >= cable->machine->silent_until_ns;
}

static inline void sim_cable_tell_host(const struct sim_cable *cable)
{
	if (cable->machine->fiber.polling)
		sim_wake(&cable->machine->fiber.actor);
}

void sim_streams_start(void);
void sim_streams_finish(void);

#ifdef WEFT_WITH_RDMA
#define SIM_HAS_RDMA true
#else
#define SIM_HAS_RDMA false /* and what follows is never called */
#endif

/* The target and its hosts share one device, at 192.0.2.1, as a daemon that is also an initiator does. */
void sim_rdma_start(void);
void sim_rdma_finish(void);

/* After each step: wakes the connections that have something to carry. */
void sim_rdma_notice(void);
void sim_rdma_fail_a_verb(void);
void sim_rdma_spare_verbs(void);
void sim_rdma_replug(void);
