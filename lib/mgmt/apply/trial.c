#include "mgmt/apply/trial.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bdev/raid/array.h"
#include "mgmt/apply/edits.h"
#include "mgmt/model/record.h"
#include "mgmt/model/storage.h"
#include "reactor/reactor.h"
#include "util/common.h"
#include "util/thread.h"

#define SECTION "trial"

enum {
	LOOK_PERIOD_MS = 5
};

/* A configuration with one object on each line. */
struct script {
	struct weft_buffer text, line;
	struct weft_buffer steps; /* for each line, a pointer to the step that answers for it, or NULL */
};

static void end_line(struct script *script, const struct weft_step *step)
{
	if (!script->line.size && !script->line.failed)
		return;
	weft_buffer_append_text(&script->text, script->steps.size ? ",\n" : "");
	weft_buffer_move(&script->text, &script->line);
	weft_buffer_append(&script->steps, &step, sizeof(const struct weft_step *));
}

/* So that a disk which the plan leaves alone is not touched, and cannot be the reason for a refusal. */
static void put_stand_in(struct weft_buffer *out, const struct weft_object *object)
{
	struct weft_params_bdev_null_create null = { .name = weft_object_key_name(object->key),
						     .block_size = WEFT_BDEV_BLOCK_SIZE_MIN,
						     .num_blocks =
							     WEFT_STAND_IN_BYTES / WEFT_BDEV_BLOCK_SIZE_MIN };
	const struct weft_bdev *bdev = weft_bdev_find(null.name);
	struct weft_recipe recipe = weft_recipe_of_record(object->record);

	weft_uuid_parse(&null.uuid, weft_recipe_text(&recipe, "uuid") ?: "");
	if (bdev) {
		null.block_size = weft_bdev_get_info(bdev)->block_size;
		null.num_blocks = weft_bdev_num_blocks(bdev);
	} else if (object->storage && object->storage->block_size) {
		null.block_size = object->storage->block_size;
		null.num_blocks = object->storage->num_blocks;
	} else {
		null.block_size = (uint32_t)weft_recipe_number(&recipe, "block_size") ?: null.block_size;
		null.num_blocks = weft_recipe_number(&recipe, "num_blocks") ?: null.num_blocks;
	}
	weft_save_call(out, &weft_method_bdev_null_create, &null, NULL);
	weft_recipe_clear(&recipe);
}

/* What stays may use these, so they come first. */
static bool comes_first(const struct weft_step *step)
{
	return step->kind == &weft_kind_key || weft_step_needs_start(step);
}

static bool has_superblock(const struct weft_object *bdev)
{
	const struct weft_array *array = weft_array_find(weft_object_key_name(bdev->key));

	return array && array->has_superblock;
}

static void put_what_stays(struct script *script, const struct weft_plan *plan,
			   const struct weft_object *object)
{
	const struct weft_step *step = weft_plan_find(plan, object->key);

	if (!object->record || object->kind == &weft_kind_call)
		return;
	/* A key that is removed goes last. */
	if (step && step->fate != WEFT_FATE_KEPT &&
	    (comes_first(step) ? step->wanted.method || step->kind != &weft_kind_key
			       : weft_step_goes_down(step)))
		return;
	/* Only their records say whether such arrays can start. */
	if (object->kind == &weft_kind_bdev &&
	    (!object->method->effect->runs_dry || object->is_redundant || has_superblock(object)))
		put_stand_in(&script->line, object);
	else
		weft_buffer_append_text(&script->line, object->record);
	end_line(script, NULL);
}

static void put_step(struct script *script, const struct weft_step *step)
{
	const struct weft_object *object = weft_step_object(step);

	if (step->fate == WEFT_FATE_CHANGED && !comes_first(step))
		weft_put_change(&script->line, &step->had, &step->wanted);
	else
		weft_recipe_put(&script->line, &step->wanted);
	/* One that waits, and only follows another step, may have a problem of its own. */
	end_line(script,
		 step->cause && !step->fields && object && object->is_waiting && object->attempt.reason
			 ? NULL
			 : step);
}

static void write_script(struct script *script, const struct weft_plan *plan)
{
	weft_buffer_append_text(&script->text,
				"{\"subsystems\":[{\"subsystem\":\"" SECTION "\",\"config\":[");
	for (size_t i = 0; i < plan->count; i++) {
		if (comes_first(plan->steps[i]))
			put_step(script, plan->steps[i]);
	}
	for (const struct weft_object *object = NULL; (object = weft_object_next(object));)
		put_what_stays(script, plan, object);
	for (size_t i = 0; i < plan->count; i++) {
		if (!comes_first(plan->steps[i]))
			put_step(script, plan->steps[i]);
	}
	weft_buffer_append_text(&script->text, "]}]}");
}

