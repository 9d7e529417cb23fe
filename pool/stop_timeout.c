#include "pool/stop_timeout.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "pool/runtime.h"

/* Seconds. The guest takes half of one from SIGTERM to SIGKILL. */
#define RESPONSIVE_MAX 4.0
#define STARVED_MAX    2.0
#define WAITED_MAX     300.0

/* The letter that /proc has for the process, or 0. */
static int process_state(pid_t pid)
{
    autofree char *path = mem_printf("/proc/%d/stat", pid);
    autobuf struct buf stat = {0};
    file_read(path, 4 * KIB, &stat);
    const char *name_end = strrchr(buf_text(&stat), ')');
    return name_end && name_end[1] ? name_end[2] : 0;
}

/* The share of a CPU that a process can expect, for an init that only an engine can see. */
static double expected_share(const struct spec *spec)
{
    double load = 0;
    getloadavg(&load, 1);
    double cores = (double)sysconf(_SC_NPROCESSORS_ONLN);
    double share = load > cores ? cores / load : 1;
    return spec->cpus > 0 && spec->cpus < 1 ? share * spec->cpus : share;
}

static double responsive_share(const struct sandbox *sandbox)
{
    pid_t init = sandbox_init_pid(sandbox);
    if (!init)
        return expected_share(sandbox_spec(sandbox));
    int state = process_state(init);
    if (state == 'T')
        kill(init, SIGCONT);
    return state == 'S' ? 1 : 0;
}

/* Any silence of an init that only an engine can see may be for lack of a CPU. */
static double starved_time(const struct stop_timeout *timeout, const struct sandbox *sandbox)
{
    bool is_unseen = sandbox_spec(sandbox)->runtime->has_engine;
    return timeout->waited - (is_unseen ? 0 : timeout->responsive);
}

bool stop_timeout_expired(struct stop_timeout *timeout, struct sandbox *sandbox, double interval)
{
    timeout->waited += interval;
    timeout->responsive += interval * responsive_share(sandbox);
    if (starved_time(timeout, sandbox) >= STARVED_MAX && sandbox_lengthen_cpu_period(sandbox))
        timeout->responsive = 0;
    return timeout->responsive >= RESPONSIVE_MAX || timeout->waited >= WAITED_MAX;
}
