/* Calls, and connections to hosts, that wait for a person's yes or no.
 *
 * The question goes to the client if it can ask (see `ask` in struct caller), and can always be
 * answered with sandboxctl. One that nobody answers in time denies its call and stays listed: a
 * yes given then covers one retry with exactly the same arguments. Nothing in a sandbox can reach
 * any of this. */
#pragma once

#include "daemon/session/approval_answer.h"
#include "daemon/session/session.h"

struct approval;
struct approvals;

struct approval_question {
    int64_t id;
    char *message;
    bool is_about_host;
};

static inline bool approvals_is_yes(enum approval_answer answer)
{
    return answer == APPROVAL_ONCE || answer == APPROVAL_WORKSPACE;
}

struct approvals *approvals_new(struct env *env);
/* No call may be waiting. */
void approvals_free(struct approvals *approvals);

/* Starts the call's tool if it is approved, and otherwise finishes the call as denied. */
void approvals_seek(struct call *call, const char *rule);
/* Asks whether a running call may reach `host`, an allowlist entry. If the answer is pending,
 * *approval is set, and is valid until `answered` is called or it is withdrawn. */
enum approval_answer approvals_ask_host(struct call *call, const char *host,
                                        approval_answered *answered, void *context,
                                        struct approval **approval);
/* One that stays listed can be answered for a later call. */
void approvals_withdraw_host(struct approval *approval, bool stays_listed);

/* `by` says who decided, for the record. With `uid` negative, anyone's request can be decided.
 * Returns 1 if a call was waiting, and 0 if the decision is about a retry. */
int approvals_decide(struct approvals *approvals, int64_t id, int64_t uid,
                     enum approval_answer answer, const char *by, struct error *err);
/* The client answered neither yes nor no, so sandboxctl's shorter wait applies. `why` is for
 * the record. */
void approvals_fall_back(struct approvals *approvals, int64_t id, const char *why);

/* Finds a question about this call or its inner calls that the client has not yet been asked. It
 * counts as asked from now on, and the caller frees its message. */
bool approvals_take_question(struct approvals *approvals, const struct call *call,
                             struct approval_question *question);
/* An array, as `sandboxctl approvals` shows it. */
struct json *approvals_describe(const struct approvals *approvals, int64_t uid);
