#include "client/autostart.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/buf.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "base/text.h"
#include "proto/hello.h"

#define OUTPUT_MAX (4 * MIB)

static bool is_passed_on(const char *name)
{
    for (const struct hello_variable *row = hello_variables; row->name; row++)
        if (text_equal(name, row->name))
            return !row->per_session;
    return !spawn_is_service_variable(name);
}

static void add_environment(struct strv *env)
{
    for (char **entry = environ; *entry; entry++) {
        autofree char *name = mem_copy(*entry, strcspn(*entry, "="));
        bool is_path = text_equal(name, "SANDBOXD_SOCKET") || text_equal(name, "SANDBOXD_CONFIG") ||
                       text_equal(name, "SANDBOXD_STATE_DIR") ||
                       text_equal(name, "MCP_BRIDGE_STATE_DIR");
        /* The daemon has another working folder. */
        autofree char *path =
            is_path && paths_variable(name) ? paths_absolute(paths_variable(name)) : NULL;
        if (path)
            strv_printf(env, "%s=%s", name, path);
        else if (is_passed_on(name))
            STRV_ADD(env, *entry);
    }
}

int autostart_run(const char *argument, char **output, struct error *err)
{
    autofree char *program = paths_find_sibling("sandboxd");
    if (!program)
        return error_set(
            err, ENOENT,
            "sandboxd is neither beside this program nor on PATH; install it, or if it has moved, "
            "give your MCP client the new path and restart it");
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot start %s", program);
    autoclose int ours = ends[0];
    autospawn struct spawn spawn = {.fds = {-1, ends[1], ends[1]}, .fd_count = 3};
    STRV_ADD(&spawn.argv, program, argument);
    add_environment(&spawn.env);
    pid_t pid = spawn_start(&spawn, err);
    close(ends[1]);
    if (pid < 0)
        return pid;

    struct buf words = {0};
    while (buf_read(&words, ours, 4 * KIB) > 0)
        buf_truncate(&words, OUTPUT_MAX);
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        ;
    buf_trim(&words);
    *output = buf_take(&words);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

int autostart(const char *socket_path, int (*connect)(void *context, struct error *err),
              void *context, bool *started, struct error *err)
{
    int result = paths_prepare_socket_folder(socket_path, err);
    if (result < 0)
        return result;
    autofree char *lock_path = mem_printf("%s.start", socket_path);
    autoclose int lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return error_errno(err, "no daemon is running, and cannot lock %s to start one", lock_path);
    if ((result = connect(context, err)) != -ECONNREFUSED)
        return result;

    autofree char *output = NULL;
    int status = autostart_run("--background", &output, err);
    if (!output)
        return status;
    *started = status == 0;
    /* Connect even if the start failed: it does if somebody has just started a daemon. */
    if ((result = connect(context, err)) != -ECONNREFUSED)
        return result;
    const char *cause = strstr(output, "sandboxd: ");
    return error_set(err, EIO, "the daemon could not start: %s",
                     cause ? cause + strlen("sandboxd: ") : output);
}
