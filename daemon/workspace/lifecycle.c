#include "daemon/workspace/lifecycle.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/timer.h"
#include "daemon/run/executor.h"
#include "daemon/workspace/archive.h"
#include "daemon/workspace/parked.h"

#define RESTORE_TRIES 3 /* for an archive whose sandbox dies under it */

enum state {
    STATE_VACANT,
    STATE_WAITING, /* for another session to be parked, since max_sandboxes are in use */
    STATE_STARTING,
    STATE_RESTORING,
    STATE_READY,
    STATE_SAVING,
    STATE_RECALLED, /* saving, but a call has come, so the sandbox is to stay */
    STATE_SAVED,    /* and frozen, so the sandbox is still there */
};

struct workspace {
    enum state state;
    struct session *session;
    struct warm_request *warm_request;
    struct warm_request *next_warm_request; /* for the next lease only; or NULL */
    struct lease *lease;
    struct archive *archive; /* while saving or restoring */
    struct timer *idle;
    struct timer *retry; /* tells the executor to ask for the sandbox again */
    double idle_since;   /* 0 while it has calls */
    int64_t contexts;
    bool lost_contexts; /* with the last sandbox that was lost */
    bool used;          /* the present sandbox has served a call */
    bool was_parked;
    bool frozen;
    bool evicted; /* it is being parked to make room */

    struct archive_outcome saved; /* of the last save, without its texts */
    char *save_problem;           /* what that left out, or why it failed */
    bool save_failed;             /* and no call has come since */
    bool has_archive;             /* or should have */
    bool has_unrestored;
    char *recovery_folder;
    unsigned interrupted_restores;

    void (*parked)(void *context);
    void *parked_context;
    const struct workspace_handlers *handlers;
    void *context;
};

#define EVENT(workspace, ...)                                                                      \
    daemon_event((workspace)->session->daemon, "sandbox", (workspace)->session->id, 0, __VA_ARGS__)

static struct sandbox *sandbox_of(const struct workspace *workspace)
{
    return pool_leased(workspace->lease);
}

#define WORKSPACE_OF(session) executor_workspace((session)->executor)

static void wake_waiting(const struct daemon *daemon)
{
    LIST_EACH (struct session, session, &daemon->sessions)
        if (WORKSPACE_OF(session)->state == STATE_WAITING)
            timer_start(WORKSPACE_OF(session)->retry, 0);
}

static void on_retry(void *context)
{
    struct workspace *workspace = context;
    workspace->handlers->changed(workspace->context, NULL);
}

static void vacate(struct workspace *workspace)
{
    pool_release(TAKE(workspace->lease));
    workspace->state = STATE_VACANT;
    workspace->contexts = 0;
    workspace->used = false;
    workspace->evicted = false;
    timer_stop(workspace->idle);
    wake_waiting(workspace->session->daemon);
}

static void report_parked(struct workspace *workspace)
{
    void (*parked)(void *) = workspace->parked;
    workspace->parked = NULL;
    if (parked)
        parked(workspace->parked_context);
}

static void tell_what_was_not_saved(struct workspace *workspace, const char *cause)
{
    static const char *const places[2][2] = {{NULL, "HOME"}, {"/tmp", "/tmp and HOME"}};
    struct session *session = workspace->session;
    const char *place = places[workspace->saved.tmp_files][workspace->saved.home_files];
    const char *kept = workspace->save_problem ? "" : " Files in /workspace are kept.";
    if (workspace->contexts)
        session_notice(session, "%s, so the contexts were lost, with their variables.%s", cause,
                       kept);
    if (place)
        session_notice(session, "%s, so the files in %s were lost.%s", cause, place, kept);
    if (workspace->save_problem) {
        EVENT(workspace, "%s", workspace->save_problem);
        session_notice(session, "%s, and %s. The rest are kept.", cause, workspace->save_problem);
    }
}

