/* Loads a server list off the event loop: its files and the programs' PATH may be on a hung mount.
 */
#pragma once

#include "base/offload.h"
#include "daemon/upstream/server_list.h"

/* Takes over the server list. */
typedef void server_list_read(void *context, struct server_list *server_list);

/* The arguments are server_list_load()'s, and are copied. */
struct offload *server_list_reader_start(struct event_base *loop, const struct json *configured,
                                         const char *config_path,
                                         const struct client_env *client_env,
                                         server_list_read *done, void *context, struct error *err);
