/* The upstream servers of all sessions. Each session has its own, but for those marked "shared". */
#pragma once

#include "daemon/upstream/server.h"

struct fleet;

struct fleet *fleet_new(const struct server_site *site);
/* Every server has been dismissed, and the loop has ended. Takes NULL. */
void fleet_free(struct fleet *fleet);
struct server_site *fleet_site(struct fleet *fleet);

/* The session's server for a definition, perhaps not started. It lasts as long as the session,
 * whose address only tells it from the others; `id` is for the record. */
struct server *fleet_server(struct fleet *fleet, const void *session, int64_t id,
                            struct definition *definition);
/* Frees the servers of a session that has no calls left; with NULL, the shared ones. */
void fleet_dismiss(struct fleet *fleet, const void *session);