static void finish_parking(struct workspace *workspace)
{
    struct session *session = workspace->session;
    EVENT(workspace, "parked %s%s, saving %llu bytes", sandbox_name(sandbox_of(workspace)),
          workspace->evicted ? " to make room" : "", (unsigned long long)workspace->saved.bytes);
    tell_what_was_not_saved(
        workspace, workspace->parked ? "sandboxd was restarted"
                   : workspace->evicted
                       ? "The session was idle while others needed a sandbox (max_sandboxes)"
                       : "The session was idle");
    mem_replace(&workspace->save_problem, NULL);
    parked_save_notices(session->daemon, session->id,
                        &session->notices); /* in case we are killed */
    workspace->was_parked = true;
    /* With nothing saved, there is nothing for a resumed session to miss. */
    audit_note_files(session->daemon->audit, session->id, workspace->has_archive, NULL);
    workspace->interrupted_restores = 0;
    vacate(workspace);
    report_parked(workspace);
}

static void drop_archive(struct workspace *workspace)
{
    if (workspace->has_archive)
        parked_remove_archive(workspace->session->daemon, workspace->session->id);
    workspace->has_archive = false;
}

static void note_save(struct workspace *workspace, const struct archive_outcome *outcome)
{
    /* A mounted folder needs no saving: the guest was only asked what else it holds. */
    bool mounted = workspace->lease && sandbox_spec(sandbox_of(workspace))->workspace_folder;
    workspace->save_failed = outcome->failure && !mounted;
    workspace->has_archive = !outcome->failure && outcome->bytes;
    workspace->saved = (struct archive_outcome){.bytes = outcome->bytes,
                                                .tmp_files = outcome->tmp_files,
                                                .home_files = outcome->home_files};
    free(TAKE(workspace->save_problem));
    if (workspace->save_failed)
        workspace->save_problem =
            mem_printf("the workspace could not be saved: %s", outcome->failure);
    else if (outcome->skipped)
        workspace->save_problem =
            mem_printf("these files of /workspace could not be saved: %s", outcome->skipped);
}

static void on_saved(void *context, const struct archive_outcome *outcome)
{
    struct workspace *workspace = context;
    enum state was = workspace->state;
    workspace->archive = NULL;
    note_save(workspace, outcome);
    if (was == STATE_SAVING && !workspace->save_failed) {
        workspace->state = STATE_SAVED;
        if (!workspace->frozen || workspace->parked)
            finish_parking(workspace);
        return;
    }
    if (was == STATE_SAVING)
        EVENT(workspace, "%s is not parked, since %s", sandbox_name(sandbox_of(workspace)),
              workspace->save_problem);
    drop_archive(workspace); /* if it was saved after all, it is about to be out of date */
    if (was == STATE_RECALLED) {
        workspace->save_failed = false;
        mem_replace(&workspace->save_problem, NULL);
    }
    if (workspace->lease)
        workspace->state = STATE_READY;
    workspace->evicted = false;
    wake_waiting(workspace->session->daemon);
    if (was != STATE_RECALLED) /* if it is to be parked after all, park() is about to try again */
        report_parked(workspace);
    workspace->handlers->changed(workspace->context, NULL);
}

static void start_saving(struct workspace *workspace)
{
    workspace->state = STATE_SAVING;
    workspace->archive = archive_save(workspace->session->daemon, workspace->session->id,
                                      sandbox_of(workspace), on_saved, workspace);
}

static void park(void *context)
{
    struct workspace *workspace = context;
    if (workspace->frozen && !workspace->parked)
        return;
    if (workspace->state == STATE_WAITING || workspace->state == STATE_STARTING)
        vacate(workspace);
    if (workspace->state == STATE_VACANT)
        report_parked(workspace);
    else if (workspace->state == STATE_SAVED)
        finish_parking(workspace);
    else if (workspace->state == STATE_READY)
        start_saving(workspace);
    else if (workspace->parked)
        timer_start(workspace->idle, 0.1); /* a transfer is under way */
}

/* Parks the idlest session, unless enough are being parked already for all who wait. Returns
 * whether there is room to wait for. */
