#include <string.h>

#include "client/foreground.h"
#include "client/forward/forwarder.h"
#include "client/visit.h"
#include "proto/attach.h"

/* Returns what follows the port, or NULL if `text` starts with none. */
static const char *parse_port(const char *text, uint16_t *port)
{
    size_t digits = strspn(text, "0123456789");
    unsigned long number = strtoul(text, NULL, 10);
    *port = (uint16_t)number;
    return digits && number <= UINT16_MAX ? text + digits : NULL;
}

static bool parse_ports(const char *text, uint16_t *port, uint16_t *host_port)
{
    const char *rest = parse_port(text, port);
    *host_port = *port;
    if (rest && *rest == ':')
        rest = parse_port(rest + 1, host_port);
    return rest && !*rest && *port;
}

static int forward(struct attachment *attachment, struct json *hello, uint16_t port,
                   uint16_t host_port, struct error *err)
{
    autolisteners struct listeners listeners;
    int result = listeners_open(&listeners, host_port, err);
    if (result < 0)
        return result;
    struct json *params = json_new_object();
    json_set_int(params, "port", port);
    json_set_int(params, "host_port", listeners.port);
    result = attachment_open(attachment, hello, ATTACH_FORWARD_METHOD, params, err);
    return result < 0 ? result : forwarder_run(attachment, &listeners, port, err);
}

static int run(const struct options *options)
{
    const struct strv *words = &options->words;
    uint16_t port;
    uint16_t host_port;
    if (words->count != 2)
        return verb_usage("forward takes a workspace and a port: sandboxctl forward NAME 3000; "
                          "`sandboxctl ps` shows the names");
    if (!parse_ports(words->items[1], &port, &host_port))
        return verb_usage("\"%s\" is not PORT or PORT:HOSTPORT; a port is a number from 1 to 65535",
                          words->items[1]);
    struct error err;
    autojson struct json *hello = NULL;
    autoattachment struct attachment attachment = {.connection.fd = -1};
    int result = visit_find(words->items[0], options_get(options, "--profile"), &hello, &err);
    if (result == 0)
        result = forward(&attachment, hello, port, host_port, &err);
    if (result < 0)
        return verb_fail(result, &err);
    return attachment.result && foreground_conclude(attachment.result, false);
}

const struct verb forward_verb = {
    .name = "forward",
    .summary = "Reach a server in a workspace from this host's loopback",
    .details = "NAME is a kept workspace, or the id of a live session; `sandboxctl ps` shows it.\n"
               "It listens on 127.0.0.1 and ::1 until Ctrl-C. HOSTPORT is PORT unless it is\n"
               "given, and 0 takes any that is free.\n",
    .words = "NAME PORT[:HOSTPORT]",
    .options =
        (const struct option_row[]){
            {"--profile", "NAME", "the one in this profile, if several have that name"},
            {0},
        },
    .examples = "  sandboxctl forward site 3000\n  sandboxctl forward 12 8000:8080\n",
    .run = run,
};
