#include <signal.h>

#include "cli/program.h"
#include "client/complain.h"
#include "client/connection.h"
#include "client/mount_option.h"
#include "client/project.h"
#include "client/relay.h"

static int run(const struct options *options)
{
    signal(SIGPIPE, SIG_IGN);
    autojson struct json *hello = connection_session_hello(options_get(options, "--profile"),
                                                           options_get(options, "--workspace"));
    json_set_string(hello, "keep", options_get(options, "--keep"));
    struct error err;
    if (mount_option_add_to_hello(options, hello, &err) < 0 ||
        project_add_to_hello(options, hello, &err) < 0) {
        complain("%s", err.text);
        return EXIT_USAGE;
    }
    return relay_run(hello);
}

static const struct option_row rows[] = {
    {"--profile", "NAME", "use this profile of the config"},
    {"--workspace", "DIR[:ro]", "mount this folder as /workspace, read-only with :ro"},
    OPTION_PROJECT,
    OPTION_MOUNT,
    {"--keep", "NAME", "use the kept workspace of this name, which outlasts the session"},
    OPTION_VERSION,
    {0},
};

static const struct term statuses[] = {
    {"0", "the client ended the session"},
    {"1", "the daemon could not be reached, or refused the session"},
    {"2", "bad usage"},
    {0},
};

static const struct program program = {
    .self =
        {
            .name = "sandbox-mcp",
            .summary = "Serve sandboxes to an MCP client on stdin and stdout",
            .details =
                "This is the command for a client's config, where `sandboxctl install` puts it.\n"
                "It relays to sandboxd, and starts one if none is running.\n",
            .options = rows,
            .examples = "  sandbox-mcp --profile code-mode\n"
                        "  sandbox-mcp --profile dev --project\n"
                        "  sandbox-mcp --workspace ~/project:ro\n",
            .run = run,
        },
    .section = 1,
    .statuses = statuses,
};

int main(int argc, char **argv)
{
    return program_main(&program, argv);
}
