#include "daemon/workspace/lifecycle.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/timer.h"
#include "daemon/workspace/storage.h"
#include "pool/runtime.h"

enum state {
    STATE_NO_SANDBOX,
    STATE_WAITING, /* for another workspace to be parked, since max_sandboxes are in use */
    STATE_STARTING,
    STATE_RESTORING,
    STATE_READY,
    STATE_SAVING,
    STATE_SAVE_CANCELLED, /* a call came during the save, so the sandbox stays */
    STATE_SAVED,          /* while frozen, so the sandbox is still there */
};

struct lifecycle {
    enum state state;
    struct workspace *workspace;
    struct pool *pool;
    const struct workspace_list *all; /* the workspaces that share the pool */
    const struct lifecycle_handlers *handlers;
    struct warm_request *warm_request;
    struct warm_request *next_warm_request; /* for the next lease only; or NULL */
    struct spec *leased_spec; /* the workspace's, when it got its present sandbox; or NULL */

    struct timer *idle;
    struct timer *retry;  /* calls `changed` */
    struct timer *parked; /* calls the `done` of lifecycle_park() */
    double idle_since;    /* 0 while the workspace has calls */
    bool park_requested;  /* by lifecycle_park(), which is not done yet */
    bool transferring;    /* the storage is saving or restoring */
    bool lost_contexts;   /* the last sandbox that was lost had some */
    bool used;            /* the present sandbox has served a call */
    bool was_parked;
    bool frozen;
    bool outdated; /* the present sandbox has to go, since the spec has changed */
    bool evicted;  /* it is being parked to make room */

    struct archive_outcome saved; /* of the last save, without its texts */
    char *save_problem;           /* what that save left out, or why it failed */
    bool save_failed;             /* and no call has come since */
};

static void wake_waiting(const struct lifecycle *lifecycle)
{
    LIST_EACH (struct workspace, other, lifecycle->all)
        if (other->lifecycle->state == STATE_WAITING)
            timer_start(other->lifecycle->retry, 0);
}

static void on_retry(void *context)
{
    struct lifecycle *lifecycle = context;
    lifecycle->handlers->changed(lifecycle->workspace, NULL);
}

static void release_sandbox(struct lifecycle *lifecycle)
{
    pool_release(TAKE(lifecycle->workspace->lease));
    lifecycle->state = STATE_NO_SANDBOX;
    lifecycle->workspace->contexts = 0;
    lifecycle->used = false;
    lifecycle->evicted = false;
    lifecycle->outdated = false;
    spec_unref(TAKE(lifecycle->leased_spec));
    timer_stop(lifecycle->idle);
    if (lifecycle->workspace->kept)
        timer_start(lifecycle->workspace->unused, 0);
    wake_waiting(lifecycle);
}

static void report_parked(struct lifecycle *lifecycle)
{
    if (lifecycle->park_requested)
        timer_start(lifecycle->parked, 0);
    lifecycle->park_requested = false;
}

static void tell_what_was_not_saved(struct lifecycle *lifecycle, const char *cause)
{
    static const char *const places[2][2] = {{NULL, "HOME"}, {"/tmp", "/tmp and HOME"}};
    const char *place = places[lifecycle->saved.tmp_files][lifecycle->saved.home_files];
    const char *kept = lifecycle->save_problem ? "" : " Files in /workspace are kept.";
    if (lifecycle->workspace->contexts)
        workspace_notice(lifecycle->workspace,
                         "%s, so the contexts were lost, with their variables.%s", cause, kept);
    if (place)
        workspace_notice(lifecycle->workspace, "%s, so the files in %s were lost.%s", cause, place,
                         kept);
    if (lifecycle->save_problem) {
        WORKSPACE_EVENT(lifecycle->workspace, "%s", lifecycle->save_problem);
        workspace_notice(lifecycle->workspace, "%s, and %s. The rest are kept.", cause,
                         lifecycle->save_problem);
    }
}

