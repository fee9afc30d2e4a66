#include "mgmt/nvmf/reservation_files.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#include "handover/inheritance.h"
#include "mgmt/model/object.h"
#include "mgmt/model/record.h"
#include "util/common.h"
#include "util/index.h"
#include "weft/spec/fabrics.h"

#define PREFIX "reservations-"

static const char *directory;

bool weft_reservation_file_path(char path[PATH_MAX], const char *nqn, const struct weft_uuid *uuid)
{
	char text[WEFT_UUID_TEXT_SIZE], name[WEFT_UUID_TEXT_SIZE + WEFT_NQN_MAX + 1];
	struct weft_uuid both;

	if (!directory)
		return false;
	weft_uuid_format(uuid, text);
	snprintf(name, sizeof(name), "%s:%s", text, nqn);
	weft_uuid_derive(&both, name);
	weft_uuid_format(&both, text);
	snprintf(path, PATH_MAX, "%s/" PREFIX "%s", directory, text);
	return true;
}

/* Only names of the form that we give: the directory may hold a user's own ptpl_file too. */
static bool is_our_name(const char *name)
{
	struct weft_uuid uuid;

	return strncmp(name, PREFIX, strlen(PREFIX)) == 0 && weft_uuid_parse(&uuid, name + strlen(PREFIX));
}

bool weft_reservation_file_is_ours(const char *path)
{
	size_t length = directory ? strlen(directory) : 0;

	return length && strncmp(path, directory, length) == 0 && path[length] == '/' &&
	       is_our_name(path + length + 1);
}

/* False if memory ran out. */
static bool add_name(struct weft_index *names, const struct weft_object *namespace)
{
	struct weft_record_call call;
	char path[PATH_MAX];
	bool has_worked = weft_record_read(&call, namespace->record, 0);
	const struct weft_params_nvmf_subsystem_add_ns *params = call.rpc.params;

	if (has_worked && weft_reservation_file_path(path, params->nqn, &params->namespace.uuid))
		has_worked = weft_index_add_copy(names, strrchr(path, '/') + 1) == 0;
	weft_record_release(&call);
	return has_worked;
}

void weft_reservation_files_keep_in(const char *path)
{
	struct weft_index names = { 0 };
	bool knows_all = true;

	directory = path;
	if (weft_is_taking_over())
		return;
	for (const struct weft_object *object = NULL; (object = weft_object_next(object));) {
		if (object->method == &weft_method_nvmf_subsystem_add_ns)
			knows_all &= add_name(&names, object);
	}

	DIR *listing = knows_all ? opendir(directory) : NULL;

	for (const struct dirent *entry; listing && (entry = readdir(listing));) {
		if (is_our_name(entry->d_name) && !weft_index_find(&names, entry->d_name))
			unlinkat(dirfd(listing), entry->d_name, 0);
	}
	if (listing)
		closedir(listing);
	weft_index_free_copies(&names);
}
