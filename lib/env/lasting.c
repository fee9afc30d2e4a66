#include "env/lasting.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/resource.h>

#include "env/anon.h"
#include "env/dma.h"
#include "env/huge.h"
#include "env/pages.h"
#include "handover/inheritance.h"
#include "util/common.h"

/* Of a shared file of ordinary pages, which has only those that are in use. */
#define SHARED_FILE_BYTES ((size_t)64 << 20)
#define SHARING_BYTES_MAX (SHARED_FILE_BYTES / 8)

enum {
	NAME_SIZE = 24
};

struct weft_lasting_file {
	struct weft_list link, open_link;
	struct weft_memfile memory;
	uint64_t number; /* names it in a handover */
	unsigned users;
	/* While it is open to more regions. No byte is given out twice, so each begins as zeroes. */
	size_t used_bytes;
	int numa_node;
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct weft_list files = WEFT_LIST_INIT(files);
static struct weft_list open_files = WEFT_LIST_INIT(open_files);
static uint64_t last_number;
static atomic_uint file_count;

static void name_file(char name[NAME_SIZE], uint64_t number)
{
	snprintf(name, NAME_SIZE, "%" PRIu64, number);
}

/* With the mutex. */
static void enlist(struct weft_lasting_file *file, uint64_t number)
{
	file->number = number;
	file->users = 1;
	file_count++;
	last_number = WEFT_MAX(last_number, number);
	weft_list_init(&file->open_link);
	weft_list_append(&files, &file->link);
}

static void put_file(struct weft_lasting_file *file)
{
	pthread_mutex_lock(&mutex);

	bool is_last = --file->users == 0;

	if (is_last) {
		file_count--;
		weft_list_remove(&file->link);
		weft_list_remove(&file->open_link);
	}
	pthread_mutex_unlock(&mutex);
	if (!is_last)
		return;
	if (file->memory.hugepage_bytes)
		weft_huge_close_file(&file->memory);
	else
		weft_memfile_close(&file->memory);
	free(file);
}

static void place(struct weft_lasting *memory, struct weft_lasting_file *file, size_t offset)
{
	memory->file = file;
	memory->region->base = file->memory.base + offset;
	memory->region->hugepages = file->memory.hugepage_bytes;
}

static size_t offset_of(const struct weft_lasting *memory)
{
	return (size_t)((char *)memory->region->base - memory->file->memory.base);
}

static bool is_like(const struct weft_lasting_file *file, bool hugepages, int numa_node)
{
	return (file->memory.hugepage_bytes != 0) == hugepages && file->numa_node == numa_node;
}

static bool join_file(struct weft_lasting *memory, bool hugepages, int numa_node)
{
	size_t size_bytes = memory->region->size_bytes;
	size_t alignment = !hugepages && size_bytes >= WEFT_THP_BYTES ? WEFT_THP_BYTES : weft_page_bytes();

	if (!hugepages && size_bytes > SHARING_BYTES_MAX)
		return false;
	pthread_mutex_lock(&mutex);
	weft_list_for_each(file, &open_files, struct weft_lasting_file, open_link) {
		size_t offset = weft_round_up(file->used_bytes, alignment);

		if (!is_like(file, hugepages, numa_node) || offset + size_bytes > file->memory.size_bytes)
			continue;
		file->used_bytes = offset + size_bytes;
		file->users++;
		place(memory, file, offset);
		break;
	}
	pthread_mutex_unlock(&mutex);
	return memory->file;
}

/* With the mutex. One of each kind is open, so that a search is short. */
static void open_to_others(struct weft_lasting_file *file)
{
	weft_list_for_each_safe(other, &open_files, struct weft_lasting_file, open_link) {
		if (is_like(other, file->memory.hugepage_bytes, file->numa_node))
			weft_list_remove(&other->open_link);
	}
	weft_list_append(&open_files, &file->open_link);
}

static int create_ordinary(struct weft_memfile *file, size_t size_bytes, int numa_node)
{
	if (size_bytes <= SHARING_BYTES_MAX && weft_memfile_create(file, SHARED_FILE_BYTES, numa_node) == 0)
		return 0;
	return weft_memfile_create(file, size_bytes, numa_node);
}

static int begin_file(struct weft_lasting *memory, bool hugepages, int numa_node)
{
	size_t size_bytes = memory->region->size_bytes;
	struct weft_lasting_file *file = calloc(1, sizeof(*file));

	if (!file)
		return -ENOMEM;

	int rc = hugepages ? weft_huge_create_file(&file->memory, size_bytes, numa_node)
			   : create_ordinary(&file->memory, size_bytes, numa_node);

	if (rc) {
		free(file);
		return rc;
	}
	file->used_bytes = size_bytes;
	file->numa_node = numa_node;
	pthread_mutex_lock(&mutex);
	enlist(file, last_number + 1);
	/* A small region must not keep the hugepages of a large one that has gone. */
	if (size_bytes < (hugepages ? file->memory.hugepage_bytes : SHARING_BYTES_MAX + 1))
		open_to_others(file);
	pthread_mutex_unlock(&mutex);
	place(memory, file, 0);
	return 0;
}

static int find_room(struct weft_lasting *memory, bool hugepages, int numa_node)
{
	struct rlimit limit;

	if (join_file(memory, hugepages, numa_node))
		return 0;
	/* Hosts need descriptors too. */
	if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && file_count >= limit.rlim_cur / 2)
		return -EMFILE;
	return begin_file(memory, hugepages, numa_node);
}

