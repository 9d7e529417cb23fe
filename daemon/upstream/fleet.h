/* The upstream servers of all sessions. Each session has its own, but for those marked "shared". */
#pragma once

#include "daemon/session.h"
#include "daemon/upstream/server.h"

struct fleet;

struct fleet *fleet_new(struct daemon *daemon);
/* Every server has been dismissed, and the loop has ended. Takes NULL. */
void fleet_free(struct fleet *fleet);
struct server_site *fleet_site(struct fleet *fleet);

/* The session's server for a definition, perhaps not started. It lasts as long as the session. */
struct server *fleet_server(struct fleet *fleet, const struct session *session,
                            struct definition *definition);
/* Frees the servers of a session that has no calls left; with NULL, the shared ones. */
void fleet_dismiss(struct fleet *fleet, const struct session *session);
