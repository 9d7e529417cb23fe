/* An MCP connection to one upstream server, stateful or stateless, from handshake to close.
 *
 * It matches answers to questions, answers the server's own requests, and passes cancellation on.
 * Only conversation_close() runs callbacks before it returns. Any callback may close it. */
#pragma once

#include "base/list.h"
#include "daemon/upstream/transport.h"

struct conversation;

/* A request that awaits its answer, usually as the first member of the asker's own struct. */
struct question {
    /* Called once. Takes over `result`, which is an object; or that is NULL, and `error` says why.
     */
    void (*answered)(struct question *question, struct json *result, const char *error);

    /* Private. */
    TAILQ_ENTRY(question) link;
    struct conversation *conversation;
    int64_t id;
};

struct conversation_handlers {
    void (*ready)(void *context);
    void (*tools_changed)(void *context);
    /* The server ended its session, and a new one has been opened. */
    void (*renewed)(void *context);
    /* The owner closes it. */
    void (*lost)(void *context, const char *why);
};

struct conversation *conversation_open(const struct transport_env *env,
                                       const struct transport_user *user,
                                       struct definition *definition,
                                       const struct conversation_handlers *handlers, void *context,
                                       struct error *err);
/* Answers each open question with `why`, and frees it. NULL is allowed. */
void conversation_close(struct conversation *conversation, const char *why);

/* Takes over `params`. `schema` is the tool's input schema, for a tools/call. */
int conversation_ask(struct conversation *conversation, struct question *question,
                     const char *method, struct json *params, const struct json *schema,
                     struct error *err);
/* Its callback will not be called. Does nothing if the question is not open. */
void conversation_withdraw(struct question *question);
/* Subscribes to `tools_changed`, if the server sends that only on request. */
void conversation_watch_tools(struct conversation *conversation);

/* "it did not answer", with any diagnostics that the server wrote. The caller frees it. */
char *conversation_explain_silence(const struct conversation *conversation);
/* Whether a question's `error` is the server's own answer, and not a failure to get one. */
bool conversation_is_refusal(const char *error);
/* Why the daemon is ending the server, which is not gone yet; or NULL. */
const char *conversation_ending(const struct conversation *conversation);
bool conversation_is_busy(const struct conversation *conversation);
bool conversation_has_tools(const struct conversation *conversation);
const struct revision *conversation_revision(const struct conversation *conversation);
