/* The upstream servers of all sessions. Each session has its own, except for "shared" ones.
 * One in a sandbox is shared only among the sessions of one user. */
#pragma once

#include "daemon/upstream/server.h"

struct instances;

struct instances *instances_new(const struct server_env *env);
/* Every server has been dismissed, and the loop has ended. NULL is allowed. */
void instances_free(struct instances *instances);
struct server_env *instances_server_env(struct instances *instances);

/* The session's server for a definition, perhaps not started. It lasts as long as the session. The
 * pointer `session` is used only as a key, and `id` only for the audit. */
struct server *instances_server(struct instances *instances, const void *session, int64_t id,
                                const struct transport_user *user, struct definition *definition);
/* Frees the servers of a session that has no calls left; with NULL, the shared ones. */
void instances_release(struct instances *instances, const void *session);
