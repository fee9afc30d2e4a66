#include "mgmt/handover/settings.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "handover/inheritance.h"
#include "mgmt/compat/older.h"
#include "mgmt/system/logging.h"
#include "rpc/scan.h"
#include "rpc/write.h"
#include "util/common.h"
#include "util/record_directory.h"

#define PART "settings"
#define RECORDS "record_directory"

struct place {
	char path[2 * PATH_MAX];
};

/* It need not exist yet. */
static void make_absolute(struct place *place, const char *path)
{
	char here[PATH_MAX];

	if (realpath(path, place->path))
		return;
	if (path[0] != '/' && getcwd(here, sizeof(here)))
		snprintf(place->path, sizeof(place->path), "%s/%s", here, path);
	else
		snprintf(place->path, sizeof(place->path), "%s", path);
	for (size_t end = strlen(place->path); end > 1 && place->path[end - 1] == '/';)
		place->path[--end] = '\0';
}

static void describe_record_directory(struct weft_parcel *out)
{
	struct weft_record_directory directory;
	struct place place;

	if (weft_record_directory_find(&directory, "", &(struct weft_error){ 0 }))
		return;
	make_absolute(&place, directory.path);
	weft_note_begin(out, "place");
	weft_note_put_text(out, "name", RECORDS);
	weft_note_put_text(out, "path", place.path);
	weft_note_end(out);
}

int weft_record_directory_inherit(const char *named, struct weft_error *error)
{
	static struct place inherited;
	const char *path = weft_note_text(weft_inherited(PART, RECORDS), "path");
	struct place own;

	if (!*path)
		return 0;
	make_absolute(&inherited, path);
	make_absolute(&own, named ?: path);
	if (strcmp(own.path, inherited.path) != 0)
		return weft_fail(
			error, -EINVAL,
			"the running target keeps its records in %.400s, and only a restart can change "
			"--record-dir",
			path);
	weft_record_directory_choose(inherited.path);
	return 0;
}

static int describe(struct weft_parcel *out, struct weft_error *error)
{
	struct weft_buffer older = { 0 };

	describe_record_directory(out);
	weft_logging_describe(out);
	if (weft_nvmf_older_options())
		weft_put_json(&older, NULL, weft_nvmf_older_options());
	weft_note_put_bytes(out, "older_options", older.data, older.size);

	int rc = older.failed ? weft_fail(error, -ENOMEM, "there is no memory for the handover") : 0;

	weft_buffer_clear(&older);
	return rc;
}

static int expect(struct weft_note description, struct weft_error *error)
{
	struct weft_json_scanner scanner = { .limits = { SIZE_MAX, SIZE_MAX } };
	size_t size;
	const char *text = weft_note_bytes(description, "older_options", &size);

	weft_logging_inherit(description);
	if (!text)
		return 0;

	cJSON *older =
		weft_json_scan(&scanner, text, size, error) ? NULL : weft_json_parse(text, scanner.offset);

	if (!older)
		return weft_fail(error, -EPROTO,
				 "cannot read the options of set_nvmf_target_options in the handover");
	weft_nvmf_set_older_options(older);
	return 0;
}

const struct weft_handover_part weft_settings_handover = {
	.name = PART,
	.describe = describe,
	.expect = expect,
};