static void finish_parking(struct lifecycle *lifecycle)
{
    WORKSPACE_EVENT(lifecycle->workspace, "parked %s%s, saving %llu bytes",
                    sandbox_name(workspace_sandbox(lifecycle->workspace)),
                    lifecycle->evicted ? " to make room" : "",
                    (unsigned long long)lifecycle->saved.bytes);
    tell_what_was_not_saved(
        lifecycle, lifecycle->park_requested ? "sandboxd was restarted"
                   : lifecycle->evicted
                       ? "The session was idle while others needed a sandbox (max_sandboxes)"
                   : lifecycle->workspace->kept ? "The workspace was idle"
                                                : "The session was idle");
    mem_replace(&lifecycle->save_problem, NULL);
    lifecycle->was_parked = true;
    LIST_EACH (struct workspace_member, member, &lifecycle->workspace->members)
        member->parked(member, lifecycle->workspace->storage->has_copy);
    release_sandbox(lifecycle);
    workspace_record_contexts(lifecycle->workspace);
    report_parked(lifecycle);
}

static void drop_copy(struct storage *storage)
{
    if (storage->has_copy)
        storage->type->drop_copy(storage);
}

static void note_save(struct lifecycle *lifecycle, const struct archive_outcome *outcome)
{
    lifecycle->save_failed = outcome->failure != NULL;
    lifecycle->saved = (struct archive_outcome){.bytes = outcome->bytes,
                                                .tmp_files = outcome->tmp_files,
                                                .home_files = outcome->home_files};
    free(TAKE(lifecycle->save_problem));
    if (lifecycle->save_failed)
        lifecycle->save_problem =
            mem_printf("the workspace could not be saved: %s", outcome->failure);
    else if (outcome->skipped)
        lifecycle->save_problem =
            mem_printf("these files of /workspace could not be saved: %s", outcome->skipped);
}

static void on_saved(struct workspace *workspace, const struct archive_outcome *outcome)
{
    struct lifecycle *lifecycle = workspace->lifecycle;
    enum state was = lifecycle->state;
    lifecycle->transferring = false;
    note_save(lifecycle, outcome);
    if (was == STATE_SAVING && !lifecycle->save_failed) {
        lifecycle->state = STATE_SAVED;
        if (!lifecycle->frozen || lifecycle->park_requested)
            finish_parking(lifecycle);
        return;
    }
    if (was == STATE_SAVING)
        WORKSPACE_EVENT(lifecycle->workspace, "%s is not parked, since %s",
                        sandbox_name(workspace_sandbox(lifecycle->workspace)),
                        lifecycle->save_problem);
    drop_copy(lifecycle->workspace->storage); /* a save that completed anyway will be out of date */
    if (was == STATE_SAVE_CANCELLED) {
        lifecycle->save_failed = false;
        mem_replace(&lifecycle->save_problem, NULL);
    }
    if (lifecycle->workspace->lease)
        lifecycle->state = STATE_READY;
    lifecycle->evicted = false;
    wake_waiting(lifecycle);
    if (was != STATE_SAVE_CANCELLED) /* otherwise park() tries again, if it was requested */
        report_parked(lifecycle);
    lifecycle->handlers->changed(lifecycle->workspace, NULL);
}

static void start_saving(struct lifecycle *lifecycle)
{
    struct storage *storage = lifecycle->workspace->storage;
    lifecycle->state = STATE_SAVING;
    lifecycle->transferring = true;
    storage->type->save(storage);
}

static void cancel_saving(struct lifecycle *lifecycle)
{
    struct storage *storage = lifecycle->workspace->storage;
    lifecycle->state = STATE_SAVE_CANCELLED;
    storage->type->cancel_save(storage);
}

static void park(void *context)
{
    struct lifecycle *lifecycle = context;
    if (lifecycle->frozen && !lifecycle->park_requested)
        return;
    if (lifecycle->state == STATE_WAITING || lifecycle->state == STATE_STARTING)
        release_sandbox(lifecycle);
    if (lifecycle->state == STATE_NO_SANDBOX)
        report_parked(lifecycle);
    else if (lifecycle->state == STATE_SAVED)
        finish_parking(lifecycle);
    else if (lifecycle->state == STATE_READY && queue_is_empty(&lifecycle->workspace->queue))
        start_saving(lifecycle);
    else if (lifecycle->park_requested)
        timer_start(lifecycle->idle, 0.1); /* a transfer, or a visitor's run, is under way */
}

/* Parks the workspace that has been idle longest, unless enough are being parked for all that wait.
 * Returns whether a sandbox will become free. */
