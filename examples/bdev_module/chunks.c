/*
 * A bdev module: a thin disk that is kept as a directory of 64 MiB files, each made when it is first written.
 * So the disk can be larger than the file system lets one file be, and a backup need copy only the files that
 * have changed. Every write is durable when it completes.
 *
 *	cc -shared -fPIC -D_GNU_SOURCE $(pkg-config --cflags weft) chunks.c -o chunks.so
 *	nvmf_tgt --bdev-module chunks.so
 *	weft-rpc bdev_chunks_create Disk0 --directory /srv/disk0 --size-mib 1048576
 */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <weft/bdev_module.h>

enum {
	BLOCK_SIZE = 4096,
	BLOCKS_PER_MIB = (1 << 20) / BLOCK_SIZE,
	CHUNK_BYTES = 64 << 20,
};

#define SIZE_MIB_MAX (UINT64_C(1) << 30)

struct chunks {
	int directory;
};

static const struct weft_module_services *weft;

static void init(const struct weft_module_services *services)
{
	weft = services;
}

static int read_chunk(int file, char *data, size_t length, off_t offset)
{
	for (ssize_t got; length; data += got, offset += got, length -= (size_t)got) {
		got = file < 0 ? 0 : pread(file, data, length, offset);
		if (got < 0)
			return -errno;
		if (got == 0)
			break;
	}
	memset(data, 0, length); /* what was never written */
	return 0;
}

static int write_chunk(int file, const char *data, size_t length, off_t offset)
{
	for (ssize_t put; length; data += put, offset += put, length -= (size_t)put) {
		put = pwrite(file, data, length, offset);
		if (put < 0)
			return -errno;
	}
	return fdatasync(file) ? -errno : 0;
}

static int zero_chunk(int file, size_t length, off_t offset)
{
	if (file < 0)
		return 0;
	if (fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, (off_t)length) || fsync(file))
		return -errno;
	return 0;
}

/* The range lies within one chunk. Without data, it is to be zeroed. */
static int use_chunk(const struct chunks *chunks, enum weft_module_op op, char *data, size_t length,
		     uint64_t at)
{
	off_t offset = (off_t)(at % CHUNK_BYTES);
	char name[32];

	snprintf(name, sizeof(name), "%08" PRIx64 ".chunk", at / CHUNK_BYTES);

	int file = openat(chunks->directory, name,
			  O_RDWR | O_CLOEXEC | (op == WEFT_MODULE_WRITE ? O_CREAT : 0), 0600);
	int result;

	if (file < 0 && (errno != ENOENT || op == WEFT_MODULE_WRITE))
		result = -errno;
	else if (!data)
		result = zero_chunk(file, length, offset);
	else if (op == WEFT_MODULE_READ)
		result = read_chunk(file, data, length, offset);
	else
		result = write_chunk(file, data, length, offset);
	if (file >= 0)
		close(file);
	if (result)
		weft->warn("chunk %s: %s", name, strerror(-result));
	return result;
}

static int use_range(const struct chunks *chunks, enum weft_module_op op, char *data, uint64_t length,
		     uint64_t at)
{
	int result = 0;

	for (uint64_t done = 0, step; done < length && result == 0; done += step) {
		step = CHUNK_BYTES - (at + done) % CHUNK_BYTES;
		if (step > length - done)
			step = length - done;
		result = use_chunk(chunks, op, data ? data + done : NULL, step, at + done);
	}
	return result;
}

static int execute(void *state, const struct weft_module_request *request)
{
	const struct chunks *chunks = state;
	uint64_t at = request->offset_bytes;
	int result = 0;

	if (request->op == WEFT_MODULE_WRITE_ZEROES || request->op == WEFT_MODULE_UNMAP)
		return use_range(chunks, request->op, NULL, request->length_bytes, at);
	for (unsigned i = 0; i < request->iov_count && result == 0; at += request->iov[i++].iov_len)
		result =
			use_range(chunks, request->op, request->iov[i].iov_base, request->iov[i].iov_len, at);
	/* The chunk may be new, even if it was another thread that made it. */
	if (result == 0 && request->op == WEFT_MODULE_WRITE && fsync(chunks->directory))
		result = -errno;
	return result;
}

