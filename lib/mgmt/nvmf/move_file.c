#include "mgmt/nvmf/move_file.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "rpc/scan.h"
#include "rpc/write.h"
#include "util/common.h"
#include "util/record_directory.h"
#include "util/replace.h"

#define KIND "moves"

enum {
	VERSION = 1,
	FILE_BYTES_MAX = 128 << 10,
};

static void make_path(char path[PATH_MAX], const struct weft_record_directory *directory,
		      const struct weft_uuid *name)
{
	char text[WEFT_UUID_TEXT_SIZE];

	weft_uuid_format(name, text);
	snprintf(path, PATH_MAX, "%s/%s", directory->path, text);
}

static int fail_to(const char *verb, const char *path, struct weft_error *error)
{
	return weft_fail(error, -EIO, "cannot %s the record of a move, %.400s: %s", verb, path,
			 strerror(errno));
}

/* ---- Writing ---- */

static void put_side(struct weft_buffer *out, const char *key, const struct weft_move_side *side)
{
	weft_json_begin_object(out, key);
	weft_json_put_string(out, "bdev", side->bdev);
	weft_json_put_string(out, "storage", side->storage);
	if (!weft_uuid_is_zero(&side->uuid))
		weft_json_put_uuid(out, "uuid", &side->uuid);
	if (side->is_partial)
		weft_json_put_bool(out, "partial", true);
	weft_json_end_object(out);
}

void weft_move_file_encode(struct weft_buffer *out, const struct weft_move_file *file)
{
	weft_json_begin_object(out, NULL);
	weft_json_put_uint(out, "version", VERSION);
	weft_json_put_string(out, "nqn", file->nqn);
	weft_json_put_uint(out, "nsid", file->nsid);
	weft_json_put_uuid(out, "uuid", &file->uuid);
	weft_json_put_uuid(out, "nguid", &file->nguid);
	weft_json_put_uint(out, "num_blocks", file->num_blocks);
	weft_json_put_uint(out, "block_size", file->block_size);
	put_side(out, "disk", &file->disk);
	weft_json_put_bool(out, "has_moved", file->has_moved);
	if (file->destination.bdev[0])
		put_side(out, "destination", &file->destination);
	if (file->is_left_to_state)
		weft_json_put_bool(out, "left_to_state", true);
	weft_json_begin_array(out, "former");
	for (unsigned i = 0; i < file->former_count; i++)
		put_side(out, NULL, &file->former[i]);
	weft_json_end_array(out);
	weft_json_end_object(out);
	weft_buffer_append_text(out, "\n");
}

int weft_move_file_write(const struct weft_move_file *file, struct weft_error *error)
{
	struct weft_record_directory directory;
	struct weft_buffer text = { 0 };
	char path[PATH_MAX];
	int rc = 0;

	if (weft_record_directory_make(&directory, KIND, error))
		return error->code;
	make_path(path, &directory, &file->name);
	weft_move_file_encode(&text, file);
	if (text.failed)
		rc = weft_fail(error, -ENOMEM, "there is no memory for the record of a move");
	else if (weft_replace_file(path, text.data, text.size))
		rc = fail_to("write", path, error);
	weft_buffer_clear(&text);
	return rc;
}

int weft_move_file_delete(const struct weft_move_file *file, struct weft_error *error)
{
	struct weft_record_directory directory;
	char path[PATH_MAX];

	if (weft_record_directory_find(&directory, KIND, error))
		return error->code;
	make_path(path, &directory, &file->name);

	int parent = weft_open_directory_of(path);

	if (parent < 0)
		return errno == ENOENT || errno == ENOTDIR ? 0 : fail_to("delete", path, error);

	int rc = (unlink(path) && errno != ENOENT) || fsync(parent) ? fail_to("delete", path, error) : 0;

	close(parent);
	return rc;
}

/* ---- Reading ---- */

static const cJSON *member(const cJSON *object, const char *name)
{
	return cJSON_GetObjectItemCaseSensitive(object, name);
}

static bool get_text(char *out, size_t size, const cJSON *value)
{
	return cJSON_IsString(value) && value->valuestring[0] &&
	       (size_t)snprintf(out, size, "%s", value->valuestring) < size;
}

static bool get_uuid(struct weft_uuid *out, const cJSON *value)
{
	return cJSON_IsString(value) && weft_uuid_parse(out, value->valuestring);
}

