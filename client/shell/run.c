#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/text.h"
#include "client/complain.h"
#include "client/foreground.h"
#include "client/hook/codex.h"
#include "client/hook/line.h"
#include "client/input.h"
#include "proto/hello.h"

#define DEFAULT_PROFILE "dev"

static int connect_to_daemon(struct connection *connection, struct json *hello, struct error *err)
{
    if (!json_get(hello, "profile"))
        json_set_string(hello, "profile", DEFAULT_PROFILE);
    json_set_string(json_edit(hello, "client"), "name", "agent-shell");
    json_set_bool(hello, "agent_shell", true);
    json_set_bool(hello, "streams_input", input_exists());
    json_free(json_take(hello, "project")); /* so that a refused folder is an error */
    autojson struct json *welcome = NULL;
    int result = connection_open(connection, hello, true, &welcome, err);
    if (result == 0 && !json_true(json_get(welcome, "serves_agent_shell")))
        return error_set(err, ENOSYS, "the running daemon is too old; restart it with `%s`",
                         hello_restart_command(connection->path));
    return result;
}

/* Relative where it can be, since a container has the folder at another path. */
static const char *cwd_in_sandbox(const char *cwd, const char *folder)
{
    if (!folder || !paths_within(cwd, folder))
        return cwd;
    const char *rest = cwd + strlen(folder);
    return *rest ? rest + 1 : NULL;
}

/* `reported` comes from the sandbox, so it may not lead the client's shell out of the folder. */
static void print_cwd(const char *reported, const char *folder, const char *cwd)
{
    autofree char *path = reported && folder ? mem_printf("%s/%s", folder, reported) : NULL;
    autofree char *real = path ? realpath(path, NULL) : NULL;
    bool is_inside = real && paths_within(real, folder);
    if (path && !is_inside && !text_equal(real, cwd))
        complain("the next command starts in %s again, since this one left the project", cwd);
    dprintf(LINE_CWD_FD, "%s/.\n", is_inside ? real : cwd); /* a name may end in a newline */
}

static int refuse(const char *why)
{
    complain("the command was not run, since it may run only in the sandbox: %s", why);
    return EXIT_NOT_RUN;
}

static int run(const struct options *options)
{
    if (options->words.count != 1)
        return verb_usage("run takes one shell line: sandbox-shell run -- 'ls -l'");
    bool prints_cwd = options_get(options, "--print-cwd");
    if (prints_cwd && fcntl(LINE_CWD_FD, F_SETFD, FD_CLOEXEC) < 0)
        return verb_usage("--print-cwd needs descriptor %d to be open", LINE_CWD_FD);
    if (options_get(options, CODEX_OPTION) && !codex_runs_hook())
        return refuse("Codex's hook is off or not trusted; " CODEX_TRUST_ADVICE);
    autofree char *cwd = getcwd(NULL, 0);
    if (!cwd)
        return refuse("the working folder is gone");
    autojson struct json *hello = NULL;
    autoconnection struct connection connection = {.fd = -1};
    struct error err;
    if (foreground_hello(options, &hello, &err) < 0)
        return refuse(err.text);
    json_set_bool(hello, "wants_cwd", prints_cwd);
    if (connect_to_daemon(&connection, hello, &err) < 0)
        return refuse(err.text);

    const char *workspace = json_get_string(hello, "workspace");
    autofree char *folder = workspace ? realpath(workspace, NULL) : NULL;
    autojson struct json *arguments = json_new_object();
    json_set_string(arguments, "command", options->words.items[0]);
    json_set_string(arguments, "cwd", cwd_in_sandbox(cwd, folder));
    if (options_get(options, "--background"))
        json_set_bool(arguments, "background", true);
    autojson struct json *reply = NULL;
    int status = foreground_await(&connection, "run_command", arguments, true, &reply);
    if (status == 0) {
        json_free(json_take(reply, "content")); /* or its images would be saved on the host */
        status = foreground_conclude(reply, false);
    }
    if (status == 0 && prints_cwd)
        print_cwd(json_get_string(json_get(reply, "structuredContent"), "cwd"), folder, cwd);
    return status;
}

const struct verb run_verb = {
    .name = "run",
    .summary = "Run a command of a client's own shell tool in the sandbox",
    .details =
        "`sandbox-shell hook` puts this in the command's place. It runs the line in the profile\n"
        "dev, from the current folder, and passes on the streams, SIGINT and SIGTERM. The\n"
        "profile's timeout does not apply, since the client has its own.\n",
    .words = "-- LINE",
    .words_end_options = true,
    .options =
        (const struct option_row[]){
            WORKSPACE_OPTIONS,
            {"--background", NULL, "count it as a background process, and still wait for it"},
            {CODEX_OPTION, NULL, "refuse it unless Codex has the hook, and trusts it"},
            {"--print-cwd", NULL, "write the folder in which it ends to descriptor 3"},
            {0},
        },
    .examples = "  sandbox-shell run --project -- 'make && make test'\n",
    .run = run,
};
