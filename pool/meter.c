#include "pool/meter.h"

#include <stdio.h>

#include "base/text.h"
#include "pool/guest.h"

void meter_start(struct meter *meter, struct sandbox *sandbox, const struct channel *channel,
                 double cpu_limit)
{
    *meter = (struct meter){sandbox, channel, cpu_limit, sandbox_counters(sandbox), -1, -1, -1};
}

static void raise_to(int64_t *kept, int64_t value)
{
    *kept = value > *kept ? value : *kept;
}

void meter_update(struct meter *meter, const struct json *usage)
{
    double cpu = json_double(json_get(usage, "cpu"), -1);
    meter->guest_cpu = cpu > meter->guest_cpu && cpu < 1e9 ? cpu : meter->guest_cpu;
    raise_to(&meter->peak_memory, json_get_int(usage, "peak", -1));
    raise_to(&meter->tasks, json_get_int(usage, "tasks", -1));
    sandbox_relay_counters(meter->sandbox, json_get(usage, "counters"));
}

/* Negative if the kernel's figure is not available. */
static double sandbox_cpu(const struct meter *meter, const struct counters *now)
{
    return now->cpu < 0 ? -1 : now->cpu - meter->at_start.cpu;
}

static bool cpu_exceeded(const struct meter *meter, const struct counters *now,
                         struct breach *breach)
{
    unsigned overlaps = meter->channel->overlaps;
    *breach = (struct breach){BREACH_CPU_TIME, BREACH_BY_KERNEL, meter->cpu_limit,
                              sandbox_cpu(meter, now), .shared = overlaps > 0};
    /* This check does not trust the guest: together, the calls may use no more than the sum of
     * their limits. A long-lived one has none. */
    breach->observed -= meter->channel->neighbours_cpu;
    if (!meter->channel->met_long_lived &&
        breach->observed > meter->cpu_limit * (meter->channel->neighbours + 1))
        return true;
    *breach = (struct breach){BREACH_CPU_TIME, BREACH_BY_GUEST, meter->cpu_limit, meter->guest_cpu,
                              .shared = false};
    return meter->guest_cpu > meter->cpu_limit && (overlaps || now->cpu < 0);
}

static struct breach sampled(const struct meter *meter, enum breach_kind kind)
{
    const struct spec *spec = sandbox_spec(meter->sandbox);
    bool memory = kind == BREACH_MEMORY;
    return (struct breach){kind, BREACH_BY_GUEST, (double)(memory ? spec->memory : spec->pids),
                           (double)(memory ? meter->peak_memory : meter->tasks),
                           .shared = !memory && meter->channel->overlaps};
}

bool meter_exceeded(const struct meter *meter, struct breach *breach)
{
    const struct enforcement *held = sandbox_enforcement(meter->sandbox);
    struct counters now = sandbox_counters(meter->sandbox);
    if (meter->cpu_limit > 0 && cpu_exceeded(meter, &now, breach))
        return true;
    *breach = sampled(meter, BREACH_MEMORY);
    if (!held->memory && breach->observed > breach->limit)
        return true;
    *breach = sampled(meter, BREACH_PIDS);
    return !held->pids && breach->observed > breach->limit;
}

static void add_memory(struct meter *meter, const struct counters *now, const struct json *done,
                       bool killed, struct breaches *breaches)
{
    struct breach breach = sampled(meter, BREACH_MEMORY);
    /* Hours may have passed, so another call's kill is no evidence against a long-lived one. */
    bool is_suspect =
        killed || !done || !meter->channel->is_long_lived || !meter->channel->overlaps;
    if (is_suspect && now->oom_kills > meter->at_start.oom_kills) {
        uint64_t peak = sandbox_peak_memory(meter->sandbox);
        breach.source = BREACH_BY_KERNEL;
        breach.observed = peak ? (double)peak : breach.limit;
        /* The kernel kills the largest process, which need not be the one that grew. */
        breach.shared = meter->channel->overlaps > 0;
        breach.stopped = killed || !done;
        breach_add(breaches, &breach);
    } else if (json_true(json_get(done, "killed_for_memory"))) {
        breach.observed = breach.limit;
        breach.shared = meter->channel->overlaps > 0;
        breach.stopped = true;
        breach_add(breaches, &breach);
    } else if (!sandbox_enforcement(meter->sandbox)->memory &&
               (json_true(json_get(done, "out_of_memory")) || breach.observed > breach.limit)) {
        breach.stopped = breach.observed > breach.limit; /* it ended between two samples */
        breach_add(breaches, &breach);                   /* an rlimit has no counter */
    }
}

static void add_pids(const struct meter *meter, const struct counters *now,
                     struct breaches *breaches)
{
    struct breach breach = sampled(meter, BREACH_PIDS);
    if (now->refused_forks > meter->at_start.refused_forks) {
        breach.source = BREACH_BY_KERNEL;
        breach.observed = breach.limit;
        breach_add(breaches, &breach);
    } else if (!sandbox_enforcement(meter->sandbox)->pids && breach.observed >= breach.limit) {
        breach_add(breaches, &breach);
    }
}

static void add_disk(const struct meter *meter, const struct json *full, struct breaches *breaches)
{
    const struct spec *spec = sandbox_spec(meter->sandbox);
    for (const struct guest_folder *folder = guest_folders; folder->name; folder++) {
        JSON_FOREACH (named, full) {
            if (!text_equal(json_string(named), folder->path))
                continue;
            double size = (double)guest_folder_size(folder, spec);
            struct breach breach = {BREACH_DISK, BREACH_BY_GUEST, size, size,
                                    .shared = meter->channel->overlaps > 0};
            snprintf(breach.detail, sizeof breach.detail, "%s", folder->path);
            breach_add(breaches, &breach);
        }
    }
}

double meter_finish(struct meter *meter, const struct json *done, bool killed,
                    struct breaches *breaches)
{
    struct counters now = sandbox_counters(meter->sandbox);
    struct breach late;
    if (meter->cpu_limit > 0 && cpu_exceeded(meter, &now, &late))
        breach_add(breaches, &late); /* it ended between two samples */
    add_memory(meter, &now, done, killed, breaches);
    add_pids(meter, &now, breaches);
    add_disk(meter, json_get(done, "full"), breaches);
    /* The file that filled a folder was deleted as the error unwound the code. */
    if (json_true(json_get(done, "out_of_space")))
        breach_add(breaches, &(struct breach){BREACH_DISK, BREACH_BY_GUEST,
                                              (double)sandbox_spec(meter->sandbox)->tmp_size, -1,
                                              .shared = meter->channel->overlaps > 0});

    /* The kernel's figure lags for a process that is still on a CPU. */
    double cpu = meter->channel->overlaps ? -1 : sandbox_cpu(meter, &now);
    return cpu > meter->guest_cpu ? cpu : meter->guest_cpu;
}