static bool make_room(const struct workspace *workspace)
{
    struct workspace *idlest = NULL;
    size_t waiting = 0;
    size_t leaving = 0;
    LIST_EACH (struct session, session, &workspace->session->daemon->sessions) {
        struct workspace *other = WORKSPACE_OF(session);
        waiting += other != workspace && other->state == STATE_WAITING;
        leaving += other->state == STATE_SAVING;
        if (other->state == STATE_READY && other->idle_since > 0 && !other->save_failed &&
            !other->frozen && session->state == SESSION_OPEN &&
            (!idlest || other->idle_since < idlest->idle_since))
            idlest = other;
    }
    if (idlest && leaving <= waiting) {
        idlest->evicted = true;
        start_saving(idlest);
    }
    return idlest || leaving;
}

/* The archive stays until the sandbox has survived all the unpacking. */
static void finish_restoring(struct workspace *workspace)
{
    if (workspace->lease) {
        drop_archive(workspace);
        workspace->state = STATE_READY;
    }
    workspace->handlers->changed(workspace->context, NULL);
}

static void on_recovered(void *context, const struct archive_outcome *outcome)
{
    struct workspace *workspace = context;
    struct session *session = workspace->session;
    autofree char *path = parked_last_unrestored(session->daemon, session->id);
    autofree char *folder = TAKE(workspace->recovery_folder);
    workspace->archive = NULL;
    workspace->has_unrestored = workspace->lease != NULL; /* not again, if it ended the sandbox */
    if (path && !outcome->failure) {
        unlink(path);
        EVENT(workspace, "recovered %s", path);
        session_notice(session, "The files that could not be restored earlier are in %s.", folder);
    }
    finish_restoring(workspace);
}

/* Tries an archive that failed in an earlier sandbox. Returns whether there is one. */
static bool start_recovering(struct workspace *workspace)
{
    struct session *session = workspace->session;
    autofree char *path =
        workspace->has_unrestored ? parked_last_unrestored(session->daemon, session->id) : NULL;
    if (!path)
        return false;
    struct buf folder = {0};
    buf_add_text(&folder, "/workspace/recovered-");
    text_add_random(&folder, 4);
    workspace->recovery_folder = buf_take(&folder);
    workspace->archive = archive_restore(path, workspace->recovery_folder, sandbox_of(workspace),
                                         on_recovered, workspace);
    return true;
}

static void give_up_restoring(struct workspace *workspace, const char *failure)
{
    struct session *session = workspace->session;
    EVENT(workspace, "the workspace could not be restored: %s", failure);
    session_notice(session,
                   "Some files of /workspace are missing: they were saved while the session was "
                   "idle, and could not be restored (%s). The saved copy is kept, and is tried "
                   "again in the session's next sandbox.",
                   failure);
    parked_set_aside(session->daemon, session->id); /* or else archive_save() does */
    workspace->has_archive = false;
    workspace->has_unrestored = true;
}

static void on_restored(void *context, const struct archive_outcome *outcome)
{
    struct workspace *workspace = context;
    workspace->archive = NULL;
    if (outcome->failure && !workspace->lease &&
        ++workspace->interrupted_restores < RESTORE_TRIES) {
        EVENT(workspace, "restoring the workspace was interrupted, and is tried again: %s",
              outcome->failure);
    } else if (outcome->failure) {
        give_up_restoring(workspace, outcome->failure);
    } else {
        EVENT(workspace, "restored %llu bytes into %s", (unsigned long long)outcome->bytes,
              sandbox_name(sandbox_of(workspace)));
        if (start_recovering(workspace))
            return;
    }
    finish_restoring(workspace);
}

