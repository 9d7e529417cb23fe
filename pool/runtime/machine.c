#include "pool/runtime/machine.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/timer.h"
#include "pool/runtime/command.h"
#include "proto/json.h"

#define DEFAULT_NAME   "podman-machine-default"
#define ROOT_SUFFIX    "-root" /* a machine has a second connection, to its root's containers */
#define CHANGE_TIMEOUT 600.0   /* seconds, to start or to stop */
#define CREATE_TIMEOUT 3600.0  /* it downloads a disk image */
#define POLL_INTERVAL  1.0
#define START_RECORD   "podman-machine-started" /* in the state folder */

struct machine_task {
    const struct pool_env *pool_env;
    bool stopping;
    bool may_create;
    struct command *command; /* NULL between two polls */
    bool committed;          /* that command is `init`, `start` or `stop` */
    struct timer *poll;
    double deadline;

    struct json *connections;
    char *connection; /* the one in use; NULL if there is none */
    char *name;
    const struct json *unchecked; /* the next connection to look for containers in */
    char *start_complaint;        /* not NULL once a start has been tried */
    bool started;                 /* by that try, and not by someone else meanwhile */

    const struct machine_handlers *handlers;
    void *context;
};

typedef void step(void *task, const struct command_result *result);

static step on_connections, on_machines, on_containers;

static void release(struct machine_task *task)
{
    timer_free(task->poll);
    json_free(task->connections);
    free(task->connection);
    free(task->name);
    free(task->start_complaint);
    free(task);
}

static void finish(struct machine_task *task, enum machine_outcome outcome, const char *why)
{
    task->handlers->done(task->context, outcome, why);
    release(task);
}

static void fail(struct machine_task *task, const char *what, const char *error_text)
{
    autofree char *why = mem_printf("cannot %s: %s", what, error_text);
    finish(task, MACHINE_FAILED, why);
}

static void run(struct machine_task *task, const char *const *arguments, double timeout, step *next)
{
    /* With these set Podman is a remote client, and refuses to start if they lead nowhere. */
    struct command_plan plan = {
        .program = "podman",
        .arguments = arguments,
        .withheld = COMMAND_WORDS("CONTAINER_CONNECTION", "CONTAINER_HOST"),
        .timeout = timeout,
        .done = next,
        .context = task,
    };
    task->command = command_start(task->pool_env->loop, &plan);
    task->committed = false;
}

static void announce(struct machine_task *task, const char *doing)
{
    autofree char *message = mem_printf("%s the podman machine %s", doing, task->name);
    pool_env_event(task->pool_env, "runtime", "%s", message);
    task->handlers->progress(task->context, message);
}

static void list_connections(struct machine_task *task)
{
    run(task, COMMAND_WORDS("system", "connection", "list", "--format=json"), 0, on_connections);
}

static void list_machines(void *task)
{
    run(task, COMMAND_WORDS("machine", "list", "--format=json"), 0, on_machines);
}

static bool leads_to(const char *connection, const char *machine)
{
    const char *rest = connection && machine ? text_after(connection, machine) : NULL;
    return rest && (!*rest || text_equal(rest, ROOT_SUFFIX));
}

static void on_created(void *context, const struct command_result *result)
{
    struct machine_task *task = context;
    if (!result->succeeded) {
        fail(task, "create a podman machine; try `podman machine init` by hand",
             result->error_text);
        return;
    }
    pool_env_event(task->pool_env, "runtime", "created the podman machine %s", task->name);
    list_connections(task);
}

static void create(struct machine_task *task)
{
    if (!task->may_create) {
        finish(task, MACHINE_FAILED,
               "there is no podman machine; run `podman machine init`, or set the profile's "
               "\"create_machine\" to true");
        return;
    }
    task->may_create = false;
    mem_replace(&task->name, DEFAULT_NAME);
    announce(task, "creating");
    run(task, COMMAND_WORDS("machine", "init", "--", task->name), CREATE_TIMEOUT, on_created);
    task->committed = true;
}

/* Differs for each start of a machine: Podman changes LastUp when it starts or stops one, and a
 * machine that was never stopped has ended with the host. */
static char *describe_start(const struct json *machine)
{
    autofree char *last_up = json_text(json_get(machine, "LastUp"));
    struct buf text = {0};
    buf_printf(&text, "%s %s ", json_get_string(machine, "Name"), last_up);
    file_read("/proc/sys/kernel/random/boot_id", KIB, &text);
    return buf_take(&text);
}

