#include <signal.h>
#include <stdio.h>

#include "client/connection.h"
#include "client/options.h"
#include "client/relay.h"

static const struct option_row rows[] = {
    {"--profile", "NAME", "use this profile of the config", NULL},
    {"--workspace", "DIR[:ro]", "mount this folder as /workspace, read-only with :ro", NULL},
    {"--version", NULL, "show the version", NULL},
    {0},
};

static int help(void)
{
    puts("Usage: sandbox-mcp [--profile NAME] [--workspace DIR]\n\n"
         "An MCP server on stdin and stdout, for a client's config. It relays to sandboxd, and\n"
         "starts one if none is running.\n");
    options_print(rows);
    return 0;
}

int main(int argc, char **argv)
{
    autooptions struct options options = {0};
    struct error err;
    int result = options_parse(rows, argv + 1, false, &options, &err);
    if (result == 0 && options.words.count)
        result =
            error_set(&err, 1, "unexpected argument \"%s\"; see --help", options.words.items[0]);
    if (result < 0) {
        connection_complain("%s", err.text);
        return EXIT_USAGE;
    }
    if (options_get(&options, "--help"))
        return help();
    if (options_get(&options, "--version"))
        return puts("sandbox-mcp " VERSION) < 0;

    signal(SIGPIPE, SIG_IGN);
    autojson struct json *hello = connection_session_hello(options_get(&options, "--profile"),
                                                           options_get(&options, "--workspace"));
    return relay_run(hello);
}
