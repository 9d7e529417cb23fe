/* What every part of the pool needs to know of the daemon that it runs in. The daemon owns it, and
 * keeps it until the event loop has nothing left to do. */
#pragma once

#include "base/strv.h"

struct cgroup_root;
struct event_base;

struct pool_env {
    struct event_base *loop;
    /* Sixteen hexadecimal digits that are the same at each start of this daemon and differ from any
     * other's. Names and labels hold it, so that leftovers can be told from other people's things.
     */
    const char *instance;
    const char *state_folder; /* or NULL */
    /* Where sandboxes get their cgroups; NULL, with the reason, if they cannot. */
    struct cgroup_root *cgroups;
    const char *no_cgroups;
    /* Paths that no mount may contain or lie inside: the socket, the state and the config. */
    struct strv private_paths;

    /* Records an event in the audit. `kind` is "sandbox" or "runtime". */
    void (*event)(void *context, const char *kind, const char *detail);
    void *context;
};

void pool_env_event(const struct pool_env *pool_env, const char *kind, const char *format, ...)
    PRINTF(3, 4);
/* What the name of each of its sandboxes starts with. The caller frees it. */
char *pool_env_name_prefix(const struct pool_env *pool_env);
