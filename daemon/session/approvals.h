/* Calls that wait for a person's yes or no.
 *
 * The question goes to the client if it can ask (see `ask` in struct caller), and can always be
 * answered with sandboxctl. One that nobody answers in time denies its call and stays listed: a
 * yes given then covers one retry with exactly the same arguments. Nothing in a sandbox can reach
 * any of this. */
#pragma once

#include "daemon/session/session.h"

struct approvals;

struct approvals *approvals_new(struct env *env);
/* No call may be waiting. */
void approvals_free(struct approvals *approvals);

/* Starts the call's tool if it is approved, and otherwise finishes the call as denied. */
void approvals_seek(struct call *call, const char *rule);
/* `by` says who decided, for the record. With `uid` negative, anyone's request can be decided.
 * Returns 1 if a call was waiting, and 0 if the decision is about a retry. */
int approvals_decide(struct approvals *approvals, int64_t id, int64_t uid, bool approved,
                     const char *by, struct error *err);
/* The client answered neither yes nor no, so sandboxctl's shorter wait applies. `why` is for
 * the record. */
void approvals_fall_back(struct approvals *approvals, int64_t id, const char *why);

/* The id of a question about this call or its inner calls that the client has not yet been asked,
 * or 0. The question counts as asked from now on; *message is its text, which the caller frees. */
int64_t approvals_take_question(struct approvals *approvals, const struct call *call,
                                char **message);
/* An array, as `sandboxctl approvals` shows it. */
struct json *approvals_describe(const struct approvals *approvals, int64_t uid);
