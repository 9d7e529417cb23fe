#include "pool/enforcement.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "pool/cgroup_root.h"
#include "pool/runtime.h"

static struct enforcement describe(int version, bool memory, bool pids, bool cpus, bool filtered)
{
    struct enforcement made = {memory, pids, cpus, filtered, .text = ""};
    const char *quota = cpus ? "" : ", no cpu quota";
    const char *filter = filtered ? "" : ", no seccomp filter of ours";
    if (memory || pids)
        snprintf(made.text, sizeof made.text, "cgroup-v%d%s%s%s%s", version,
                 memory ? "" : ", memory by rlimits", pids ? "" : ", pids sampled", quota, filter);
    else
        snprintf(made.text, sizeof made.text, "rlimits%s%s", quota, filter);
    return made;
}

struct enforcement enforcement_of_host(const struct pool_env *pool_env, const struct spec *spec)
{
    const struct cgroup_root *cgroup_root = pool_env->cgroups;
    return describe(cgroup_root ? cgroup_root->version : 0, cgroup_root, cgroup_root,
                    spec->cpus == 0 || (cgroup_root && cgroup_root->folders[CONTROLLER_CPU]), true);
}

static void qualify(struct enforcement *enforcement, const char *words)
{
    size_t length = strlen(enforcement->text);
    snprintf(enforcement->text + length, sizeof enforcement->text - length, ", %s", words);
}

/* `left` is how much of it the guest could not take away. */
static void add_network(struct enforcement *enforcement, const char *left)
{
    enforcement->networked = !text_equal(left, "loopback") && !text_equal(left, "none");
    qualify(enforcement, enforcement->networked     ? "network left to the cluster"
                         : text_equal(left, "none") ? "network by seccomp, no loopback"
                                                    : "network by seccomp");
}

struct enforcement enforcement_of_engine(const struct json *ready, const struct spec *spec)
{
    const struct json *holds = json_get(ready, "holds");
    const struct json *found = json_get(ready, "cgroup");
    double cpus = json_double(json_get(found, "cpus"), 0);
    struct enforcement made =
        describe(json_get_int(found, "version", 0) == 2 ? 2 : 1,
                 json_true(json_get(holds, "memory")), json_true(json_get(holds, "pids")),
                 spec->cpus == 0 || (cpus > 0 && cpus <= spec->cpus + 0.001),
                 json_true(json_get(ready, "filtered")));
    if (made.memory && json_true(json_get(ready, "may_swap")))
        qualify(&made, "may swap");
    if (spec->runtime->has_network)
        add_network(&made, json_get_string(ready, "network"));
    return made;
}

int enforcement_check(const struct enforcement *enforcement, const struct pool_env *pool_env,
                      const struct spec *spec, struct error *err)
{
    if (spec->loopback_only && enforcement->networked)
        return error_set(err, EPERM,
                         "the guest cannot keep code off the network here, since it could not add "
                         "a seccomp filter; use another node or runtime class, or set "
                         "limits.loopback_only to false and rely on the cluster's NetworkPolicy");
    if (spec_writes_to_host(spec) && !enforcement->filtered)
        return error_set(err, EPERM,
                         "cannot use %s as the workspace: the filter that refuses set-id files "
                         "cannot be loaded in this container; add :ro to mount it read-only, or "
                         "use an image of this host's architecture",
                         spec->workspace_folder);
    if (!spec->require_cgroups || (enforcement->memory && enforcement->pids && enforcement->cpus))
        return 0;
    const char *cause = spec->runtime->has_engine ? "the engine did not apply every limit"
                        : pool_env->cgroups       ? "the cpu controller is not available"
                                                  : pool_env->no_cgroups;
    return error_set(err, EPERM,
                     "require_cgroups is set, and the limits would be held by \"%s\" because %s; "
                     "`sandboxctl doctor` says how to get cgroups",
                     enforcement->text, cause);
}