static void record_start(struct machine_task *task, const struct json *machine)
{
    autofree char *path = paths_in_state(START_RECORD);
    autofree char *start = describe_start(machine);
    pool_env_event(task->pool_env, "runtime", "started the podman machine %s", task->name);
    autoclose int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int result = fd < 0 ? -errno : file_write_all(fd, start, strlen(start));
    if (result < 0)
        pool_env_event(task->pool_env, "runtime",
                       "cannot write %s, so the machine will be left running: %s", path,
                       strerror(-result));
}

static bool start_is_ours(const struct json *machine)
{
    autofree char *path = paths_in_state(START_RECORD);
    autofree char *start = describe_start(machine);
    autobuf struct buf record = {0};
    return file_read(path, 4 * KIB, &record) == 0 && text_equal(buf_text(&record), start);
}

static void forget_start(void)
{
    autofree char *path = paths_in_state(START_RECORD);
    unlink(path);
}

bool machine_was_started(void)
{
    autofree char *path = paths_in_state(START_RECORD);
    return file_exists(path);
}

static void on_started(void *context, const struct command_result *result)
{
    struct machine_task *task = context;
    task->start_complaint = mem_strdup(result->error_text);
    task->started = result->succeeded;
    list_machines(task);
}

static void bring_up(struct machine_task *task, const struct json *machine)
{
    bool starting = json_true(json_get(machine, "Starting"));
    if (starting && clock_now() < task->deadline) {
        task->command = NULL;
        task->handlers->progress(task->context, "waiting for the podman machine to start");
        timer_start(task->poll, POLL_INTERVAL);
    } else if (json_true(json_get(machine, "Running"))) {
        if (task->started)
            record_start(task, machine);
        finish(task, MACHINE_RUNNING, NULL);
    } else if (task->start_complaint) {
        fail(task, "start the podman machine; try `podman machine start` by hand",
             *task->start_complaint ? task->start_complaint : "it stopped again");
    } else {
        announce(task, "starting");
        run(task, COMMAND_WORDS("machine", "start", "--", task->name), CHANGE_TIMEOUT, on_started);
        task->committed = true;
    }
}

static void on_stopped(void *context, const struct command_result *result)
{
    struct machine_task *task = context;
    if (!result->succeeded) {
        fail(task, "stop the podman machine", result->error_text);
        return;
    }
    forget_start();
    pool_env_event(task->pool_env, "runtime", "stopped the podman machine %s", task->name);
    finish(task, MACHINE_STOPPED, NULL);
}

/* In /proc/net/unix, a connection that a server has accepted has state 03 and the server's path. */
static bool any_client(const char *sockets)
{
    autostrv struct strv rows = {0};
    strv_split(&rows, sockets, "\n");
    STRV_FOREACH (row, &rows)
        if (strstr(row, " 03 ") && strstr(row, "/podman.sock"))
            return true;
    return false;
}

/* A pull, a push or the first steps of a build have no container, only a connection. */
static void on_sockets(void *context, const struct command_result *result)
{
    struct machine_task *task = context;
    if (!result->succeeded) {
        fail(task, "tell whether the podman machine is in use", result->error_text);
    } else if (any_client(result->output)) {
        finish(task, MACHINE_RUNNING, "another client is connected to it");
    } else {
        announce(task, "stopping");
        run(task, COMMAND_WORDS("machine", "stop", "--", task->name), CHANGE_TIMEOUT, on_stopped);
        task->committed = true;
    }
}

static void stop_if_empty(struct machine_task *task)
{
    while (task->unchecked) {
        const char *connection = json_get_string(task->unchecked, "Name");
        task->unchecked = json_next(task->unchecked);
        if (leads_to(connection, task->name)) {
            run(task,
                COMMAND_WORDS("--connection", connection, "ps", "--all", "--external",
                              "--format={{.State}}"),
                0, on_containers);
            return;
        }
    }
    run(task, COMMAND_WORDS("machine", "ssh", "--", task->name, "cat", "/proc/net/unix"), 0,
        on_sockets);
}

/* A paused container would lose its state as surely as a running one. A build's is "storage". */
static bool any_alive(const char *states)
{
    static const char *const finished[] = {"exited", "stopped", "created", "configured"};
    autostrv struct strv lines = {0};
    strv_split(&lines, states, "\n");
    STRV_FOREACH (state, &lines) {
        bool alive = true;
        for (size_t i = 0; i < COUNT_OF(finished); i++)
            alive &= strncasecmp(state, finished[i], strlen(finished[i])) != 0;
        if (alive)
            return true;
    }
    return false;
}