static void leave_file(const struct weft_lasting *memory)
{
	/* Until the commit they are the predecessor's pages. */
	if (!weft_is_taking_over())
		weft_memfile_discard(&memory->file->memory, offset_of(memory), memory->region->size_bytes);
	put_file(memory->file);
}

static int take_pages(struct weft_lasting *memory, int numa_node, struct weft_error *error)
{
	size_t size_bytes = memory->region->size_bytes;

	if (find_room(memory, true, numa_node) == 0)
		return 0;
	if (weft_pages_check_headroom(size_bytes, 0, error))
		return error->code;
	memory->refusal = find_room(memory, false, numa_node);
	if (memory->refusal)
		return weft_anon_map(memory->region, numa_node, WEFT_REGION_POPULATE, error);
	if (weft_memfile_populate(&memory->file->memory, offset_of(memory), size_bytes, error) == 0)
		return 0;
	leave_file(memory);
	return error->code;
}

static int begin(struct weft_lasting *memory, size_t size_bytes, struct weft_error *error)
{
	*memory = (struct weft_lasting){ .region = calloc(1, sizeof(*memory->region)) };
	if (!memory->region)
		return weft_fail(error, -ENOMEM, "no memory to describe a region");
	memory->region->size_bytes = size_bytes;
	memory->region->flags = WEFT_REGION_POPULATE;
	return 0;
}

static int finish(struct weft_lasting *memory, int rc)
{
	if (rc)
		free(memory->region);
	else
		weft_dma_region_add(memory->region);
	return rc;
}

int weft_lasting_create(struct weft_lasting *memory, size_t size_bytes, int numa_node,
			struct weft_error *error)
{
	return begin(memory, size_bytes, error) ?: finish(memory, take_pages(memory, numa_node, error));
}

void weft_lasting_destroy(const struct weft_lasting *memory)
{
	weft_dma_region_remove(memory->region);
	if (memory->file)
		leave_file(memory);
	else
		weft_anon_unmap(memory->region);
	free(memory->region);
}

void weft_lasting_describe_files(struct weft_parcel *out)
{
	char name[NAME_SIZE];

	pthread_mutex_lock(&mutex);
	weft_list_for_each(file, &files, struct weft_lasting_file, link) {
		name_file(name, file->number);
		weft_note_begin(out, "file");
		weft_note_put_text(out, "name", name);
		weft_note_put_descriptor(out, "descriptor", file->memory.fd);
		weft_note_end(out);
	}
	pthread_mutex_unlock(&mutex);
}

void weft_lasting_describe(const struct weft_lasting *memory, struct weft_parcel *out)
{
	weft_note_put_number(out, "file", memory->file->number);
	weft_note_put_number(out, "offset", offset_of(memory));
}

/* With the mutex. Those who share a file mostly come one after another. */
static int share_inherited(struct weft_lasting_file **found, uint64_t number)
{
	for (struct weft_list *link = files.prev; link != &files; link = link->prev) {
		*found = weft_container_of(link, struct weft_lasting_file, link);
		if ((*found)->number == number) {
			(*found)->users++;
			return 0;
		}
	}
	return -EPROTO;
}

/* With the mutex. */
static int get_inherited(struct weft_lasting_file **found, uint64_t number)
{
	char name[NAME_SIZE];

	name_file(name, number);

	int fd = weft_note_take_descriptor(weft_inherited(WEFT_MEMORY_PART, name), "descriptor");
	struct weft_memfile memory;
	int rc = fd < 0 ? share_inherited(found, number) : weft_memfile_adopt(&memory, fd);

	if (rc || fd < 0)
		return rc;
	*found = calloc(1, sizeof(**found));
	if (!*found) {
		weft_memfile_close(&memory);
		return -ENOMEM;
	}
	(*found)->memory = memory;
	enlist(*found, number);
	return 0;
}

static int find_pages(struct weft_lasting *memory, struct weft_note note, struct weft_error *error)
{
	size_t size_bytes = memory->region->size_bytes;
	size_t offset = weft_note_number(note, "offset", SIZE_MAX / 2);
	struct weft_lasting_file *file;

	pthread_mutex_lock(&mutex);

	int rc = get_inherited(&file, weft_note_number(note, "file", INT64_MAX));

	pthread_mutex_unlock(&mutex);
	if (rc == -EPROTO)
		return weft_fail(error, rc, "the handover lacks its memory");
	if (rc)
		return weft_fail(error, rc, "cannot map its memory: %s", strerror(-rc));
	if (offset % weft_page_bytes() || offset + size_bytes > file->memory.size_bytes) {
		put_file(file);
		return weft_fail(error, -EPROTO, "the handover puts it outside its memory");
	}
	place(memory, file, offset);
	weft_memfile_prefault(&file->memory, offset, size_bytes);
	return 0;
}

int weft_lasting_inherit(struct weft_lasting *memory, struct weft_note note, size_t size_bytes,
			 struct weft_error *error)
{
	return begin(memory, size_bytes, error) ?: finish(memory, find_pages(memory, note, error));
}
