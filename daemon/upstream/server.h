/* One upstream server's life. It is started when it is first waited for, stopped when it has been
 * idle, and started again, after a growing pause if it failed. The struct lasts through all that.
 *
 * A callback may not free the server. */
#pragma once

#include "daemon/upstream/conversation.h"
#include "daemon/upstream/tool_list.h"

struct server;

/* What all servers share. */
struct server_site {
    struct event_base *loop;
    struct http *http;
    /* For the log and the audit. */
    void (*event)(void *context, int64_t session, const char *detail);
    void *context;
    double idle_timeout; /* seconds; 0 is never */
    size_t running;
};

struct server_wait {
    /* Made once. `error` is a whole sentence, or NULL. */
    void (*over)(void *context, const char *error);
    void *context;

    /* Private. */
    TAILQ_ENTRY(server_wait) link;
    struct server *server;
};

/* `session` is for the record, and may be 0. */
struct server *server_new(struct server_site *site, struct definition *definition, int64_t session);
/* Nobody waits for it or has a question open. Takes NULL. */
void server_free(struct server *server);

/* Waits until it runs and its listing is current. The wait may be over before this returns. */
void server_await(struct server *server, struct server_wait *wait);
/* The callback will not be made, but the server goes on starting. Takes a wait that is over. */
void server_withdraw(struct server_wait *wait);
/* Has the next wait list its tools again. */
void server_doubt_tool_list(struct server *server);
/* A call to it was given up. It may be stuck in that, so the next wait checks that it answers. */
void server_suspect(struct server *server);
/* A call to it has ended, with an answer or without. */
void server_note_use(struct server *server, bool answered);

const struct definition *server_definition(const struct server *server);
/* The latest; its `tools` is NULL if there has been none. Valid until the next turn of the loop. */
const struct tool_list *server_tool_list(const struct server *server);
/* NULL unless it is past its handshake. */
struct conversation *server_conversation(const struct server *server);
/* Seconds for which it has been wanted without giving a listing; 0 if that is not so. */
double server_overdue(const struct server *server);
/* A sentence for whoever gives up on it while it starts; NULL at any other time. */
char *server_explain_delay(const struct server *server);
