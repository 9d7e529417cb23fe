/* One call of a tool: its state, who waits for it, and how it is stopped. session/dispatch.h takes
 * a call through its steps. */
#pragma once

#include "base/list.h"
#include "daemon/call/result.h"
#include "daemon/config/profile.h"

enum call_state {
    CALL_SCREENING, /* being checked and recorded, or just approved; no tool has it yet */
    CALL_AWAITING_APPROVAL,
    CALL_QUEUED, /* waiting for its turn in a sandbox */
    CALL_RUNNING,
    CALL_ENDING,   /* told to stop, or past the point where it can be stopped */
    CALL_FINISHED, /* the result is final; the outcome is recorded and the caller answered next */
};

/* Whoever waits for a call. It is usually the first member of the waiter's own struct. */
struct caller {
    /* Called exactly once, from the loop. The call is freed afterwards. */
    void (*done)(struct caller *caller, const struct call *call);
    /* Optional: says what the call is waiting for. */
    void (*progress)(struct caller *caller, const char *message);
    /* Optional: streams the output. Returning false pauses it until call_resume_output(). */
    bool (*output)(struct caller *caller, bool is_stderr, const char *data, size_t length);
    /* Optional: the code wants more standard input. Answer with call_give_stdin(). */
    void (*want_stdin)(struct caller *caller);
    /* Both or neither, for a caller that can ask a person. `ask` means that
     * approvals_take_question() has a question; `withdraw`, that one no longer needs an answer. */
    void (*ask)(struct caller *caller);
    void (*withdraw)(struct caller *caller, int64_t question);
    bool is_agent;     /* an MCP client or its shell, not a person at sandboxctl */
    struct call *call; /* set by dispatch_call(), and NULL again once the call is answered */
};

/* Provided by the module that is working on a call. Each one is optional. */
struct call_ops {
    /* Called at most once. It must lead to call_finish(), at once or later. */
    void (*stop)(struct call *call);
    void (*hold_clock)(struct call *call, bool held);
    void (*give_stdin)(struct call *call, const char *data, size_t length);
    void (*resume_output)(struct call *call);
    void (*resize)(struct call *call, uint16_t rows, uint16_t columns);
    void (*signal)(struct call *call, int number);
};

TAILQ_HEAD(call_list, call);

struct call {
    TAILQ_ENTRY(call) link;
    enum call_state state; /* only call_set_state() changes it */
    bool is_background;    /* its workspace owns it, and its caller has had an answer */
    struct session *session;
    struct profile *profile;
    struct call *parent; /* the call whose code made this one, until that call finishes */
    const struct tool *tool;
    char *name;
    struct json *arguments;
    int64_t run;      /* its row in the audit; 0 if that could not be written */
    double submitted; /* by clock_now() */
    struct result result;
    struct caller *caller; /* NULL once nobody waits */

    const struct call_ops *ops; /* these two are set by call_begin() */
    void *work;
    void (*finished)(struct call *call); /* the dispatcher's; it does not free the call */
};

bool call_state_can_follow(enum call_state from, enum call_state to);
/* Aborts on a transition that call_state_can_follow() does not allow, since that is a bug. */
void call_set_state(struct call *call, enum call_state state);
/* For a module that leaves work on the call under way. `work` is that module's own data. */
void call_begin(struct call *call, enum call_state state, const struct call_ops *ops, void *work);
/* The result has been filled in. The call stays valid until control returns to the loop. */
void call_finish(struct call *call);

bool call_can_stop(const struct call *call);
/* Ends the call early with this status and error, if it can still be stopped. */
void call_stop(struct call *call, enum status status, const char *reason);
void call_stop_all(struct call_list *calls, enum status status, const char *reason);
/* Cancels the caller's call, if it has one. `done` will not be called. */
void call_abandon(struct caller *caller, const char *reason);

void call_progress(struct call *call, const char *message);
/* Pauses or resumes the timeout of a call whose code is running. */
void call_hold_clock(struct call *call, bool held);
void call_give_stdin(struct call *call, const char *data, size_t length);
void call_resume_output(struct call *call);
/* Sends its processes a signal. A call whose code has not started is cancelled instead. */
void call_signal(struct call *call, int number);
/* Sets the size of the terminal that its code runs on. */
void call_resize(struct call *call, uint16_t rows, uint16_t columns);