/* 0 unless it is one from 1 to `most`. */
static uint64_t get_number(const cJSON *value, uint64_t most)
{
	const char *digits = value ? weft_json_number(value) : NULL;
	uint64_t number;
	bool is_negative;

	return digits && weft_json_whole_number(digits, &number, &is_negative) && !is_negative &&
			       number <= most
		       ? number
		       : 0;
}

static bool get_side(struct weft_move_side *side, const cJSON *object)
{
	side->is_partial = cJSON_IsTrue(member(object, "partial"));
	return get_text(side->bdev, sizeof(side->bdev), member(object, "bdev")) &&
	       get_text(side->storage, sizeof(side->storage), member(object, "storage")) &&
	       (!member(object, "uuid") || get_uuid(&side->uuid, member(object, "uuid")));
}

static bool get_file(struct weft_move_file *file, const cJSON *tree)
{
	const cJSON *former = member(tree, "former"), *destination = member(tree, "destination");

	if (!cJSON_IsArray(former))
		return false;
	for (const cJSON *each = former->child; each; each = each->next) {
		if (file->former_count == WEFT_MOVE_FORMER_MAX ||
		    !get_side(&file->former[file->former_count++], each))
			return false;
	}
	file->nsid = (uint32_t)get_number(member(tree, "nsid"), UINT32_MAX);
	file->num_blocks = get_number(member(tree, "num_blocks"), UINT64_MAX);
	file->block_size = (uint32_t)get_number(member(tree, "block_size"), WEFT_BDEV_BLOCK_SIZE_MAX);
	file->has_moved = cJSON_IsTrue(member(tree, "has_moved"));
	file->is_left_to_state = cJSON_IsTrue(member(tree, "left_to_state"));
	return file->nsid && file->num_blocks && file->block_size &&
	       get_text(file->nqn, sizeof(file->nqn), member(tree, "nqn")) &&
	       get_uuid(&file->uuid, member(tree, "uuid")) && get_uuid(&file->nguid, member(tree, "nguid")) &&
	       get_side(&file->disk, member(tree, "disk")) &&
	       (!destination || get_side(&file->destination, destination));
}

int weft_move_file_parse(struct weft_move_file *file, const char *path, const char *text, size_t size,
			 struct weft_error *error)
{
	struct weft_json_scanner scanner = { .limits = { SIZE_MAX, SIZE_MAX } };
	cJSON *tree =
		weft_json_scan(&scanner, text, size, error) ? NULL : weft_json_parse(text, scanner.offset);
	uint64_t version = get_number(member(tree, "version"), UINT64_MAX);
	bool is_sound = version == VERSION && get_file(file, tree);

	cJSON_Delete(tree);
	if (is_sound)
		return 0;
	return weft_fail(error, -EILSEQ,
			 "%.400s, which says what disks a namespace has moved away from, %s; delete it only "
			 "if nothing would export one of those",
			 path, version > VERSION ? "is from a later release of weft" : "is damaged");
}

/* -ENOENT if another target has deleted it meanwhile. */
static int read_file(struct weft_move_file *file, const char *path, struct weft_error *error)
{
	FILE *stream = fopen(path, "re");

	if (!stream)
		return errno == ENOENT ? -ENOENT : fail_to("read", path, error);

	char *text = malloc(FILE_BYTES_MAX);
	size_t size = text ? fread(text, 1, FILE_BYTES_MAX, stream) : 0;
	int rc = !text || ferror(stream) ? fail_to("read", path, error)
					 : weft_move_file_parse(file, path, text, size, error);

	free(text);
	fclose(stream);
	return rc;
}

int weft_move_files_read(int (*take)(const struct weft_move_file *file, struct weft_error *error),
			 struct weft_error *error)
{
	struct weft_record_directory directory;

	if (weft_record_directory_find(&directory, KIND, error))
		return 0;

	DIR *listing = opendir(directory.path);
	int rc = 0;

	if (!listing && errno != ENOENT && errno != ENOTDIR && access(directory.path, F_OK) == 0)
		return weft_fail(error, -EIO, "cannot read the records of moves in %.400s: %s",
				 directory.path, strerror(errno));
	for (const struct dirent *entry; listing && rc == 0 && (entry = readdir(listing));) {
		struct weft_move_file file = { 0 };
		char path[PATH_MAX];

		if (!weft_uuid_parse(&file.name, entry->d_name))
			continue;
		make_path(path, &directory, &file.name);
		rc = read_file(&file, path, error);
		rc = rc == -ENOENT ? 0 : rc ?: take(&file, error);
	}
	if (listing)
		closedir(listing);
	return rc;
}