static void move_in(struct workspace *workspace)
{
    struct session *session = workspace->session;
    audit_note_files(session->daemon->audit, session->id, true, NULL);
    if (workspace->was_parked) /* the call that has come will carry them */
        parked_save_notices(session->daemon, session->id, &(struct strv){0});
    if (workspace->has_archive && !parked_has_archive(session->daemon, session->id)) {
        EVENT(workspace, "the workspace's archive is missing");
        session_notice(session, "The files of /workspace were lost: they were saved while the "
                                "session was idle, and the saved copy has since been deleted.");
        workspace->has_archive = false;
    }
    if (workspace->has_archive) {
        autofree char *path = parked_path(session->daemon, session->id, PARKED_ARCHIVE);
        workspace->archive =
            archive_restore(path, NULL, sandbox_of(workspace), on_restored, workspace);
    } else {
        start_recovering(workspace);
    }
    workspace->state = workspace->archive ? STATE_RESTORING : STATE_READY;
}

static void on_ready(void *context)
{
    struct workspace *workspace = context;
    move_in(workspace);
    workspace->handlers->changed(workspace->context, NULL);
}

static void on_progress(void *context, const char *message)
{
    struct workspace *workspace = context;
    workspace->handlers->progress(workspace->context, message);
}

void workspace_report_loss(struct workspace *workspace, const char *reason)
{
    bool kept = workspace->has_archive || workspace->session->profile->spec->workspace_folder;
    session_notice(workspace->session,
                   "The session's sandbox was lost (%s), and a new one takes its place: %s%sany "
                   "files in /tmp and HOME are gone.",
                   reason, kept ? "" : "/workspace is empty again, and ",
                   workspace->lost_contexts ? "the contexts and " : "");
}

static void on_lost(void *context, const char *reason)
{
    struct workspace *workspace = context;
    bool starting = workspace->state == STATE_STARTING;
    if (!starting)
        EVENT(workspace, "the sandbox was lost: %s", reason);
    workspace->lost_contexts = workspace->contexts > 0;
    if (workspace->used)
        workspace_report_loss(workspace, reason);
    workspace->lease = NULL;
    vacate(workspace);
    /* Jobs that were running are told next, and their ends set things going again. */
    if (!workspace->archive)
        report_parked(workspace);
    if (starting)
        workspace->handlers->changed(workspace->context, reason);
}

int workspace_use(struct workspace *workspace, struct sandbox **sandbox, struct error *err)
{
    static const struct sandbox_handlers handlers = {on_ready, on_progress, on_lost};
    timer_stop(workspace->idle);
    workspace->idle_since = 0;
    *sandbox = NULL;
    if (workspace->frozen)
        return 0;
    workspace->save_failed = false;
    if (workspace->state == STATE_VACANT || workspace->state == STATE_WAITING) {
        struct warm_request *warm_request =
            workspace->next_warm_request ? workspace->next_warm_request : workspace->warm_request;
        if (!(workspace->lease = pool_lease(warm_request, &handlers, workspace, err))) {
            workspace->state = make_room(workspace) ? STATE_WAITING : STATE_VACANT;
            return workspace->state == STATE_WAITING ? 0 : -EBUSY;
        }
        pool_release_warm(TAKE(workspace->next_warm_request));
        workspace->state = STATE_STARTING;
        if (sandbox_is_ready(sandbox_of(workspace)))
            move_in(workspace);
    } else if (workspace->state == STATE_SAVING) {
        workspace->state = STATE_RECALLED;
        archive_cancel(workspace->archive);
    }
    *sandbox = workspace->state == STATE_READY ? sandbox_of(workspace) : NULL;
    workspace->used |= *sandbox != NULL;
    return 0;
}

void workspace_replace(struct workspace *workspace, struct spec *spec, const char *reason)
{
    struct session *session = workspace->session;
    if (workspace->state == STATE_READY) {
        workspace->lost_contexts = workspace->contexts > 0;
        if (reason)
            workspace_report_loss(workspace, reason);
        vacate(workspace);
        workspace->next_warm_request =
            pool_request_warm(session->daemon->pool, spec, 0, session->profile->name);
    }
    spec_unref(spec);
}

