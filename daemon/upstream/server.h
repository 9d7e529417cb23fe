/* One upstream server's life cycle. It is started when first waited for, stopped when idle, and
 * restarted on demand, with backoff if it failed. The struct outlives each start and stop.
 *
 * A callback may not free the server. */
#pragma once

#include "daemon/upstream/conversation.h"
#include "daemon/upstream/tool_list.h"

struct server;

/* What all servers share. */
struct server_env {
    struct transport_env transport;
    /* For the log and the audit. */
    void (*event)(void *context, int64_t session, const char *detail);
    void *context;
    double idle_timeout; /* seconds; 0 is never */
    size_t running;
};

struct server_wait {
    /* Called once. `error` is a whole sentence, or NULL. */
    void (*over)(void *context, const char *error);
    void *context;

    /* Private. */
    TAILQ_ENTRY(server_wait) link;
    struct server *server;
};

/* `session` is for the audit, and may be 0. `user` is copied. */
struct server *server_new(struct server_env *env, struct definition *definition,
                          const struct transport_user *user, int64_t session);
/* It must have no waits or open questions. NULL is allowed. */
void server_free(struct server *server);

/* Waits until it runs and its listing is current. The wait may be over before this returns. */
void server_await(struct server *server, struct server_wait *wait);
/* Cancels the callback, but the server goes on starting. A wait that is over is allowed. */
void server_withdraw(struct server_wait *wait);
/* Invalidates the list of tools, so that the next wait fetches it again. */
void server_invalidate_tools(struct server *server);
/* A call was abandoned and the server may be stuck in it. The next wait checks that it answers. */
void server_mark_stuck(struct server *server);
/* A call to it has ended, with an answer or without. */
void server_note_use(struct server *server, bool answered);

const struct definition *server_definition(const struct server *server);
uid_t server_uid(const struct server *server);
/* The latest; its `tools` is NULL if there has been none. Valid until the next turn of the loop. */
const struct tool_list *server_tool_list(const struct server *server);
/* NULL unless it is past its handshake. */
struct conversation *server_conversation(const struct server *server);
/* Seconds for which callers have waited for a list of tools; 0 if none is due. */
double server_overdue(const struct server *server);
/* The message for a caller that times out while the server starts; NULL at any other time. */
char *server_explain_delay(const struct server *server);
