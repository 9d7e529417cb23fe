/* One sandbox's cgroup, on v1 or v2: its limits, and the kernel's counters of what hit them. */
#pragma once

#include "pool/cgroup_root.h"
#include "pool/spec.h"

#define CPU_PERIOD_US      100000
#define LONG_CPU_PERIOD_US 1000000 /* the most that the kernel takes */

struct cgroup;

/* Running totals since the sandbox started. */
struct counters {
    int64_t oom_kills;
    int64_t refused_forks;
    double cpu; /* seconds; negative if it is not measured */
};

/* Sets the memory and pids limits, and the CPU quota if there is a CPU controller. */
struct cgroup *cgroup_new(const struct cgroup_root *root, const char *name, const struct spec *spec,
                          struct error *err);
/* Appends the files through which a single-threaded process joins. */
void cgroup_join_files(const struct cgroup *cgroup, struct strv *files);
/* Cheap enough for the call path: the files are kept open. */
struct counters cgroup_counters(const struct cgroup *cgroup);
/* The most memory ever charged, or 0 if this kernel does not say. */
uint64_t cgroup_peak_memory(const struct cgroup *cgroup);
/* Hands out the same quota of `cpus` cores in larger pieces, from now on. */
int cgroup_lengthen_cpu_period(const struct cgroup *cgroup, double cpus, struct error *err);
/* Kills what is left inside, and removes it. False means "not yet: try again shortly". */
bool cgroup_remove(const struct cgroup *cgroup);
/* A cgroup that has not been removed is removed when the daemon next starts. */
void cgroup_free(struct cgroup *cgroup);