static bool make_room(const struct lifecycle *lifecycle)
{
    struct lifecycle *idlest = NULL;
    size_t waiting = 0;
    size_t leaving = 0;
    LIST_EACH (struct workspace, workspace, lifecycle->all) {
        struct lifecycle *other = workspace->lifecycle;
        waiting += other != lifecycle && other->state == STATE_WAITING;
        leaving += other->state == STATE_SAVING;
        if (other->state == STATE_READY && other->idle_since > 0 && !other->save_failed &&
            !other->frozen && !workspace->closing &&
            (!idlest || other->idle_since < idlest->idle_since))
            idlest = other;
    }
    if (idlest && leaving <= waiting) {
        idlest->evicted = true;
        start_saving(idlest);
    }
    return idlest || leaving;
}

static void on_restored(struct workspace *workspace)
{
    struct lifecycle *lifecycle = workspace->lifecycle;
    lifecycle->transferring = false;
    if (workspace->lease)
        lifecycle->state = STATE_READY;
    lifecycle->handlers->changed(lifecycle->workspace, NULL);
}

static void start_restoring(struct lifecycle *lifecycle)
{
    struct storage *storage = lifecycle->workspace->storage;
    LIST_EACH (struct workspace_member, member, &lifecycle->workspace->members)
        member->started(member, lifecycle->was_parked);
    lifecycle->transferring = storage->type->restore && storage->type->restore(storage);
    lifecycle->state = lifecycle->transferring ? STATE_RESTORING : STATE_READY;
}

static void on_ready(void *context)
{
    struct lifecycle *lifecycle = context;
    start_restoring(lifecycle);
    lifecycle->handlers->changed(lifecycle->workspace, NULL);
}

static void on_progress(void *context, const char *message)
{
    struct lifecycle *lifecycle = context;
    lifecycle->handlers->progress(lifecycle->workspace, message);
}

void lifecycle_report_loss(struct lifecycle *lifecycle, const char *reason)
{
    if (lifecycle->workspace->folder) {
        workspace_notice(lifecycle->workspace,
                         "The workspace's sandbox was lost (%s), and a new one takes its place: "
                         "%sany files in /tmp are gone. Files in /workspace and HOME are kept.",
                         reason, lifecycle->lost_contexts ? "the contexts and " : "");
        return;
    }
    bool kept = lifecycle->workspace->storage->has_copy ||
                lifecycle->workspace->storage->type->outlives_sandbox;
    workspace_notice(lifecycle->workspace,
                     "The session's sandbox was lost (%s), and a new one takes its place: %s%sany "
                     "files in /tmp and HOME are gone.",
                     reason, kept ? "" : "/workspace is empty again, and ",
                     lifecycle->lost_contexts ? "the contexts and " : "");
}

static void on_lost(void *context, const char *reason)
{
    struct lifecycle *lifecycle = context;
    bool starting = lifecycle->state == STATE_STARTING;
    if (!starting)
        WORKSPACE_EVENT(lifecycle->workspace, "the sandbox was lost: %s", reason);
    lifecycle->lost_contexts = lifecycle->workspace->contexts > 0;
    if (lifecycle->used)
        lifecycle_report_loss(lifecycle, reason);
    lifecycle->workspace->lease = NULL;
    release_sandbox(lifecycle);
    workspace_record_contexts(lifecycle->workspace);
    /* Running jobs are told next, and the end of each one runs the scheduler again. */
    if (!lifecycle->transferring)
        report_parked(lifecycle);
    if (starting)
        lifecycle->handlers->changed(lifecycle->workspace, reason);
}

void lifecycle_stop(struct lifecycle *lifecycle, const char *reason)
{
    if (lifecycle->transferring) {
        sandbox_abort(workspace_sandbox(lifecycle->workspace), reason);
        return;
    }
    lifecycle->lost_contexts = lifecycle->workspace->contexts > 0;
    if (lifecycle->used)
        lifecycle_report_loss(lifecycle, reason);
    release_sandbox(lifecycle);
    workspace_record_contexts(lifecycle->workspace);
}

