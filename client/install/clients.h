/* The MCP clients that `sandboxctl install` knows: where each keeps its servers, and in what form.
 */
#pragma once

#include "cli/program.h"
#include "client/install/syntax.h"

struct client {
    const char *variable; /* optional: names a folder in place of `folder` */
    const char *folder;   /* in the home folder, with a slash after it, or empty */
    const char *file;
    const struct syntax *syntax;
    const char *section;
    const char *type; /* what its entries give as "type", if anything */
};

/* Each one's `how` is a struct client. */
extern const struct action_row clients_table[];

/* A file in the folder that `variable` names, or else in `folder` of the home folder. */
char *clients_locate(const char *variable, const char *folder, const char *file);
/* The user's own config for it. The caller frees it. */
char *clients_path(const struct client *client);
