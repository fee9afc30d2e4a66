#include "host_io.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "storage.h"

static void count_completion(struct weft_host_io *io)
{
	weft_container_of(io, struct host_io, io)->completions++;
}

void host_io_prepare(struct host_io *io, const struct weft_host_ns *ns, uint8_t opcode, uint64_t lba,
		     void *data, uint32_t length)
{
	*io = (struct host_io){ .io = { .iov = io->iov, .length = length, .done = count_completion },
				.iov = { { data, length } } };
	weft_host_io_set_rw(&io->io, ns, opcode, lba, 0);
}

bool host_io_wait(struct weft_host_qpair *qpair, const struct host_io *io)
{
	for (uint64_t began_ms = storage_now_ms(); !io->completions && !weft_host_qpair_failure(qpair);) {
		storage_check_patience(began_ms, "an I/O");
		if (!weft_host_qpair_poll(qpair))
			usleep(50);
	}
	return io->completions;
}

unsigned host_qpair_destroy(struct weft_host_qpair *qpair)
{
	struct weft_list unfinished = WEFT_LIST_INIT(unfinished);
	struct weft_error error;
	unsigned count = 0;

	if (weft_host_qpair_destroy(qpair, &unfinished, &error))
		abort();
	for (; !weft_list_empty(&unfinished); count++)
		weft_list_remove(unfinished.next);
	return count;
}

int host_tend_until_news(struct weft_host_ctrlr *ctrlr, struct weft_error *error)
{
	int news;

	for (uint64_t began_ms = storage_now_ms(); !(news = weft_host_tend(ctrlr, error)); usleep(1000))
		storage_check_patience(began_ms, "news of a controller");
	return news;
}

void host_fill(void *data, size_t size, unsigned seed)
{
	for (size_t i = 0; i < size; i++)
		((uint8_t *)data)[i] = (uint8_t)(rand_r(&seed) >> 8);
}

bool host_error_is(const struct weft_error *error, int code, const char *words)
{
	if (error && error->code == code && strstr(error->text, words))
		return true;
	printf("expected error %d with '%s', but got %d: %s\n", code, words, error ? error->code : 0,
	       error ? error->text : "none");
	return false;
}