void workspace_rest(struct workspace *workspace)
{
    const struct settings *settings = workspace->session->daemon->config->settings;
    double timeout = settings_number(settings, "idle_timeout");
    double for_contexts = workspace->contexts ? settings_number(settings, "context_timeout") : 0;
    if (workspace->idle_since == 0)
        workspace->idle_since = clock_now();
    if (workspace->state == STATE_WAITING)
        workspace->state = STATE_VACANT;
    if (timeout > 0 && workspace->lease && !workspace->parked)
        timer_start(workspace->idle, for_contexts > timeout ? for_contexts : timeout);
}

void workspace_park(struct workspace *workspace, void (*done)(void *context), void *context)
{
    workspace->parked = done;
    workspace->parked_context = context;
    park(workspace);
}

bool workspace_freeze(struct workspace *workspace)
{
    if (workspace->frozen)
        return false;
    workspace->frozen = true;
    workspace->save_failed = false;
    mem_replace(&workspace->save_problem, NULL);
    return true;
}

bool workspace_save(struct workspace *workspace)
{
    if (workspace->state == STATE_READY && !workspace->save_failed)
        start_saving(workspace);
    return !workspace->archive;
}

const char *workspace_save_problem(const struct workspace *workspace, bool *unsaved)
{
    *unsaved = workspace->save_failed && workspace->lease;
    return workspace->save_problem;
}

void workspace_thaw(struct workspace *workspace)
{
    workspace->frozen = false;
    if (workspace->state == STATE_SAVING) {
        workspace->state = STATE_RECALLED;
        archive_cancel(workspace->archive);
    } else if (workspace->state == STATE_SAVED) {
        drop_archive(workspace);
        workspace->state = STATE_READY;
    }
    timer_start(workspace->retry, 0);
}

void workspace_follow_profile(struct workspace *workspace)
{
    struct session *session = workspace->session;
    const struct profile *profile = session->profile;
    struct warm_request *old = workspace->warm_request;
    /* It matters only for a spec of the session's own: the config's have the daemon's holds. */
    unsigned warm = settings_number(profile->settings, "warm") > 0;
    workspace->warm_request =
        pool_request_warm(session->daemon->pool, profile->spec, warm, profile->name);
    pool_release_warm(old);
    pool_release_warm(TAKE(workspace->next_warm_request));
    if (old && TAILQ_EMPTY(&session->calls)) { /* the idle timeout may have changed too */
        timer_stop(workspace->idle);
        workspace_rest(workspace);
    }
}

void workspace_start_warming(struct workspace *workspace)
{
    pool_wake(workspace->warm_request);
}

struct workspace *workspace_new(struct session *session, const struct workspace_handlers *handlers,
                                void *context)
{
    struct workspace *workspace = mem_alloc(sizeof *workspace);
    workspace->session = session;
    workspace->idle = timer_new(session->daemon->site.loop, park, workspace);
    workspace->retry = timer_new(session->daemon->site.loop, on_retry, workspace);
    workspace->has_archive = session->id && parked_has_archive(session->daemon, session->id);
    workspace->has_unrestored = session->id != 0; /* a resumed session may have */
    workspace->handlers = handlers;
    workspace->context = context;
    workspace_follow_profile(workspace);
    return workspace;
}

static void ignore_change(void *context, const char *failure)
{
}

void workspace_free(struct workspace *workspace)
{
    static const struct workspace_handlers deaf = {.changed = ignore_change};
    workspace->handlers = &deaf;
    if (workspace->archive)
        sandbox_abort(sandbox_of(workspace), "its session ended during a transfer");
    vacate(workspace);
    pool_release_warm(workspace->warm_request);
    pool_release_warm(workspace->next_warm_request);
    timer_free(workspace->idle);
    timer_free(workspace->retry);
    free(workspace->save_problem);
    free(workspace);
}

void workspace_note_contents(struct workspace *workspace, const struct json *done)
{
    workspace->contexts = json_get_int(done, "contexts", 0);
}

void workspace_resume_output(struct workspace *workspace)
{
    if (workspace->lease)
        sandbox_pause(sandbox_of(workspace), false);
}

const char *workspace_sandbox_name(const struct workspace *workspace)
{
    return workspace->lease ? sandbox_name(sandbox_of(workspace)) : NULL;
}
