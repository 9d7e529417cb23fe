/* Opens the session in which a sandboxed server runs. It belongs to the user that the server is
 * started for, and has a kept workspace for that user, profile, server and folder. */
#pragma once

#include "daemon/session/session.h"
#include "daemon/upstream/transport.h"

struct server_opening;

/* The callee closes the session. It is NULL if `error` is not. */
typedef void server_session_opened(void *context, struct session *session, const char *error);

/* Fails unless the profile exists, and this user may keep a workspace in it. */
int server_session_check(const struct config *config, const struct confinement *confinement,
                         const struct identity *identity, struct error *err);

/* `opened` is called once, from the loop. The opening is freed after that. */
struct server_opening *server_session_open(struct sessions *sessions,
                                           const struct definition *definition,
                                           const struct transport_user *user,
                                           server_session_opened *opened, void *context,
                                           struct error *err);
/* `opened` will not be called. NULL is allowed. */
void server_session_abandon(struct server_opening *opening);
