/*
 * A kind of bdev of your own, in a shared object that `nvmf_tgt --bdev-module FILE` loads.
 *
 * A module includes only this header, links against nothing of weft's, and defines `weft_module`. Within one
 * WEFT_MODULE_VERSION nothing here changes, though optional symbols may be added. Functions that return an
 * int give 0 or a negative errno.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/uio.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WEFT_MODULE_VERSION 1

struct weft_module_call; /* one RPC, until the function that was given it returns */
struct weft_module_io;   /* one I/O, until it is completed */

/* What weft does for a module. */
struct weft_module_services {
	/* Gives the caller of an RPC the reason for a failure, and returns `code`. */
	int (*fail)(struct weft_module_call *call, int code, const char *format, ...)
		__attribute__((format(printf, 3, 4)));

	/* In a method: these add a member to its result, which is `true` if there are none. */
	void (*put_string)(struct weft_module_call *call, const char *key, const char *value);
	void (*put_number)(struct weft_module_call *call, const char *key, uint64_t value);

	/* In a method: sets the disk's size and tells the hosts, or fails with a reason. */
	int (*resize)(struct weft_module_call *call, uint64_t num_blocks);

	/* Any thread, and never blocks. Once for each I/O that `submit` was given, inside that call or later.
	 */
	void (*complete)(struct weft_module_io *io, int result);

	/* Any thread, and never blocks. A warning in the target's log, which drops those that come too fast.
	 */
	void (*warn)(const char *format, ...) __attribute__((format(printf, 1, 2)));
};

enum weft_module_type {
	WEFT_MODULE_STRING,
	WEFT_MODULE_NUMBER,
	WEFT_MODULE_BOOL,
};

/* Names of kinds, methods and parameters are a letter and up to 31 more letters, digits or _, in lower case.
 */
struct weft_module_param {
	const char *name; /* NULL ends a list */
	enum weft_module_type type;
	bool required;
	const char *help;
};

/* A call has one for each parameter, in the order of their list: zero if it was left out. Copy what you keep.
 */
union weft_module_value {
	const char *string;
	uint64_t number;
	bool flag;
};

/*
 * The method bdev_KIND_NAME, which also takes the `name` of a bdev. `run` may block, and runs beside the
 * disk's I/O but never beside another of its methods.
 *
 * A parameter that is named like one of the module's own is a setting: it must be required and of the same
 * type, and once `run` has succeeded, save_config saves its value in place of the earlier one.
 */
struct weft_module_method {
	const char *name; /* NULL ends a list */
	const char *help;
	const struct weft_module_param *params; /* NULL if there are none */
	int (*run)(void *state, const union weft_module_value *values, struct weft_module_call *call);
};

/* What `open` says of a disk. It starts out zeroed. */
struct weft_module_disk {
	void *state; /* for the module's other functions */
	uint64_t num_blocks;
	uint32_t block_size; /* a power of two from 512 to 65536 */
	bool read_only;
	bool volatile_cache; /* changes are durable only after a flush, or with `fua` */
	bool can_unmap;
	bool unmap_reads_zeroes;
};

enum weft_module_op {
	WEFT_MODULE_READ,
	WEFT_MODULE_WRITE,
	WEFT_MODULE_FLUSH, /* makes every change that has completed durable; it has no range */
	WEFT_MODULE_WRITE_ZEROES,
	WEFT_MODULE_UNMAP, /* only with `can_unmap` */
};

/* weft has checked it: the range is whole blocks inside the disk, not empty, and allowed. */
struct weft_module_request {
	enum weft_module_op op;
	bool fua;       /* a change is durable when it completes; a read returns durable data */
	bool may_unmap; /* writing zeroes may give the space back */
	uint64_t offset_bytes, length_bytes;
	/* A read's or write's data, until the I/O ends. Each piece is whole blocks, aligned to 512 bytes. */
	const struct iovec *iov;
	unsigned iov_count;
};

struct weft_module {
	uint32_t version; /* WEFT_MODULE_VERSION; the first member in every version */
	const char *kind; /* as in bdev_KIND_create and bdev_KIND_delete, which weft provides */
	const char
		*help; /* for bdev_KIND_create, as are `params`, which it takes besides `name` and `uuid` */
	const struct weft_module_param *params;   /* NULL if there are none */
	const struct weft_module_method *methods; /* likewise */

	/* Runs first, once, and should only keep the pointer: the target may be just checking its options. */
	void (*init)(const struct weft_module_services *services);

	/* These may block. `close` comes after the last I/O and method, makes all durable, and frees `state`.
	 */
	int (*open)(struct weft_module_disk *disk, const union weft_module_value *values,
		    struct weft_module_call *call);
	int (*close)(void *state);

	/*
	 * Give one of these two. Either runs on many threads at once, and `request` lasts only for the call.
	 * `execute` runs on workers, may block, and returns the result. `submit` runs on the cores that serve
	 * hosts, must never block, and has the result passed to `complete`.
	 */
	int (*execute)(void *state, const struct weft_module_request *request);
	void (*submit)(void *state, const struct weft_module_request *request, struct weft_module_io *io);
};

extern __attribute__((visibility("default"))) const struct weft_module weft_module;

/*
 * Optional, and must not block. Says whether, after `close`, another process's `open` with the same settings
 * would find all of this disk's data. A live upgrade does just that, and is refused unless every disk says
 * so.
 */
__attribute__((visibility("default"))) bool weft_module_can_reopen(void *state);

#ifdef __cplusplus
}
#endif