static void reap(void *pid)
{
	waitpid((pid_t)(intptr_t)pid, NULL, 0);
}

/* Another thread waits for it, as a hung file system may keep it from ending. */
static void abandon(pid_t pid)
{
	kill(pid, SIGKILL);
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	weft_thread_start(NULL, "reaper", reap, (void *)(intptr_t)pid);
}

/* Returns its exit status, or a negative errno. Without the admin lock. */
static int run(char *const *command, int input, int output)
{
	posix_spawn_file_actions_t actions;
	pid_t pid;
	int status;

	posix_spawn_file_actions_init(&actions);

	int rc = posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO)
		?: posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO)
		?: posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0)
		?: posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1)
		?: posix_spawn(&pid, command[0], &actions, NULL, command, environ);

	posix_spawn_file_actions_destroy(&actions);
	if (rc)
		return -rc;
	for (unsigned waited_ms = 0; (rc = waitpid(pid, &status, WNOHANG)) == 0;
	     waited_ms += LOOK_PERIOD_MS) {
		if (waited_ms >= WEFT_TRIAL_TIMEOUT_MS || weft_dispatch_is_stopping()) {
			abandon(pid);
			return weft_dispatch_is_stopping() ? -ECANCELED : -ETIMEDOUT;
		}
		usleep(LOOK_PERIOD_MS * 1000);
	}
	return rc > 0 && WIFEXITED(status) ? WEXITSTATUS(status) : -ECHILD;
}

/* A problem is "FILE:LINE: SECTION entry NUMBER: TEXT". Returns how many there are, whoever's they are. */
static size_t take_problems(const struct weft_plan *plan, const struct script *script, FILE *output)
{
	const struct weft_step *const *steps = (const struct weft_step *const *)(void *)script->steps.data;
	char *line = NULL;
	size_t size, count = 0;

	rewind(output);
	while (getline(&line, &size, output) > 0) {
		const char *colon = strchr(line, ':'), *entry = strstr(line, ": " SECTION " entry ");
		const char *text = entry ? strchr(entry + 1, ':') : NULL;
		size_t number = text ? strtoul(colon + 1, NULL, 10) : 0;

		if (!number || number > script->steps.size / sizeof(const struct weft_step *))
			continue;
		count++;
		text += strlen(": ");
		if (steps[number - 1])
			weft_plan_refuse(plan, steps[number - 1], "%.*s", (int)strcspn(text, "\n"), text);
	}
	free(line);
	return count;
}

static FILE *open_in_memory(void)
{
	int fd = memfd_create("weft_trial", MFD_CLOEXEC);
	FILE *file = fd < 0 ? NULL : fdopen(fd, "w+");

	if (fd >= 0 && !file)
		close(fd);
	return file;
}

static int check_script(const struct weft_plan *plan, const struct script *script, char *const *command)
{
	FILE *input = open_in_memory(), *output = input ? open_in_memory() : NULL;
	int rc = script->text.failed || script->steps.failed ? -ENOMEM : 0;

	if (rc == 0 &&
	    (!output || fwrite(script->text.data, script->text.size, 1, input) != 1 || fflush(input)))
		rc = -errno;
	if (rc == 0)
		rc = run(command, fileno(input), fileno(output));
	if (rc > 0)
		rc = take_problems(plan, script, output) ? 0 : -ECHILD;
	if (input)
		fclose(input);
	if (output)
		fclose(output);
	return rc;
}

bool weft_plan_try(const struct weft_plan *plan, char *const *command)
{
	struct script script = { 0 };
	bool makes_anything = false;

	for (size_t i = 0; i < plan->count; i++)
		makes_anything |= plan->steps[i]->wanted.method != NULL;
	if (!makes_anything)
		return true;
	write_script(&script, plan);
	weft_admin_unlock();

	int rc = check_script(plan, &script, command);

	weft_admin_lock();
	if (rc < 0)
		weft_config_problem(plan->config, NULL, "could not be checked: %s",
				    rc == -ETIMEDOUT ? "a file that it names does not answer"
				    : rc == -ECHILD  ? "the process that checks it has failed"
						     : strerror(-rc));
	weft_buffer_clear(&script.text);
	weft_buffer_clear(&script.steps);
	return !plan->config->problem_count;
}
