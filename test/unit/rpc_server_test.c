/* The server over a real socket, with handlers that stay stuck for as long as a test wants. */
#include <errno.h>
#include <semaphore.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include "rpc/server.h"
#include "rpc/write.h"
#include "unit.h"

enum {
	DEADLINE_SEC = 30,
	/* Long enough for the server to let a request overtake, if it wrongly would. */
	PAST_OVERTAKING_US = 3 * WEFT_RPC_OVERTAKE_MS * 1000,
};

static sem_t entered, released;
static atomic_uint stuck;
static char directory[32];
static struct sockaddr_un address = { .sun_family = AF_UNIX };
static struct weft_rpc_server *server;
static struct weft_error error;

static int get_stuck(struct weft_rpc_call *call, const void *params)
{
	stuck++;
	sem_post(&entered);
	sem_wait(&released);
	stuck--;
	return 0;
}

static int count_stuck(struct weft_rpc_call *call, const void *params)
{
	weft_json_put_uint(&call->result, NULL, stuck);
	return 0;
}

static const struct weft_rpc_method *find(const char *name, struct weft_error *reason)
{
	static const struct weft_rpc_shape none;
	static const struct weft_rpc_method work = { .name = "work", .params = &none, .handle = get_stuck },
					    wait = { .name = "wait",
						     .params = &none,
						     .handle = get_stuck,
						     .waits = true },
					    count = { .name = "count",
						      .params = &none,
						      .handle = count_stuck };

	if (strcmp(name, "count") == 0)
		return &count;
	return strcmp(name, "work") == 0 ? &work : &wait;
}

static void execute(struct weft_rpc_call *call)
{
	if (weft_rpc_call_decode(call))
		weft_rpc_call_handle(call);
}

static const struct weft_rpc_service service = { .find = find, .execute = execute };

static void set_up(void)
{
	alarm(DEADLINE_SEC);
	sem_init(&entered, 0, 0);
	sem_init(&released, 0, 0);
	snprintf(directory, sizeof(directory), "/tmp/weft-XXXXXX");
	if (!mkdtemp(directory))
		abort();
	snprintf(address.sun_path, sizeof(address.sun_path), "%s/rpc.sock", directory);
	server = weft_rpc_server_create(address.sun_path, &service, &error);
	if (!server)
		abort();
}

/* The directory can go only if the server has left nothing in it. */
static void tear_down(void)
{
	if ((server && weft_rpc_server_destroy(server, DEADLINE_SEC * UINT64_C(1000), &error) < 0) ||
	    rmdir(directory) < 0)
		abort();
}

static FILE *open_client(void)
{
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	UNIT_REQUIRE(fd >= 0 && connect(fd, (const struct sockaddr *)&address, sizeof(address)) == 0);
	return fdopen(fd, "r");
}

static FILE *start_and_connect(void)
{
	UNIT_REQUIRE(weft_rpc_server_start(server, &error) == 0);
	return open_client();
}

static void ask(FILE *client, int id, const char *method)
{
	dprintf(fileno(client), "{\"id\":%d,\"method\":\"%s\"}", id, method);
}

static bool hears(FILE *client, int id, const char *result)
{
	char line[128], expected[128];

	snprintf(expected, sizeof(expected), "{\"jsonrpc\":\"2.0\",\"id\":%d,\"result\":%s}\n", id, result);
	return fgets(line, sizeof(line), client) && strcmp(line, expected) == 0;
}

static void the_path_appears_at_the_start_for_its_owner_only(void)
{
	struct stat status;

	CU_ASSERT_EQUAL(stat(address.sun_path, &status), -1);
	fclose(start_and_connect());
	UNIT_REQUIRE(stat(address.sun_path, &status) == 0);
	CU_ASSERT_EQUAL(status.st_mode, S_IFSOCK | 0600);
}

static void a_claimed_path_cannot_be_claimed_again(void)
{
	CU_ASSERT_PTR_NULL(weft_rpc_server_create(address.sun_path, &service, &error));
	CU_ASSERT_EQUAL(error.code, -EADDRINUSE);
	fclose(start_and_connect());
}

static void a_slow_call_holds_up_its_own_connection_and_no_other(void)
{
	FILE *client = start_and_connect(), *other = open_client();

	ask(client, 1, "work");
	ask(client, 2, "count");
	sem_wait(&entered);
	ask(other, 3, "count");
	CU_ASSERT(hears(other, 3, "1"));
	usleep(PAST_OVERTAKING_US);
	sem_post(&released);
	CU_ASSERT(hears(client, 1, "true"));
	CU_ASSERT(hears(client, 2, "0"));
	fclose(client);
	fclose(other);
}

static void a_call_that_waits_is_overtaken(void)
{
	FILE *client = start_and_connect();

	ask(client, 1, "wait");
	ask(client, 2, "count");
	CU_ASSERT(hears(client, 2, "1"));
	sem_post(&released);
	CU_ASSERT(hears(client, 1, "true"));
	fclose(client);
}

static void only_so_many_calls_run_at_once(void)
{
	FILE *client = start_and_connect();

	for (int i = 0; i <= WEFT_RPC_RUNNING_MAX; i++)
		ask(client, 1, "wait");
	for (int i = 0; i < WEFT_RPC_RUNNING_MAX; i++)
		sem_wait(&entered);
	usleep(PAST_OVERTAKING_US);
	CU_ASSERT_EQUAL(stuck, WEFT_RPC_RUNNING_MAX);
	for (int i = 0; i <= WEFT_RPC_RUNNING_MAX; i++) {
		sem_post(&released);
		CU_ASSERT(hears(client, 1, "true"));
	}
	fclose(client);
}

static void a_call_that_is_running_at_the_stop_is_answered(void)
{
	FILE *client = start_and_connect();

	ask(client, 1, "work");
	sem_wait(&entered);
	sem_post(&released);
	CU_ASSERT_EQUAL(weft_rpc_server_destroy(server, DEADLINE_SEC * UINT64_C(1000), &error), 0);
	server = NULL;
	CU_ASSERT(hears(client, 1, "true"));
	fclose(client);
}

/* Last, since the call stays stuck until the process ends. */
static void a_stuck_call_does_not_hang_the_stop(void)
{
	FILE *client = start_and_connect();

	ask(client, 1, "work");
	sem_wait(&entered);
	CU_ASSERT_EQUAL(weft_rpc_server_destroy(server, 1, &error), -ETIMEDOUT);
	server = NULL;
	fclose(client);
}

UNIT_MAIN_WITH(set_up, tear_down, UNIT_TEST(the_path_appears_at_the_start_for_its_owner_only),
	       UNIT_TEST(a_claimed_path_cannot_be_claimed_again),
	       UNIT_TEST(a_slow_call_holds_up_its_own_connection_and_no_other),
	       UNIT_TEST(a_call_that_waits_is_overtaken), UNIT_TEST(only_so_many_calls_run_at_once),
	       UNIT_TEST(a_call_that_is_running_at_the_stop_is_answered),
	       UNIT_TEST(a_stuck_call_does_not_hang_the_stop))
