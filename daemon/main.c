#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/credentials.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/spawn.h"
#include "base/text.h"
#include "cli/program.h"
#include "daemon/config/config.h"
#include "daemon/config/explain.h"
#include "daemon/daemon.h"
#include "daemon/env/systemd.h"
#include "daemon/upstream/client_env.h"
#include "folder/helper.h"
#include "folder/tree.h"
#include "history/helper.h"
#include "history/sweep.h"
#include "history/undo.h"

#define LOG_FILE     "daemon.log"
#define LOG_FILE_MAX (8 * MIB) /* a larger log is rotated at start */

static int fail(const struct error *err)
{
    log_error("%s", err->text);
    return 1;
}

/* Until the daemon is serving, errors go to whoever started it, without timestamps. */
static int fail_plainly(const struct error *err)
{
    autobuf struct buf words = {0};
    text_add_inert(&words, err->text, strlen(err->text), true);
    fprintf(stderr, "sandboxd: %s\n", buf_text(&words));
    return 1;
}

static int check(void)
{
    struct error err;
    autofree char *path = paths_config();
    struct config *config = config_load(path, &err);
    if (!config)
        return fail_plainly(&err);
    printf(config->found ? "%s is valid\n" : "there is no %s, so the defaults apply\n", path);
    config_free(config);
    return 0;
}

static int inspect(const char *query_text)
{
    autojson struct json *query = NULL;
    struct error err;
    if (json_parse(query_text, strlen(query_text), &query, &err) < 0)
        return fail_plainly(&err);
    autojson struct json *answer = explain_config(query, &err);
    autofree char *text = json_text(answer);
    return answer ? puts(text) < 0 : fail_plainly(&err);
}

/* The parent returns the exit status, once the child has written to *ready or died. */
static bool fork_into_background(int *ready, int *status)
{
    int ends[2];
    pid_t pid = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (pid < 0) {
        perror("sandboxd: cannot fork");
        *status = 1;
        return false;
    }
    close(ends[pid != 0]);
    if (pid == 0) {
        setsid();
        *ready = ends[1];
        return true;
    }
    char byte;
    *status = read(ends[0], &byte, 1) == 1 ? 0 : 1;
    return false;
}

static void detach_output(int null)
{
    autofree char *path = paths_in_state(LOG_FILE);
    autofree char *old_path = paths_in_state(LOG_FILE ".old");
    struct stat info;
    if (stat(path, &info) == 0 && info.st_size > (off_t)LOG_FILE_MAX)
        rename(path, old_path);
    autoclose int log = open(path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    dup2(null, STDIN_FILENO);
    dup2(null, STDOUT_FILENO);
    dup2(log >= 0 ? log : null, STDERR_FILENO);
}

static int serve(bool background)
{
    struct error err;
    const char *level = paths_variable("MCP_BRIDGE_LOG_LEVEL");
    systemd_use_journal();
    log_set_filter(credentials_redacted);
    if (level && log_set_level(level) < 0)
        log_warning("MCP_BRIDGE_LOG_LEVEL is \"%s\", not debug, info, warning or error", level);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
    spawn_raise_fd_limit();

    autoclose int ready = -1;
    int status = 0;
    if (background && !fork_into_background(&ready, &status))
        return status;
    /* Done now, while an error can still be reported: the parent reads our output until we detach.
     */
    autoclose int null = background ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;
    if (background && null < 0) {
        error_errno(&err, "cannot open /dev/null");
        return fail_plainly(&err);
    }
    if (background)
        client_env_note_started_by_client();
    struct daemon *daemon = daemon_new(&err);
    if (!daemon)
        return background ? fail_plainly(&err) : fail(&err);
    if (background) {
        detach_output(null);
        mem_close_at(&null);
        if (write(ready, "", 1) < 0)
            log_debug("whoever started the daemon has gone");
        mem_close_at(&ready);
    }
    daemon_run(daemon);
    return 0;
}

static int run(const struct options *options)
{
    if (json_length(options->values) > 1) {
        fputs("sandboxd: give one option at most; see `sandboxd --help`\n", stderr);
        return EXIT_USAGE;
    }
    if (options_get(options, "--check"))
        return check();
    if (options_get(options, "--folder-helper"))
        return helper_main();
    if (options_get(options, "--history-helper"))
        return history_helper_main();
    if (options_get(options, "--history-sweep"))
        return sweep_main();
    if (options_get(options, "--undo-helper"))
        return undo_main();
    if (options_get(options, "--measure-helper"))
        return tree_measure_main();
    if (options_get(options, "--delete-helper"))
        return tree_empty_main(options_get(options, "--delete-helper"));
    const char *query = options_get(options, "--inspect");
    return query ? inspect(query) : serve(options_get(options, "--background"));
}

static const struct option_row rows[] = {
    {"--check", NULL, "read the config, report on it, and exit"},
    {"--background", NULL,
     "return once it is serving, and log to " LOG_FILE " in the state folder"},
    {"--inspect", "QUERY"},
    {"--folder-helper"},
    {"--history-helper"},
    {"--history-sweep"},
    {"--undo-helper"},
    {"--measure-helper"},
    {"--delete-helper", "DIR"},
    OPTION_VERSION,
    {0},
};

static const struct term statuses[] = {
    {"0", "it was stopped, is serving in the background, or found the config valid"},
    {"1", "it could not start, or the config is not valid"},
    {"2", "bad usage"},
    {0},
};

static const struct program program = {
    .self =
        {
            .name = "sandboxd",
            .summary = "Keep sandboxes warm, and lease them over a unix socket",
            .details =
                "It runs in the foreground until SIGTERM, and reloads its config on SIGHUP.\n"
                "sandbox-mcp starts it when none is running.\n",
            .options = rows,
            .examples = "  sandboxd --check\n"
                        "  MCP_BRIDGE_LOG_LEVEL=debug sandboxd\n",
            .run = run,
        },
    .section = 8,
    .statuses = statuses,
};

int main(int argc, char **argv)
{
    return program_main(&program, argv);
}
