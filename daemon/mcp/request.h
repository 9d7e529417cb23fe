/* One MCP request, from its arrival until its answer is written, or until it is cancelled. */
#pragma once

#include "daemon/mcp/connection.h"
#include "daemon/session/dispatch.h"

/* The answers to one line's array of messages, which go out together. */
struct batch {
    struct json *answers;
    size_t open; /* requests not yet answered, and one more while the line is being read */
};

struct request {
    struct caller caller;
    TAILQ_ENTRY(request) link;
    struct mcp *mcp;
    struct batch *batch;
    struct json *id;
    const struct revision *revision;

    struct json *progress_token;
    struct timer *ticker;
    int64_t ticks;
    double started;
    char *waiting_for;

    bool can_elicit;
    struct timer *later;
    /* While it is suspended: */
    char *resume_token; /* its requestState */
    int64_t question;
    const struct tool *tool;
    struct json *arguments;
    struct json *held; /* its result, if the call has ended meanwhile */

    /* While tools/list, whose result is `held`, waits for the definitions of upstream servers. */
    struct {
        struct offload *reader;
        struct profile *profile;
        void (*answer)(struct request *request, struct json *result);
    } listing;
};

struct request *request_new(struct mcp *mcp, const struct json *id, struct batch *batch);
/* Each of these three ends the request, and frees it. */
void request_answer(struct request *request, struct json *result);
void request_refuse(struct request *request, int code, struct json *data, const char *format, ...)
    PRINTF(4, 5);
void request_cancel(struct request *request, const char *reason);
/* Runs a tool, and answers with its result. It takes over `arguments`. */
void request_call(struct request *request, const struct tool *tool, struct json *arguments,
                  const struct json *progress_token);
/* The same for a call that exchanges blocks with sandboxctl. Its standard error is only recorded.
 */
void request_attach(struct request *request, const struct call_request *call);

/* Answers with `result` and a new requestState, and keeps the call going for a while. */
void request_suspend(struct request *request, struct json *result);
/* Gives the request the id of `retry`, which is freed. Returns false if its result was ready, so
 * that it has been answered.
 */
bool request_resume(struct request *request, struct request *retry,
                    const struct json *progress_token);
/* Has the caller's `ask` called from the loop. */
void request_ask_later(struct request *request);

/* Sends a response, or with `batch` adds it there; NULL only counts as one fewer to wait for. */
void request_deliver(struct mcp *mcp, struct batch *batch, struct json *response);
