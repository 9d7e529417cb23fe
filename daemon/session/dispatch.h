/* The steps that every call takes: validate, policy, record, execute, record the outcome, answer.
 * Nothing runs unrecorded: if its row cannot be written, the call is refused. */
#pragma once

#include "daemon/session/session.h"

struct call_request {
    const struct tool *tool;
    const char *name;       /* optional: recorded instead of the tool's name, as "server/tool" */
    struct json *arguments; /* an object, which the call takes over */
    struct call *parent;    /* optional: the new call is stopped when this one finishes */
    /* For what a person asked of sandboxctl. The policy does not apply to the daemon's owner.
     * Another user's call is judged as one of the tool with this name. */
    const char *judged_as;
    /* With `why`, the call is already refused. It is only recorded, and nobody is asked. */
    enum status refusal;
    const char *why;
    /* Optional: completes the result, before that is recorded. */
    void (*finishing)(struct call *call);
};

void dispatch_call(struct session *session, const struct call_request *request,
                   struct caller *caller);
/* Records a background call for processes that another call has left running. The policy judged
 * that call. The new one takes over `arguments`; its `run` is 0 if it could not be recorded. */
struct call *dispatch_adopted(struct session *session, const struct tool *tool,
                              struct json *arguments);
/* Answers the caller with `result` and the notices so far. The call goes on in the background. */
void dispatch_answer_early(struct call *call, struct result *result);
