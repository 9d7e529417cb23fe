/* A workspace: the files that an agent works on, with the sandbox, queue and contexts that serve
 * them. It is the security boundary: a sandbox never serves a second workspace.
 *
 * It does not know about sessions. Its users are members, and it tells each of them what was lost.
 * registry.h creates and frees it, scheduler.h runs calls in it, lifecycle.h gets it a sandbox, and
 * storage.h keeps its files between sandboxes. */
#pragma once

#include "daemon/env/env.h"
#include "daemon/workspace/queue.h"
#include "pool/pool.h"

struct workspace_member {
    TAILQ_ENTRY(workspace_member) link;
    /* A sentence for the agent's next result. */
    void (*notice)(struct workspace_member *member, const char *text);
    /* The workspace has got a sandbox. `was_parked` says whether it was parked before. */
    void (*started)(struct workspace_member *member, bool was_parked);
    /* The workspace has given up its sandbox. `has_copy` says whether any files were saved. */
    void (*parked)(struct workspace_member *member, bool has_copy);
};

TAILQ_HEAD(workspace_list, workspace);

struct workspace {
    TAILQ_ENTRY(workspace) link;
    struct env *env;
    /* Names its parked files, and is the session of its events. 0 until that session is recorded.
     */
    int64_t id;
    struct profile *profile;
    TAILQ_HEAD(, workspace_member) members;
    bool closing; /* its last member is leaving */

    struct storage *storage;
    struct lease *lease; /* on its sandbox; NULL while it has none */
    int64_t contexts;    /* how many that sandbox holds */
    struct queue queue;
    struct lifecycle *lifecycle;
    struct scheduler *scheduler;
};

/* NULL while it has none. */
struct sandbox *workspace_sandbox(const struct workspace *workspace);
/* Undoes job_pause_output(). */
void workspace_resume_output(struct workspace *workspace);
/* Gives every member a notice. */
void workspace_notice(struct workspace *workspace, const char *format, ...) PRINTF(2, 3);
#define WORKSPACE_EVENT(workspace, ...)                                                            \
    env_event((workspace)->env, "sandbox", (workspace)->id, 0, __VA_ARGS__)
