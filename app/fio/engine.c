/* The beginning and end of a job, and of the process. */
#include "driver.h"

#include "util/common.h"
#include "util/log.h"

enum {
	IO_DEPTH_MAX = 65536,
	IO_BYTES_MAX = 1 << 30,
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t process_once = PTHREAD_ONCE_INIT;
static atomic_uint running_jobs;

void say_escaped(const char *line)
{
	log_err("%s: %s\n", ioengine.name, line);
}

static int fail_job(struct thread_data *td, const struct weft_error *error)
{
	say("%s", error->text);
	td_verror(td, -error->code, ioengine.name);
	return 1;
}

/* fio also exits when it has given up on a job, whose thread may still use all this. */
static void stop_process(void)
{
	if (atomic_load(&running_jobs) || pthread_mutex_trylock(&mutex))
		return;
	driver_stop();
	pthread_mutex_unlock(&mutex);
}

static void start_process(void)
{
	weft_log_set_level(WEFT_LOG_STDERR, WEFT_LOG_WARNING);
	weft_log_set_level(WEFT_LOG_SYSLOG, WEFT_LOG_DISABLED);
	atexit(stop_process);
}

static int check_job(const struct thread_data *td, struct weft_error *error)
{
	const struct thread_options *options = &td->o;

	if (!options->use_thread)
		return weft_fail(error, -EINVAL,
				 "job '%s' needs thread=1: jobs share their devices in one process",
				 options->name);
	if (options->iodepth > IO_DEPTH_MAX)
		return weft_fail(error, -EINVAL, "iodepth can be at most %d", IO_DEPTH_MAX);
	if (options->mem_align % WEFT_BDEV_BUFFER_ALIGN)
		return weft_fail(error, -EINVAL, "iomem_align must be a multiple of %d",
				 WEFT_BDEV_BUFFER_ALIGN);
	if (options->zone_mode == ZONE_MODE_ZBD)
		return weft_fail(error, -EINVAL, "zoned devices are not supported: remove zonemode=zbd");
	if (!options->filename && !options->read_iolog_file)
		return weft_fail(error, -EINVAL, "job '%s' needs a filename", options->name);
	if (WEFT_MAX(options->max_bs[DDIR_READ] * !!td_read(td),
		     options->max_bs[DDIR_WRITE] * !!td_write(td)) > IO_BYTES_MAX)
		return weft_fail(error, -EINVAL, "reads and writes can be at most %d bytes: lower bs",
				 IO_BYTES_MAX);
	return 0;
}

/* `routes` is NULL, or has room for each file. */
static int find_disks(struct thread_data *td, struct route *routes, struct weft_error *error)
{
	for (unsigned i = 0; i < td->files_index; i++) {
		struct fio_file *file = td->files[i];
		struct disk *disk = driver_find(td, file->file_name, error);

		if (!disk)
			return error->code;
		file->filetype = FIO_TYPE_BLOCK;
		file->real_file_size = disk->size_bytes;
		fio_file_set_size_known(file);
		if (routes)
			routes[i].disk = disk;
	}
	return 0;
}

static int start_and_find(struct thread_data *td, struct job *job, struct weft_error *error)
{
	if (check_job(td, error) || driver_start(td, error))
		return error->code;
	if (!job)
		return find_disks(td, NULL, error);
	job->routes = calloc(td->files_index, sizeof(*job->routes));
	return job->routes ? find_disks(td, job->routes, error) : weft_fail(error, -ENOMEM, "out of memory");
}

static int prepare(struct thread_data *td, struct job *job, struct weft_error *error)
{
	pthread_once(&process_once, start_process);
	pthread_mutex_lock(&mutex);

	int status = start_and_find(td, job, error);

	pthread_mutex_unlock(&mutex);
	return status;
}

/* Before engine_init() on fio's main thread, or with create_serialize=0 after it on the job's. */
int engine_setup(struct thread_data *td)
{
	struct weft_error error;

	return prepare(td, NULL, &error) ? fail_job(td, &error) : 0;
}

static int open_job(struct job *job, struct weft_error *error)
{
	struct thread_data *td = job->td;

	job->events = calloc(td->o.iodepth, sizeof(struct io_u *));
	if (!job->events)
		return weft_fail(error, -ENOMEM, "out of memory");
	if (prepare(td, job, error) || driver_open(job, error))
		return error->code;
	for (unsigned i = 0; i < td->files_index; i++) {
		if (driver_route(job, &job->routes[i], error))
			return error->code;
		FILE_SET_ENG_DATA(td->files[i], &job->routes[i]);
	}
	return 0;
}

/* fio calls engine_cleanup() even if this fails. */
int engine_init(struct thread_data *td)
{
	struct job *job = weft_calloc_lines(sizeof(*job) + td->o.iodepth * sizeof(job->requests[0]));
	struct weft_error error;

	if (!job) {
		weft_fail(&error, -ENOMEM, "out of memory");
		return fail_job(td, &error);
	}
	atomic_fetch_add(&running_jobs, 1);
	td->io_ops_data = job;
	job->td = td;
	job->fua = td->o.sync_io;
	weft_list_init(&job->done);
	return open_job(job, &error) ? fail_job(td, &error) : 0;
}

/* They last until engine_cleanup(): fio would free them without waiting for the I/O of a job that failed. */
int engine_allocate_buffers(struct thread_data *td, size_t size_bytes)
{
	struct job *job = td->io_ops_data;
	struct weft_error error;

	weft_region_destroy(job->buffers);
	job->buffers = weft_region_create(size_bytes + (size_t)td->o.iodepth * WEFT_BDEV_BUFFER_ALIGN,
					  WEFT_NUMA_ANY, WEFT_REGION_POPULATE, &error);
	if (!job->buffers)
		return fail_job(td, &error);
	td->orig_buffer = job->buffers->base;
	return 0;
}

/* fio has packed them end to end, and filled them. */
int engine_align_buffers(struct thread_data *td)
{
	size_t size_bytes = td_max_bs(td);
	size_t padding_bytes = weft_round_up(size_bytes, WEFT_BDEV_BUFFER_ALIGN) - size_bytes;

	for (unsigned i = td->o.iodepth; td->orig_buffer && i-- > 0;) {
		struct io_u *io_u = td->io_u_all.io_us[i];

		io_u->buf = memmove((char *)io_u->buf + i * padding_bytes, io_u->buf, size_bytes);
	}
	return 0;
}

int engine_open_file(struct thread_data *td, struct fio_file *file)
{
	struct weft_error error;

	if (!td->io_ops_data || FILE_ENG_DATA(file))
		return 0;
	weft_fail(&error, -EINVAL, "'%s' was added after the job began: remove read_iolog_chunked",
		  file->file_name);
	return fail_job(td, &error);
}

void engine_cleanup(struct thread_data *td)
{
	struct job *job = td->io_ops_data;

	if (!job)
		return;
	while (job->in_flight)
		driver_poll(job);
	if (job->driver)
		driver_close(job);
	weft_region_destroy(job->buffers);
	free(job->routes);
	free(job->events);
	free(job);
	atomic_fetch_sub(&running_jobs, 1);
}
