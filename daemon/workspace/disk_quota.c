#include "daemon/workspace/disk_quota.h"

#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/timer.h"
#include "daemon/workspace/disk.h"
#include "pool/guest.h"
#include "pool/runtime.h"

#define CHECK_INTERVAL 0.1 /* seconds */
/* Seconds between routine measurements, which catch growth that others' deletions hide. */
#define ROUTINE_INTERVAL 5.0
#define ROUTINE_SHARE    10 /* and they take at most this fraction (1/N) of the time */
/* A change in free space counts this many times over, since others' deletions offset it. */
#define GROWTH_MARGIN 16

/* A run that has ended, and whose answer waits for a measurement. */
struct waiter {
    TAILQ_ENTRY(waiter) link;
    struct result *result;
    void (*done)(void *context);
    void *context;
    bool covered; /* the measurement under way started after the run's end */
};

struct disk_quota {
    struct workspace *workspace;
    run_hook_changed *changed;
    struct timer *check;
    struct timer *refusal; /* of queued runs, when the folder is missing */
    bool is_claim;         /* then the volume's size is the limit */
    size_t running;
    TAILQ_HEAD(, waiter) waiters;

    struct disk_usage usage; /* as last measured */
    int64_t available;       /* on the disk, at the last check */
    int64_t written;         /* or deleted, by anyone, since the last measurement started */
    int64_t unmeasured;      /* what `written` was then, while that measurement lasts */
    int64_t min_free;
    struct disk_measurement *measurement;
    double measurement_started;
    double routine_due;
};

static void read_disk(struct disk_quota *quota)
{
    const struct env *env = quota->workspace->env;
    struct statvfs disk;
    if (statvfs(env->state_folder, &disk) < 0)
        return;
    int64_t available = (int64_t)(disk.f_bavail * disk.f_frsize);
    /* A rise counts too, since what others have deleted can hide what the run wrote. */
    quota->written += llabs(quota->available - available);
    quota->available = available;
    struct free_space space = env_free_space(env);
    quota->min_free = (int64_t)free_space_reserved(&space, disk.f_blocks * disk.f_frsize);
}

static bool may_have_breached(struct disk_quota *quota)
{
    const struct spec *spec = quota->workspace->spec;
    read_disk(quota);
    int64_t growth = GROWTH_MARGIN * (quota->written + quota->unmeasured);
    return growth && (quota->usage.files + growth > (int64_t)spec->workspace_size ||
                      (spec->tmp_on_disk && quota->usage.tmp + growth > (int64_t)spec->tmp_size) ||
                      quota->available < quota->min_free);
}

static bool find_breach(const struct disk_quota *quota, const struct disk_usage *now,
                        struct breach *breach)
{
    const struct spec *spec = quota->workspace->spec;
    const struct disk_usage *before = &quota->usage;
    if (now->files > before->files && now->files > (int64_t)spec->workspace_size)
        *breach = (struct breach){BREACH_DISK, BREACH_BY_DAEMON, (double)spec->workspace_size,
                                  (double)now->files, .detail = GUEST_WORKSPACE};
    else if (now->tmp > before->tmp && now->tmp > (int64_t)spec->tmp_size)
        *breach = (struct breach){BREACH_DISK, BREACH_BY_DAEMON, (double)spec->tmp_size,
                                  (double)now->tmp, .detail = "/tmp"};
    else if (now->files + now->tmp > before->files + before->tmp &&
             quota->available < quota->min_free)
        *breach = (struct breach){BREACH_DISK, BREACH_BY_DAEMON, (double)quota->min_free,
                                  (double)quota->available, .detail = BREACH_MIN_FREE};
    else
        return false;
    breach->stopped = true;
    breach->shared = quota->running > 1;
    return true;
}

static void report(struct disk_quota *quota, const struct breach *breach)
{
    if (quota->running && quota->workspace->lease)
        sandbox_report_breach(workspace_sandbox(quota->workspace), breach);
    LIST_EACH (struct waiter, waiter, &quota->waiters) {
        breach_add(&waiter->result->breaches, breach);
        result_fail(waiter->result, STATUS_ERROR, "Execution passed the disk limit");
    }
}

static void take_sizes(struct disk_quota *quota, const struct json *sizes)
{
    const struct json *first = json_first(sizes);
    struct disk_usage now = disk_next_usage(&first);
    struct breach breach;
    read_disk(quota);
    if (find_breach(quota, &now, &breach))
        report(quota, &breach);
    quota->usage = now;
    struct kept *kept = quota->workspace->kept;
    if (kept && kept->size != now.files) {
        kept->size = now.files;
        kept_save(kept);
    }
}

