/* A workspace: the files that an agent works on, with the sandbox, queue and contexts that serve
 * them. It is the security boundary: a sandbox never serves a second workspace.
 *
 * It does not know about sessions. Its users are members, and it tells each of them what was lost.
 * registry.h creates and frees it, scheduler.h runs calls in it, lifecycle.h gets it a sandbox, and
 * storage.h keeps its files between sandboxes. */
#pragma once

#include "daemon/env/env.h"
#include "daemon/workspace/kept.h"
#include "daemon/workspace/run.h"
#include "pool/pool.h"

#define WORKSPACE_RESTARTED                                                                        \
    "sandboxd was restarted, so any processes, contexts and files in /tmp are gone. Files in "     \
    "/workspace and "                                                                              \
    "HOME are kept."

struct workspace_member {
    TAILQ_ENTRY(workspace_member) link;
    bool is_visitor; /* it is not an agent, and takes the workspace as it finds it */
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
    struct workspace_list *all;
    struct history_cache *history_cache;
    struct env *env;
    /* Names its parked files, and is the session of its events. 0 until that session is recorded.
     */
    int64_t id;
    struct profile *profile;
    TAILQ_HEAD(, workspace_member) members;
    bool profile_is_stale; /* a reload has changed the sandbox that the config asks for */
    bool closing;          /* its session is ending, and it is not kept */
    struct kept *kept;     /* NULL for a throwaway one */
    char *folder;          /* of its storage, if that is on disk */
    struct spec *spec;     /* of its next sandbox */
    struct timer *unused;  /* frees it, if it has neither a member nor a sandbox */

    struct storage *storage;
    struct lease *lease; /* on its sandbox; NULL while it has none */
    int64_t contexts;    /* how many that sandbox holds */
    struct queue queue;
    struct lifecycle *lifecycle;
    struct scheduler *scheduler;
    struct processes *processes; /* see run/process.h; NULL until it has had one */
    void (*free_processes)(struct processes *processes);
};

/* NULL while it has none. */
struct sandbox *workspace_sandbox(const struct workspace *workspace);
/* Stops its background processes, terminals and forwarded ports. They end on later turns of the
 * loop. `reason` follows "Stopped because". */
void workspace_stop_long_lived(struct workspace *workspace, const char *reason);
/* Whether it has a member that is not a visitor. */
bool workspace_is_in_use(const struct workspace *workspace);
/* Notes in a kept workspace's record whether it has contexts or background processes, in case the
 * daemon is killed. */
void workspace_record_contexts(struct workspace *workspace);
/* Gives every member a notice. A kept workspace that is not in use saves it for the next. */
void workspace_notice(struct workspace *workspace, const char *format, ...) PRINTF(2, 3);
#define WORKSPACE_EVENT(workspace, ...)                                                            \
    env_event((workspace)->env, "sandbox", (workspace)->id, 0, __VA_ARGS__)
