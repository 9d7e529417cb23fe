/* The tools of upstream servers, kept for searching without starting them. It is only a cache: a
 * listing is forgotten after a day, and a damaged file is replaced. Everything here may block. */
#pragma once

#include "db/database.h"

struct tool_index_listing {
    char *key;   /* names the server's definition */
    char *about; /* the server's name and description */
    char *tools; /* a JSON array of MCP tools */
};

/* Called for each hit, best first, with the tool as JSON. */
typedef void tool_index_hit(void *context, const char *key, const char *tool);

/* Does nothing if `*db` is open already. */
int tool_index_open(const char *folder, sqlite3 **db, struct error *err);
/* Returns 1 if it has a listing for `key`, 0 if not, or -errno. */
int tool_index_has(sqlite3 *db, const char *key, struct error *err);
int tool_index_store(sqlite3 *db, const struct tool_index_listing *listing, struct error *err);
/* `keys` is a JSON array of the listings to search. */
int tool_index_search(sqlite3 *db, const char *keys, const char *query, int limit,
                      tool_index_hit *hit, void *context, struct error *err);
