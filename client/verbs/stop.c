#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "client/complain.h"
#include "client/verb.h"

static int run(const struct options *options)
{
    autojson struct json *hello = connection_control_hello();
    autojson struct json *status = NULL;
    autojson struct json *losses = NULL;
    autoconnection struct connection connection = {.fd = -1};
    struct error err;
    int result = connection_open(&connection, hello, false, NULL, &err);
    if (result == -ECONNREFUSED)
        return puts("no daemon is running") < 0;
    if (result == 0)
        result = connection_ask(&connection, "status", NULL, &status, &err);
    /* Not the socket's peer, which under socket activation is systemd. */
    autoclose int process = (int)syscall(SYS_pidfd_open, (pid_t)json_get_int(status, "pid", 0), 0);
    autojson struct json *params = json_new_object();
    json_set_bool(params, "force", options_get(options, "--force") != NULL);
    if (result < 0 ||
        (result = connection_ask(&connection, "stop", TAKE(params), &losses, &err)) < 0)
        return verb_fail(result, &err);

    struct pollfd gone = {.fd = process >= 0 ? process : connection.fd, .events = POLLIN};
    if (poll(&gone, 1, 10 * 60 * 1000) <= 0) {
        complain("the daemon was told to stop, and is still running");
        return 1;
    }
    JSON_FOREACH (loss, losses)
        complain("%s", json_string(loss));
    return json_length(losses) > 0;
}

const struct verb stop_verb = {
    .name = "stop",
    .summary = "Save the workspaces, stop the daemon, and wait until it has gone",
    .options =
        (const struct option_row[]){
            {"--force", NULL, "stop even if a workspace cannot be saved"},
            {0},
        },
    .examples = "  sandboxctl stop\n",
    .run = run,
};