static void on_containers(void *context, const struct command_result *result)
{
    struct machine_task *task = context;
    if (!result->succeeded)
        fail(task, "tell whether the podman machine is in use", result->error_text);
    else if (any_alive(result->output))
        finish(task, MACHINE_RUNNING, "other containers are running in it, or a build is");
    else
        stop_if_empty(task);
}

static void bring_down(struct machine_task *task, const struct json *machine)
{
    task->unchecked = json_first(task->connections);
    if (!json_true(json_get(machine, "Running"))) {
        forget_start();
        finish(task, MACHINE_STOPPED, NULL);
    } else if (!start_is_ours(machine)) {
        forget_start();
        pool_env_event(task->pool_env, "runtime",
                       "the podman machine is left running: someone else started it");
        finish(task, MACHINE_RUNNING, NULL);
    } else if (!task->unchecked) {
        finish(task, MACHINE_ABSENT, NULL);
    } else {
        stop_if_empty(task);
    }
}

/* NULL, with the task ended, if the command did not print a list. */
static struct json *read_list(struct machine_task *task, const struct command_result *result)
{
    struct json *list = NULL;
    if (result->succeeded)
        json_parse(result->output, strlen(result->output), &list, NULL);
    if (json_type(list) == JSON_ARRAY)
        return list;
    /* Podman has no machines for root, nor without a hypervisor. */
    json_free(list);
    finish(task, MACHINE_ABSENT, NULL);
    return NULL;
}

static void on_machines(void *context, const struct command_result *result)
{
    struct machine_task *task = context;
    autojson struct json *machines = read_list(task, result);
    if (!machines)
        return;
    JSON_FOREACH (machine, machines) {
        if (leads_to(task->connection, json_get_string(machine, "Name"))) {
            mem_replace(&task->name, json_get_string(machine, "Name"));
            (task->stopping ? bring_down : bring_up)(task, machine);
            return;
        }
    }
    bool expected = !task->connection || leads_to(task->connection, DEFAULT_NAME);
    if (!task->stopping && expected && !json_length(machines))
        create(task);
    else
        finish(task, MACHINE_ABSENT, NULL);
}

/* In Podman's own order of precedence. */
static const char *connection_in_use(const struct json *connections)
{
    const char *address = paths_variable("CONTAINER_HOST");
    if (paths_variable("CONTAINER_CONNECTION"))
        return paths_variable("CONTAINER_CONNECTION");
    JSON_FOREACH (connection, connections)
        if (address ? text_equal(address, json_get_string(connection, "URI"))
                    : json_true(json_get(connection, "Default")))
            return json_get_string(connection, "Name");
    return NULL;
}

static void on_connections(void *context, const struct command_result *result)
{
    struct machine_task *task = context;
    struct json *connections = read_list(task, result);
    if (!connections)
        return;
    json_free(task->connections);
    task->connections = connections;
    mem_replace(&task->connection, connection_in_use(connections));
    if (!task->connection && paths_variable("CONTAINER_HOST"))
        finish(task, MACHINE_ABSENT, NULL);
    else
        list_machines(task);
}

static struct machine_task *begin(const struct pool_env *pool_env,
                                  const struct machine_handlers *handlers, void *context)
{
    struct machine_task *task = mem_alloc(sizeof *task);
    *task = (struct machine_task){
        .pool_env = pool_env,
        .poll = timer_new(pool_env->loop, list_machines, task),
        .deadline = clock_now() + CHANGE_TIMEOUT,
        .handlers = handlers,
        .context = context,
    };
    list_connections(task);
    return task;
}

struct machine_task *machine_start(const struct pool_env *pool_env, bool may_create,
                                   const struct machine_handlers *handlers, void *context)
{
    struct machine_task *task = begin(pool_env, handlers, context);
    task->may_create = may_create;
    return task;
}

struct machine_task *machine_stop(const struct pool_env *pool_env,
                                  const struct machine_handlers *handlers, void *context)
{
    struct machine_task *task = begin(pool_env, handlers, context);
    task->stopping = true;
    return task;
}

bool machine_cancel(struct machine_task *task)
{
    if (task->committed)
        return false;
    command_cancel(task->command);
    release(task);
    return true;
}
