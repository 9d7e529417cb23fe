/* The upstream servers that one client has, as their files stand at this moment.
 *
 * They come from MCP_SERVERS_CONFIG, the config's "mcpServers" and the JSON files in ~/MCPs, and
 * the first entry of a name counts. Another uid gets only the config's. Loading never fails: what
 * cannot be used becomes an entry with a `problem`. */
#pragma once

#include "daemon/upstream/definition.h"

struct lineup_entry {
    char *name;   /* NULL where a whole file was skipped */
    char *source; /* the file */
    const char *alias;
    struct definition *definition; /* NULL if it was skipped */
    char *problem;                 /* why */
    bool faulty;                   /* and that was not on purpose */
};

struct lineup {
    struct lineup_entry *entries;
    size_t count;
    struct strv aliases; /* private */
};

#define LINEUP_EACH(entry, lineup)                                                                 \
    for (const struct lineup_entry *entry = (lineup)->entries;          /* NOLINT */               \
         entry && entry < (lineup)->entries + (lineup)->count; entry++) /* NOLINT */

/* `configured` is the config's "mcpServers". */
struct lineup *lineup_load(const struct json *configured, const char *config_path,
                           const struct surroundings *surroundings);
void lineup_free(struct lineup *lineup);

/* By name, or failing that by alias. Only one that can be used is found. */
const struct lineup_entry *lineup_find(const struct lineup *lineup, const char *name,
                                       struct error *err);
/* A sentence that names a skipped entry or file, and says why. */
char *lineup_explain(const struct lineup_entry *entry);
/* Appends the paths from which this client's definitions are read, besides the config. */
void lineup_add_sources(const struct surroundings *surroundings, struct strv *paths);