int lifecycle_use(struct lifecycle *lifecycle, struct sandbox **sandbox, struct error *err)
{
    static const struct sandbox_handlers handlers = {
        .ready = on_ready, .progress = on_progress, .lost = on_lost};
    timer_stop(lifecycle->idle);
    lifecycle->idle_since = 0;
    *sandbox = NULL;
    if (lifecycle->frozen)
        return 0;
    lifecycle->save_failed = false;
    struct storage *storage = lifecycle->workspace->storage;
    if (lifecycle->outdated && lifecycle->state == STATE_READY) {
        const struct queue *queue = &lifecycle->workspace->queue;
        workspace_stop_long_lived(lifecycle->workspace, "the sandbox's settings have changed");
        if (queue->running_count || queue->long_lived_count)
            return 0;
        lifecycle_stop(lifecycle, "its settings have changed");
    }
    if (lifecycle->state == STATE_NO_SANDBOX || lifecycle->state == STATE_WAITING) {
        if (storage->type->prepare && storage->type->prepare(storage, err) < 0)
            return -EIO;
        struct warm_request *warm_request =
            lifecycle->next_warm_request ? lifecycle->next_warm_request : lifecycle->warm_request;
        if (!(lifecycle->workspace->lease = pool_lease(warm_request, &handlers, lifecycle, err))) {
            lifecycle->state = make_room(lifecycle) ? STATE_WAITING : STATE_NO_SANDBOX;
            return lifecycle->state == STATE_WAITING ? 0 : -EBUSY;
        }
        pool_release_warm(TAKE(lifecycle->next_warm_request));
        lifecycle->leased_spec = spec_ref(lifecycle->workspace->spec);
        lifecycle->state = STATE_STARTING;
        if (sandbox_is_ready(workspace_sandbox(lifecycle->workspace)))
            start_restoring(lifecycle);
    } else if (lifecycle->state == STATE_SAVING) {
        cancel_saving(lifecycle);
    }
    *sandbox = lifecycle->state == STATE_READY ? workspace_sandbox(lifecycle->workspace) : NULL;
    lifecycle->used |= *sandbox != NULL;
    return 0;
}

void lifecycle_replace(struct lifecycle *lifecycle, struct spec *spec, const char *reason)
{
    if (lifecycle->state == STATE_READY) {
        lifecycle->lost_contexts = lifecycle->workspace->contexts > 0;
        if (reason)
            lifecycle_report_loss(lifecycle, reason);
        release_sandbox(lifecycle);
        lifecycle->next_warm_request =
            pool_request_warm(lifecycle->pool, spec, 0, lifecycle->workspace->profile->name);
    }
    spec_unref(spec);
}

void lifecycle_rest(struct lifecycle *lifecycle)
{
    const struct settings *settings = lifecycle->workspace->env->config->settings;
    double timeout = settings_number(settings, "idle_timeout");
    double for_contexts =
        lifecycle->workspace->contexts ? settings_number(settings, "context_timeout") : 0;
    if (lifecycle->idle_since == 0)
        lifecycle->idle_since = clock_now();
    if (lifecycle->state == STATE_WAITING)
        lifecycle->state = STATE_NO_SANDBOX;
    if (timeout > 0 && lifecycle->workspace->lease && !lifecycle->park_requested)
        timer_start(lifecycle->idle, for_contexts > timeout ? for_contexts : timeout);
}

void lifecycle_park(struct lifecycle *lifecycle, void (*done)(void *context), void *context)
{
    lifecycle->park_requested = true;
    lifecycle->parked = timer_new(lifecycle->workspace->env->loop, done, context);
    park(lifecycle);
}

bool lifecycle_freeze(struct lifecycle *lifecycle)
{
    if (lifecycle->frozen)
        return false;
    lifecycle->frozen = true;
    lifecycle->save_failed = false;
    mem_replace(&lifecycle->save_problem, NULL);
    return true;
}

bool lifecycle_save(struct lifecycle *lifecycle)
{
    if (lifecycle->state == STATE_READY && !lifecycle->save_failed)
        start_saving(lifecycle);
    return !lifecycle->transferring;
}

const char *lifecycle_save_problem(const struct lifecycle *lifecycle, bool *unsaved)
{
    *unsaved = lifecycle->save_failed && lifecycle->workspace->lease;
    return lifecycle->save_problem;
}

void lifecycle_thaw(struct lifecycle *lifecycle)
{
    lifecycle->frozen = false;
    if (lifecycle->state == STATE_SAVING) {
        cancel_saving(lifecycle);
    } else if (lifecycle->state == STATE_SAVED) {
        drop_copy(lifecycle->workspace->storage);
        lifecycle->state = STATE_READY;
    }
    timer_start(lifecycle->retry, 0);
}

