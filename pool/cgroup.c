#include "pool/cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/file.h"

struct cgroup {
    int version;
    char *folders[CONTROLLERS];
    struct strv distinct; /* `folders`, without repeats */
    int memory_events;
    int pids_events;
    int cpu_usage;
};

static int open_file(const char *folder, const char *file)
{
    autofree char *path = mem_printf("%s/%s", folder, file);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* The number after `key`, which may be empty; -1 if there is none. */
static int64_t read_number(int fd, const char *key)
{
    char text[512];
    ssize_t length = fd < 0 ? -1 : pread(fd, text, sizeof text - 1, 0);
    if (length <= 0)
        return -1;
    text[length] = '\0';
    const char *found = strstr(text, key);
    return found ? strtoll(found + strlen(key), NULL, 10) : -1;
}

static int set_text(const struct cgroup *cgroup, enum controller controller, const char *file,
                    const char *text, struct error *err)
{
    autofree char *path = mem_printf("%s/%s", cgroup->folders[controller], file);
    errno = -file_put(path, text);
    return errno ? error_errno(err, "cannot write %s to %s", text, path) : 0;
}

static int set(const struct cgroup *cgroup, enum controller controller, const char *file,
               uint64_t value, struct error *err)
{
    autofree char *text = mem_printf("%llu", (unsigned long long)value);
    return set_text(cgroup, controller, file, text, err);
}

static int limit_memory(const struct cgroup *cgroup, uint64_t bytes, struct error *err)
{
    const enum controller memory = CONTROLLER_MEMORY;
    int result = set(cgroup, memory, cgroup->version == 1 ? "memory.limit_in_bytes" : "memory.max",
                     bytes, err);
    if (result < 0)
        return result;
    if (cgroup->version == 1) {
        result = set(cgroup, memory, "memory.memsw.limit_in_bytes", bytes, err);
        return result == -ENOENT ? set(cgroup, memory, "memory.swappiness", 0, err) : result;
    }
    /* A kernel that does not account for swap is good enough only if there is none. */
    struct sysinfo host;
    result = set(cgroup, memory, "memory.swap.max", 0, err);
    return result == -ENOENT && sysinfo(&host) == 0 && host.totalswap == 0 ? 0 : result;
}

static int limit(const struct cgroup *cgroup, const struct spec *spec, struct error *err)
{
    int result = limit_memory(cgroup, spec->memory, err);
    if (result == 0)
        result = set(cgroup, CONTROLLER_PIDS, "pids.max", spec->pids, err);
    /* The period is left at its default in both versions. */
    if (result == 0 && spec->cpus > 0 && cgroup->folders[CONTROLLER_CPU])
        result = set(cgroup, CONTROLLER_CPU, cgroup->version == 1 ? "cpu.cfs_quota_us" : "cpu.max",
                     (uint64_t)(spec->cpus * CPU_PERIOD_US), err);
    return result;
}

static int make_folders(struct cgroup *cgroup, const struct cgroup_root *root, const char *name,
                        struct error *err)
{
    for (int i = 0; i < CONTROLLERS; i++) {
        if (!root->folders[i])
            continue;
        char *folder = cgroup->folders[i] = mem_printf("%s/%s", root->folders[i], name);
        if (strv_contains(&cgroup->distinct, folder))
            continue;
        if (mkdir(folder, 0755) < 0)
            return error_errno(err, "cannot create the cgroup %s", folder);
        STRV_ADD(&cgroup->distinct, folder);
    }
    return 0;
}

static int open_counters(struct cgroup *cgroup, struct error *err)
{
    bool v1 = cgroup->version == 1;
    const struct {
        int *fd;
        enum controller controller;
        const char *file;
    } counters[] = {
        {&cgroup->cpu_usage, CONTROLLER_CPUACCT, v1 ? "cpuacct.usage" : "cpu.stat"},
        {&cgroup->pids_events, CONTROLLER_PIDS, "pids.events"},
        {&cgroup->memory_events, CONTROLLER_MEMORY, v1 ? "memory.oom_control" : "memory.events"},
    };
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        const char *folder = cgroup->folders[counters[i].controller];
        if (folder && (*counters[i].fd = open_file(folder, counters[i].file)) < 0)
            return error_errno(err, "cannot open %s/%s", folder, counters[i].file);
    }
    return 0;
}

struct cgroup *cgroup_new(const struct cgroup_root *root, const char *name, const struct spec *spec,
                          struct error *err)
{
    struct cgroup *cgroup = mem_alloc(sizeof *cgroup);
    cgroup->version = root->version;
    cgroup->memory_events = cgroup->pids_events = cgroup->cpu_usage = -1;
    if (make_folders(cgroup, root, name, err) == 0 && limit(cgroup, spec, err) == 0 &&
        open_counters(cgroup, err) == 0)
        return cgroup;
    cgroup_remove(cgroup);
    cgroup_free(cgroup);
    return NULL;
}

void cgroup_join_files(const struct cgroup *cgroup, struct strv *files)
{
    /* On v1, moving one thread avoids the machine-wide lock that moving a process takes. */
    STRV_FOREACH (folder, &cgroup->distinct)
        strv_printf(files, "%s/%s", folder, cgroup->version == 1 ? "tasks" : "cgroup.procs");
}

struct counters cgroup_counters(const struct cgroup *cgroup)
{
    bool v1 = cgroup->version == 1;
    return (struct counters){
        .oom_kills = read_number(cgroup->memory_events, "\noom_kill "),
        .refused_forks = read_number(cgroup->pids_events, "max "),
        .cpu = (double)read_number(cgroup->cpu_usage, v1 ? "" : "usage_usec ") / (v1 ? 1e9 : 1e6),
    };
}

uint64_t cgroup_peak_memory(const struct cgroup *cgroup)
{
    autoclose int fd =
        open_file(cgroup->folders[CONTROLLER_MEMORY],
                  cgroup->version == 1 ? "memory.max_usage_in_bytes" : "memory.peak");
    int64_t peak = read_number(fd, "");
    return peak > 0 ? (uint64_t)peak : 0;
}

int cgroup_lengthen_cpu_period(const struct cgroup *cgroup, double cpus, struct error *err)
{
    if (!cgroup->folders[CONTROLLER_CPU])
        return 0;
    bool v1 = cgroup->version == 1;
    const char *file = v1 ? "cpu.cfs_period_us" : "cpu.max";
    uint64_t quota = (uint64_t)(cpus * LONG_CPU_PERIOD_US);
    if (v1) {
        int result = set(cgroup, CONTROLLER_CPU, file, LONG_CPU_PERIOD_US, err);
        return result < 0 ? result : set(cgroup, CONTROLLER_CPU, "cpu.cfs_quota_us", quota, err);
    }
    autofree char *text = mem_printf("%llu %d", (unsigned long long)quota, LONG_CPU_PERIOD_US);
    return set_text(cgroup, CONTROLLER_CPU, file, text, err);
}

bool cgroup_remove(const struct cgroup *cgroup)
{
    STRV_FOREACH (folder, &cgroup->distinct)
        if (!cgroup_root_remove_child(folder))
            return false;
    return true;
}

void cgroup_free(struct cgroup *cgroup)
{
    if (!cgroup)
        return;
    mem_close_at(&cgroup->memory_events);
    mem_close_at(&cgroup->pids_events);
    mem_close_at(&cgroup->cpu_usage);
    for (int i = 0; i < CONTROLLERS; i++)
        free(cgroup->folders[i]);
    strv_free(&cgroup->distinct);
    free(cgroup);
}
