#include "bdev/reopening.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "reactor/reactor.h"
#include "util/common.h"
#include "util/log.h"
#include "util/thread.h"

#define CLOSING_NS (9 * WEFT_NS_PER_SEC)    /* a second later, the successor would kill us */
#define REOPENING_NS (20 * WEFT_NS_PER_SEC) /* well within the 30 s that hosts give a command */

struct closing {
	void (*run)(void *arg);
	void *arg;
};

static unsigned closing_count, reopening_count;
static sem_t closed;
static uint64_t closing_deadline_ns;
static _Atomic uint64_t excused_until_ns;

static void close_on_thread(void *arg)
{
	struct closing *closing = arg;

	closing->run(closing->arg);
	free(closing);
	sem_post(&closed);
}

void weft_close_for_successor(void (*run)(void *arg), void *arg)
{
	struct closing *closing = malloc(sizeof(*closing));

	if (!closing_deadline_ns) {
		sem_init(&closed, 0, 0);
		closing_deadline_ns = weft_system_clock_ns() + CLOSING_NS;
	}
	if (closing) {
		*closing = (struct closing){ run, arg };
		if (weft_thread_start(NULL, "weft_closing", close_on_thread, closing) == 0) {
			closing_count++;
			return;
		}
	}
	free(closing);
	run(arg);
}

static void await_closings(void)
{
	while (closing_count && weft_sem_wait_until(&closed, closing_deadline_ns))
		closing_count--;
	if (closing_count)
		weft_log(WEFT_LOG_ERROR, "%u of the drives and disks have not closed in time", closing_count);
}

const struct weft_handover_part weft_closing_handover = { .name = "closing", .release = await_closings };

int weft_receipt_create(struct weft_error *error)
{
	int receipt = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);

	if (receipt < 0)
		return weft_fail(error, -errno, "cannot make a descriptor for the handover: %s",
				 strerror(errno));
	return receipt;
}

void weft_receipt_sign(int receipt)
{
	if (receipt >= 0)
		eventfd_write(receipt, 1);
}

bool weft_receipt_is_signed(int receipt)
{
	struct pollfd readable = { receipt, POLLIN };

	return poll(&readable, 1, 0) == 1 && (readable.revents & POLLIN);
}

void weft_receipt_close(int *receipt)
{
	if (*receipt >= 0)
		close(*receipt);
	*receipt = -1;
}

void weft_reopening_begin(void)
{
	if (reopening_count++ == 0)
		excused_until_ns = weft_clock_ns() + REOPENING_NS;
}

void weft_reopening_end(void)
{
	if (--reopening_count == 0)
		excused_until_ns = 0;
}

bool weft_disks_are_reopening(void)
{
	uint64_t until_ns = excused_until_ns;

	return until_ns && weft_clock_ns() < until_ns;
}
