#include "host/pcie/bar.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "util/common.h"

enum {
	BARS_MAX = 1024
};

/* The signal handler reads these without the mutex: a slot counts while its size is not 0. */
static struct {
	char *_Atomic base;
	_Atomic size_t size_bytes;
} bars[BARS_MAX];

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static unsigned bar_count;
static struct sigaction previous_action;

static bool replace_with_zeroes(char *base, size_t size_bytes)
{
	return mmap(base, size_bytes, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1,
		    0) != MAP_FAILED;
}

static bool mend(const void *address)
{
	for (size_t i = 0; i < BARS_MAX; i++) {
		size_t size_bytes = bars[i].size_bytes;
		char *base = bars[i].base;

		if ((uintptr_t)address - (uintptr_t)base < size_bytes)
			return replace_with_zeroes(base, size_bytes);
	}
	return false;
}

static void pass_on(int number, siginfo_t *info, void *context)
{
	if (previous_action.sa_handler == SIG_DFL || previous_action.sa_handler == SIG_IGN) {
		sigaction(number, &previous_action, NULL);
		raise(number);
	} else if (previous_action.sa_flags & SA_SIGINFO) {
		previous_action.sa_sigaction(number, info, context);
	} else {
		previous_action.sa_handler(number);
	}
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
	int saved_errno = errno;

	if (info->si_code != BUS_ADRERR || !mend(info->si_addr))
		pass_on(number, info, context);
	errno = saved_errno;
}

static bool guard(char *base, size_t size_bytes)
{
	const struct sigaction action = { .sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO };
	size_t slot = 0;

	pthread_mutex_lock(&mutex);
	while (slot < BARS_MAX && bars[slot].size_bytes)
		slot++;
	if (slot < BARS_MAX) {
		bars[slot].base = base;
		bars[slot].size_bytes = size_bytes;
		if (bar_count++ == 0)
			sigaction(SIGBUS, &action, &previous_action);
	}
	pthread_mutex_unlock(&mutex);
	return slot < BARS_MAX;
}

char *weft_pcie_bar_map(int fd, off_t offset, size_t size_bytes)
{
	char *base = mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, offset);

	if (base == MAP_FAILED)
		return NULL;
	if (guard(base, size_bytes))
		return base;
	munmap(base, size_bytes);
	errno = EMFILE;
	return NULL;
}

void weft_pcie_bar_unmap(char *base, size_t size_bytes)
{
	pthread_mutex_lock(&mutex);
	for (size_t i = 0; i < BARS_MAX; i++) {
		if (bars[i].base == base)
			bars[i].size_bytes = 0;
	}
	/* We may be a plugin that is about to be unloaded. */
	if (--bar_count == 0)
		sigaction(SIGBUS, &previous_action, NULL);
	pthread_mutex_unlock(&mutex);
	munmap(base, size_bytes);
}

void weft_pcie_bar_revoke(char *base, size_t size_bytes)
{
	replace_with_zeroes(base, size_bytes);
}
