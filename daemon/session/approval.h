/* One question for a person, from its asking to its expiry. Only the approvals*.c files use this;
 * the rest of the daemon uses approvals.h. */
#pragma once

#include "daemon/session/approval_answer.h"
#include "daemon/session/session.h"

#define RETRY_WINDOW 900.0

enum state {
    STATE_WAITING,
    STATE_MISSED,
    STATE_GRANTED
};

struct approval {
    TAILQ_ENTRY(approval) link;
    struct approvals *owner;
    enum state state;
    int64_t id; /* for a call, its run, so that a late approval cannot apply to another call */
    int64_t run;
    struct call *call; /* while it is waiting */
    bool asked;        /* the client has the question */
    struct timer *timer;
    double since;
    char *granted_by;

    int64_t session;
    uid_t uid;
    char *tool;
    char *place; /* profile and folder, since the same arguments have another effect elsewhere */
    char *arguments;
    char *rule;

    /* Only a question about a host has these. Its `arguments` are the host. */
    approval_answered *answered;
    void *context;
    struct sessions *sessions;
    char *profile;
    char *workspace; /* as in struct grant; NULL for a throwaway one */
};

struct approvals {
    struct env *env;
    TAILQ_HEAD(, approval) all;
    int64_t last_host_id;
};

/* Adds it to the list, without asking yet. */
struct approval *approval_new(struct approvals *approvals, struct call *call, const char *tool,
                              const char *arguments, const char *rule);
void approval_free(struct approval *approval);
/* The tool or the host. */
const char *approval_subject(const struct approval *approval);
struct approval *approval_find_same(const struct approval *wanted, enum state state);
/* Forgets the user's oldest missed question if that makes room. */
bool approval_has_room(const struct approval *newest);

void approval_put_question(struct approval *approval);
void approval_wait_for_command_line(struct approval *approval);
/* Returns the call, which no longer waits. */
struct call *approval_detach(struct approval *approval);
/* Keeps it listed for a while, so that a late answer covers a retry. */
void approval_miss(struct approval *approval);

/* In approvals_host.c. A yes that cannot be stored still holds for the call that waits. */
int approval_decide_host(struct approval *approval, enum approval_answer answer, const char *by,
                         struct error *err);
/* In approvals_text.c. */
char *approval_arguments_text(const struct json *arguments);