static int check_size(uint64_t size_mib, struct weft_module_call *call)
{
	if (size_mib < 1 || size_mib > SIZE_MIB_MAX)
		return weft->fail(call, -EINVAL, "size_mib must be from 1 to %" PRIu64, SIZE_MIB_MAX);
	return 0;
}

static int close_disk(void *state)
{
	struct chunks *chunks = state;

	if (chunks->directory >= 0)
		close(chunks->directory);
	free(chunks);
	return 0;
}

/* All of the data is in the directory, so a live upgrade may close the disk and open it again. */
bool weft_module_can_reopen(void *state)
{
	return true;
}

enum {
	DIRECTORY,
	SIZE_MIB
};

static const struct weft_module_param create_params[] = {
	[DIRECTORY] = { "directory", WEFT_MODULE_STRING, true,
			"The absolute path of a directory that exists." },
	[SIZE_MIB] = { "size_mib", WEFT_MODULE_NUMBER, true, "The disk's size in MiB." },
	{ NULL },
};

static int open_disk(struct weft_module_disk *disk, const union weft_module_value *values,
		     struct weft_module_call *call)
{
	const char *path = values[DIRECTORY].string;

	/* Parameters are saved as they were given, and the target may next start somewhere else. */
	if (path[0] != '/')
		return weft->fail(call, -EINVAL, "directory must be an absolute path");
	if (check_size(values[SIZE_MIB].number, call))
		return -EINVAL;

	struct chunks *chunks = malloc(sizeof(*chunks));

	if (!chunks)
		return weft->fail(call, -ENOMEM, "there is no memory for another disk");
	chunks->directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (chunks->directory < 0 || flock(chunks->directory, LOCK_EX | LOCK_NB)) {
		int cause = errno;

		close_disk(chunks);
		return weft->fail(call, -cause, "cannot use %s: %s", path,
				  cause == EWOULDBLOCK ? "another disk is in it" : strerror(cause));
	}
	*disk = (struct weft_module_disk){
		.state = chunks,
		.num_blocks = values[SIZE_MIB].number * BLOCKS_PER_MIB,
		.block_size = BLOCK_SIZE,
		.can_unmap = true,
		.unmap_reads_zeroes = true,
	};
	return 0;
}

/* It has the name of a parameter of create, so the new size is the one that is saved. */
static const struct weft_module_param resize_params[] = {
	{ "size_mib", WEFT_MODULE_NUMBER, true, "The new size in MiB." },
	{ NULL },
};

static int resize(void *state, const union weft_module_value *values, struct weft_module_call *call)
{
	int result = check_size(values[0].number, call);

	return result ? result : weft->resize(call, values[0].number * BLOCKS_PER_MIB);
}

static int get_usage(void *state, const union weft_module_value *values, struct weft_module_call *call)
{
	const struct chunks *chunks = state;
	struct dirent **entries;
	int count = scandirat(chunks->directory, ".", &entries, NULL, NULL);
	uint64_t files = 0, bytes = 0;

	if (count < 0)
		return weft->fail(call, -EIO, "cannot list the directory: %s", strerror(errno));
	for (int i = 0; i < count; i++) {
		struct stat status;

		if (fstatat(chunks->directory, entries[i]->d_name, &status, 0) == 0 &&
		    S_ISREG(status.st_mode)) {
			files++;
			bytes += (uint64_t)status.st_blocks * 512;
		}
		free(entries[i]);
	}
	free(entries);
	weft->put_number(call, "chunks", files);
	weft->put_number(call, "allocated_bytes", bytes);
	return 0;
}

static const struct weft_module_method methods[] = {
	{ "resize", "Change a disk's size. Its chunks stay as they are.", resize_params, resize },
	{ "get_usage", "Show how much space a disk takes.", NULL, get_usage },
	{ NULL },
};

const struct weft_module weft_module = {
	.version = WEFT_MODULE_VERSION,
	.kind = "chunks",
	.help = "Create a thin disk that is kept as a directory of files.",
	.params = create_params,
	.methods = methods,
	.init = init,
	.open = open_disk,
	.close = close_disk,
	.execute = execute,
};
