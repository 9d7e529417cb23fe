/* The upstream servers that are defined for one client, as read from the files at one moment.
 *
 * They come from MCP_SERVERS_CONFIG, the config's "mcpServers" and the JSON files in ~/MCPs, and
 * the first entry of a name counts. Another uid gets only the config's. Loading never fails: what
 * cannot be used becomes an entry with a `problem`. */
#pragma once

#include "daemon/upstream/definition.h"

struct server_list_entry {
    char *name;   /* NULL where a whole file was skipped */
    char *source; /* the file */
    const char *alias;
    struct definition *definition; /* NULL if it was skipped */
    char *problem;                 /* why it was skipped */
    bool faulty;                   /* skipped for an error, not on purpose */
};

struct server_list {
    struct server_list_entry *entries;
    size_t count;
    struct strv aliases; /* private */
};

#define SERVER_LIST_EACH(entry, server_list)                                                       \
    for (const struct server_list_entry *entry = (server_list)->entries;          /* NOLINT */     \
         entry && entry < (server_list)->entries + (server_list)->count; entry++) /* NOLINT */

/* `configured` is the config's "mcpServers". */
struct server_list *server_list_load(const struct json *configured, const char *config_path,
                                     const struct client_env *client_env);
void server_list_free(struct server_list *server_list);

/* By name, or failing that by alias. Only one that can be used is found. */
const struct server_list_entry *server_list_find(const struct server_list *server_list,
                                                 const char *name, struct error *err);
/* A sentence that names a skipped entry or file, and says why. */
char *server_list_explain(const struct server_list_entry *entry);
/* Appends the paths from which this client's definitions are read, besides the config. */
void server_list_add_sources(const struct client_env *client_env, struct strv *paths);
