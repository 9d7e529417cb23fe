/* A profile's rules for which calls may run. The first that matches decides; the built-in ones
 * come after the profile's own, and a call that meets none is allowed.
 *
 * Matching text guards against accidents. It is not a boundary: the sandbox is. */
#pragma once

#include "daemon/config/policy_builtin.h"
#include "daemon/schema/tool.h"

struct policy;

enum action {
    ACTION_ALLOW,
    ACTION_DENY,
    ACTION_ASK
};

struct policy_case {
    const struct tool *tool;
    const char *name; /* the tool's, or "server/tool" */
    const struct json *arguments;
    bool inner;          /* it is made by the code of a run */
    bool writes_to_host; /* the session has a host folder mounted read-write */
    bool trusts_undo;    /* history is on, and "ask_if_undoable" is false */
};

struct verdict {
    enum action action;
    const char *rule; /* its description, which lasts as long as the policy; NULL for none */
    /* Set if the call is allowed only because undo can take this loss back. If the folder's history
     * turns out not to cover it, `rule` asks after all. */
    enum loss undoable;
};

struct policy *policy_new(const struct json *rules, struct error *err);
void policy_free(struct policy *policy);
struct verdict policy_judge(const struct policy *policy, const struct policy_case *call);
const char *policy_action_name(enum action action);
