/* Which mechanisms enforce a sandbox's limits. They can differ from what the profile asked for. */
#pragma once

#include "pool/pool_env.h"
#include "pool/spec.h"

struct enforcement {
    /* Whether a cgroup enforces each limit. Otherwise rlimits and sampling do. */
    bool memory;
    bool pids;
    bool cpus;      /* also true when no quota was asked for */
    bool filtered;  /* whether pool/syscall_filter.c's filter is in force */
    bool networked; /* sandboxd does not block the runtime's network */
    char text[160]; /* as the audit records it */
};

/* For a runtime without an engine. */
struct enforcement enforcement_of_host(const struct pool_env *pool_env, const struct spec *spec);
/* From what the guest read back, before any code ran in it. */
struct enforcement enforcement_of_engine(const struct json *ready, const struct spec *spec);
/* Fails if the sandbox lacks something that the spec requires: a cgroup for each limit, the seccomp
 * filter, or a network with only the loopback interface. */
int enforcement_check(const struct enforcement *enforcement, const struct pool_env *pool_env,
                      const struct spec *spec, struct error *err);
