#include <unistd.h>

#include "client/attach/console.h"
#include "client/attach/shell.h"
#include "client/complain.h"
#include "client/foreground.h"
#include "client/visit.h"
#include "proto/attach.h"

static bool chooses_workspace(const struct options *options)
{
    return options_get(options, "--keep") || options_get(options, "--workspace") ||
           options_get(options, "--project") || options_get(options, "--mount");
}

static struct json *describe_shell(const struct options *options)
{
    struct json *params = console_size();
    json_set_string(params, "cwd", options_get(options, "--cwd"));
    json_set_string(json_set(params, "env", json_new_object()), "TERM", console_type());
    return params;
}

static int run(const struct options *options)
{
    const char *visited = options->words.count ? options->words.items[0] : NULL;
    if (options->words.count > 1 || (visited && chooses_workspace(options)))
        return verb_usage("shell takes one workspace's name or session's id, or else the options "
                          "that choose a workspace; to run a command, use `sandboxctl exec`");
    if (!isatty(STDIN_FILENO))
        return verb_usage("shell needs a terminal on standard input; to run a script, use "
                          "`sandboxctl exec -i -- bash`");
    struct error err;
    autojson struct json *hello = NULL;
    if (!visited && foreground_hello(options, &hello, &err) < 0)
        return verb_usage("%s", err.text);

    autoattachment struct attachment attachment = {.connection.fd = -1};
    int result = visited ? visit_find(visited, options_get(options, "--profile"), &hello, &err) : 0;
    if (result == 0)
        result =
            attachment_open(&attachment, hello, ATTACH_SHELL_METHOD, describe_shell(options), &err);
    if (result == 0)
        result = shell_relay(&attachment, &err);
    if (result < 0) {
        complain("%s", err.text);
        return EXIT_NOT_RUN;
    }
    return result ? 128 + result : foreground_conclude(attachment.result, false);
}

const struct verb shell_verb = {
    .name = "shell",
    .summary = "Open a terminal in a workspace",
    .details = "NAME is a kept workspace, or the id of a live session, with the folders that it\n"
               "has now. Without it, the options choose a workspace as they do for exec.\n"
               "What the terminal shows is on record. It exits as the shell did.\n",
    .words = "[NAME]",
    .options =
        (const struct option_row[]){
            {"--cwd", "DIR", "start in this folder of the sandbox", NULL},
            WORKSPACE_OPTIONS,
            {0},
        },
    .examples = "  sandboxctl shell --profile dev --project\n"
                "  sandboxctl shell --keep analysis\n"
                "  sandboxctl shell 12\n",
    .run = run,
};