/* The profile's spec, with the folder of a storage on disk. */
static struct spec *choose_spec(const struct workspace *workspace)
{
    const struct profile *profile = workspace->profile;
    if (!workspace->folder)
        return spec_ref(profile->spec);
    struct json *settings = json_copy(profile->spec->settings);
    json_set_string(settings, "runtime", profile->spec->runtime->name);
    json_set_string(settings, "storage_folder", workspace->folder);
    /* Docker maps no ids, and only root could give the folder to another user. */
    if (geteuid() && text_equal(profile->spec->runtime->name, "docker") &&
        !settings_origin(profile->settings, "user")) {
        autofree char *user = mem_printf("%u:%u", geteuid(), getegid() ? getegid() : SPEC_NOBODY);
        json_set_string(settings, "user", user);
    }
    return spec_new(settings, NULL); /* it is valid, since the profile's is */
}

static void update_spec(struct lifecycle *lifecycle)
{
    struct workspace *workspace = lifecycle->workspace;
    struct spec *spec = choose_spec(workspace);
    lifecycle->outdated =
        workspace->kept && lifecycle->leased_spec && !spec_equal(spec, lifecycle->leased_spec);
    spec_unref(workspace->spec);
    workspace->spec = spec;
}

void lifecycle_set_profile(struct lifecycle *lifecycle, struct profile *profile)
{
    profile_ref(profile);
    profile_unref(lifecycle->workspace->profile);
    lifecycle->workspace->profile = profile;
    lifecycle->workspace->profile_is_stale = false;
    struct warm_request *old = lifecycle->warm_request;
    /* This matters only for a spec that is not in the config: the daemon keeps those warm. */
    unsigned warm = settings_number(profile->settings, "warm") > 0 && !lifecycle->workspace->folder;
    update_spec(lifecycle);
    lifecycle->warm_request =
        pool_request_warm(lifecycle->pool, lifecycle->workspace->spec, warm, profile->name);
    pool_release_warm(old);
    pool_release_warm(TAKE(lifecycle->next_warm_request));
    /* The idle timeout may have changed too. */
    if (old && queue_is_empty(&lifecycle->workspace->queue)) {
        timer_stop(lifecycle->idle);
        lifecycle_rest(lifecycle);
    }
}

void lifecycle_start_warming(struct lifecycle *lifecycle)
{
    pool_wake(lifecycle->warm_request);
}

void lifecycle_start_early(struct lifecycle *lifecycle)
{
    double most = settings_number(lifecycle->workspace->env->config->settings, "max_sandboxes");
    if (lifecycle->state != STATE_NO_SANDBOX || (double)pool_count(lifecycle->pool) >= most)
        return;
    struct sandbox *sandbox;
    struct error err; /* the first call tries again, and reports it */
    lifecycle_use(lifecycle, &sandbox, &err);
    lifecycle_rest(lifecycle);
}

struct lifecycle *lifecycle_new(struct workspace *workspace, struct pool *pool,
                                const struct workspace_list *all,
                                const struct lifecycle_handlers *handlers)
{
    struct lifecycle *lifecycle = mem_alloc(sizeof *lifecycle);
    *lifecycle = (struct lifecycle){
        .workspace = workspace,
        .pool = pool,
        .all = all,
        .idle = timer_new(workspace->env->loop, park, lifecycle),
        .retry = timer_new(workspace->env->loop, on_retry, lifecycle),
        .handlers = handlers,
    };
    workspace->storage->saved = on_saved;
    workspace->storage->restored = on_restored;
    lifecycle_set_profile(lifecycle, workspace->profile);
    return lifecycle;
}

static void ignore_change(struct workspace *workspace, const char *failure)
{
}

void lifecycle_free(struct lifecycle *lifecycle)
{
    static const struct lifecycle_handlers ignore = {.changed = ignore_change};
    lifecycle->handlers = &ignore;
    if (lifecycle->transferring)
        sandbox_abort(workspace_sandbox(lifecycle->workspace),
                      "its workspace was closed during a transfer");
    release_sandbox(lifecycle);
    pool_release_warm(lifecycle->warm_request);
    pool_release_warm(lifecycle->next_warm_request);
    timer_free(lifecycle->idle);
    timer_free(lifecycle->retry);
    timer_free(lifecycle->parked);
    free(lifecycle->save_problem);
    free(lifecycle);
}