static void on_measured(void *context, const struct json *sizes)
{
    struct disk_quota *quota = context;
    double pause = ROUTINE_SHARE * (clock_now() - quota->measurement_started);
    quota->routine_due = clock_now() + (pause > ROUTINE_INTERVAL ? pause : ROUTINE_INTERVAL);
    quota->measurement = NULL;
    if (sizes)
        take_sizes(quota, sizes);
    else
        quota->written += quota->unmeasured;
    quota->unmeasured = 0;
    for (struct waiter *first; (first = TAILQ_FIRST(&quota->waiters)) && first->covered;) {
        TAILQ_REMOVE(&quota->waiters, first, link);
        first->done(first->context);
        free(first);
    }
    if (!TAILQ_EMPTY(&quota->waiters))
        timer_start(quota->check, 0);
}

static void measure(struct disk_quota *quota)
{
    const struct workspace *workspace = quota->workspace;
    autostrv struct strv folders = {0};
    STRV_ADD(&folders, workspace->folder);
    LIST_EACH (struct waiter, waiter, &quota->waiters)
        waiter->covered = true;
    quota->unmeasured = quota->written;
    quota->written = 0;
    quota->measurement_started = clock_now();
    struct error err;
    quota->measurement = disk_measure(workspace->env, &folders, on_measured, quota, &err);
    if (quota->measurement)
        return;
    log_warning("cannot measure %s: %s", workspace->folder, err.text);
    on_measured(quota, NULL);
}

static void on_check(void *context)
{
    struct disk_quota *quota = context;
    if (!quota->running && TAILQ_EMPTY(&quota->waiters))
        return;
    timer_start(quota->check, CHECK_INTERVAL);
    bool is_due = may_have_breached(quota) || !TAILQ_EMPTY(&quota->waiters) ||
                  clock_now() >= quota->routine_due;
    if (is_due && !quota->measurement)
        measure(quota);
}

static bool admits(void *state, const struct sandbox *sandbox)
{
    struct disk_quota *quota = state;
    const struct kept *kept = quota->workspace->kept;
    if (!kept || kept_check(kept, NULL) == 0)
        return true;
    timer_start(quota->refusal, 0);
    return false;
}

static void on_refusal(void *context)
{
    struct disk_quota *quota = context;
    struct error err;
    bool is_missing = kept_check(quota->workspace->kept, &err) < 0;
    autofree char *error = is_missing ? mem_printf("Nothing was run, because %s", err.text) : NULL;
    quota->changed(quota->workspace, error);
}

static void begin_run(void *state)
{
    struct disk_quota *quota = state;
    if (!quota->running) /* a reload may have changed the runtime */
        quota->is_claim = quota->workspace->spec->runtime->has_claims;
    if (!quota->workspace->folder || quota->running++ || quota->is_claim)
        return;
    int64_t written = quota->written;
    read_disk(quota);
    quota->written = written; /* what the disk lost between runs went elsewhere */
    if (!timer_running(quota->check))
        timer_start(quota->check, CHECK_INTERVAL);
}

static bool end_run(void *state, struct result *result, bool sandbox_lost,
                    void (*done)(void *context), void *context)
{
    struct disk_quota *quota = state;
    if (!quota->workspace->folder)
        return false;
    quota->running--;
    if (quota->is_claim)
        return false;
    /* Over a limit, even a run that only deleted is measured, since growth counts from there. */
    bool is_over = quota->usage.files > (int64_t)quota->workspace->spec->workspace_size ||
                   quota->usage.tmp > (int64_t)quota->workspace->spec->tmp_size;
    if (!may_have_breached(quota) && !is_over && quota->available >= quota->min_free)
        return false;
    struct waiter *waiter = mem_alloc(sizeof *waiter);
    *waiter = (struct waiter){.result = result, .done = done, .context = context};
    TAILQ_INSERT_TAIL(&quota->waiters, waiter, link);
    timer_start(quota->check, 0);
    return true;
}

/* Brings the record's size up to date, which is where a later daemon starts from. */
static void on_rest(void *state)
{
    struct disk_quota *quota = state;
    if (quota->written && !quota->measurement && clock_now() >= quota->routine_due)
        measure(quota);
}

static void *open_quota(struct workspace *workspace, run_hook_changed *changed)
{
    struct disk_quota *quota = mem_alloc(sizeof *quota);
    *quota = (struct disk_quota){
        .workspace = workspace,
        .changed = changed,
        .check = timer_new(workspace->env->loop, on_check, quota),
        .refusal = timer_new(workspace->env->loop, on_refusal, quota),
        .usage.files = workspace->kept ? workspace->kept->size : 0,
    };
    TAILQ_INIT(&quota->waiters);
    return quota;
}

static void free_quota(void *state)
{
    struct disk_quota *quota = state;
    disk_cancel(quota->measurement);
    timer_free(quota->check);
    timer_free(quota->refusal);
    free(quota);
}

const struct run_hook disk_quota_hook = {
    .open = open_quota,
    .free = free_quota,
    .admits = admits,
    .begin = begin_run,
    .end = end_run,
    .rest = on_rest,
};
