/* What really holds a sandbox to its limits, as opposed to what was asked for. */
#pragma once

#include "pool/site.h"
#include "pool/spec.h"

struct enforcement {
    /* Whether a cgroup holds each limit. Otherwise rlimits and sampling stand in for it. */
    bool memory;
    bool pids;
    bool cpus;      /* also true when no quota was asked for */
    bool filtered;  /* whether pool/syscall_filter.c's filter is in force */
    bool networked; /* nothing of ours keeps the code off its runtime's network */
    char text[160]; /* as the audit records it */
};

/* For a runtime without an engine. */
struct enforcement enforcement_of_site(const struct site *site, const struct spec *spec);
/* From what the guest read back, before any code ran in it. */
struct enforcement enforcement_of_engine(const struct json *ready, const struct spec *spec);
/* Fails if the spec requires cgroups and a limit has none, needs the filter and lacks it, or is to
 * have only a loopback and has more. */
int enforcement_check(const struct enforcement *enforcement, const struct site *site,
                      const struct spec *spec, struct error *err);
