/* Asking the daemon, which is started if need be, about the caller's knowledge base. */
#pragma once

#include "client/connection.h"

/* `connection` is opened at first need. It takes over `arguments`, and gives the caller the reply.
 * daemon/kb/operations.c has the operations. */
int remote_ask(struct connection *connection, const char *operation, struct json *arguments,
               struct json **reply, struct error *err);
/* Arguments with only this "uri". */
struct json *remote_about(const char *uri);
