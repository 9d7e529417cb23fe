/* The one road that every call takes: validate, policy, record, execute, record the outcome, and
 * answer. Nothing runs unrecorded: if the row cannot be written, the call is refused. */
#pragma once

#include "daemon/call/result.h"
#include "daemon/schema/tool.h"
#include "daemon/session/session.h"

/* Whoever waits for a call, usually as the first member of a struct of their own. */
struct caller {
    /* Made exactly once, perhaps before call_submit() returns. The call is gone afterwards. */
    void (*done)(struct caller *caller, const struct call *call);
    /* Optional: what the call is waiting for. */
    void (*progress)(struct caller *caller, const char *message);
    /* Optional: output as it comes. False holds the rest up until executor_resume_output(). */
    bool (*output)(struct caller *caller, bool is_stderr, const char *data, size_t length);
    /* Optional: the code wants a piece of standard input, through executor_give_stdin(). */
    void (*want_stdin)(struct caller *caller);
    /* Both or neither, for a caller who can put a question to a person: approvals_take_question()
     * has one, or one that was taken needs no answer any more. */
    void (*ask)(struct caller *caller);
    void (*withdraw)(struct caller *caller, int64_t question);
    struct call *call; /* set by call_submit() */
};

struct call {
    TAILQ_ENTRY(call) link;
    struct session *session;
    struct profile *profile;
    struct call *parent; /* the call whose code made this one, while that lasts */
    const struct tool *tool;
    char *name;
    struct json *arguments;
    int64_t run;      /* its row; 0 if that could not be written */
    double submitted; /* by clock_now() */
    struct result result;
    struct caller *caller; /* NULL once nobody waits */

    /* The tool's own. If its start() leaves work under way, it sets `stop`, which is called at most
     * once and must lead to call_finish(). */
    void (*stop)(struct call *call);
    void *work;

    struct timer *retry; /* while the outcome cannot be written */
    unsigned retries;
};

struct call_request {
    const struct tool *tool;
    const char *name;       /* for the record, where it is not the tool's: "server/tool" */
    struct json *arguments; /* an object, which the call takes over */
    struct call *parent;    /* it is stopped when this one ends */
    /* With `why`, it is refused already. It only goes on record, and nobody is asked about it. */
    enum status refusal;
    const char *why;
};

void call_submit(struct session *session, const struct call_request *request,
                 struct caller *caller);
/* The tool is done, and has filled in the result. The call may be freed by this. */
void call_finish(struct call *call);
/* Ends it early with this status and error. The call may be freed by this. */
void call_stop(struct call *call, enum status status, const char *reason);
void call_stop_all(struct session *session, enum status status, const char *reason);
/* Cancels the caller's call; `done` will not be made. */
void call_abandon(struct caller *caller, const char *reason);
void call_progress(struct call *call, const char *message);
