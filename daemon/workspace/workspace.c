#include "daemon/workspace/workspace.h"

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

struct tenancy {
    enum state state;
    struct session *session;
    struct hold *hold;
    struct hold *next_hold; /* for the next lease only; or NULL */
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
    const struct tenancy_handlers *handlers;
    void *context;
};

#define EVENT(tenancy, ...)                                                                        \
    daemon_event((tenancy)->session->daemon, "sandbox", (tenancy)->session->id, 0, __VA_ARGS__)

static struct sandbox *sandbox_of(const struct tenancy *tenancy)
{
    return pool_leased(tenancy->lease);
}

#define TENANCY_OF(session) executor_tenancy((session)->executor)

static void wake_waiting(const struct daemon *daemon)
{
    LIST_EACH (struct session, session, &daemon->sessions)
        if (TENANCY_OF(session)->state == STATE_WAITING)
            timer_start(TENANCY_OF(session)->retry, 0);
}

static void on_retry(void *context)
{
    struct tenancy *tenancy = context;
    tenancy->handlers->changed(tenancy->context, NULL);
}

static void vacate(struct tenancy *tenancy)
{
    pool_release(TAKE(tenancy->lease));
    tenancy->state = STATE_VACANT;
    tenancy->contexts = 0;
    tenancy->used = false;
    tenancy->evicted = false;
    timer_stop(tenancy->idle);
    wake_waiting(tenancy->session->daemon);
}

static void report_parked(struct tenancy *tenancy)
{
    void (*parked)(void *) = tenancy->parked;
    tenancy->parked = NULL;
    if (parked)
        parked(tenancy->parked_context);
}

static void tell_what_was_not_saved(struct tenancy *tenancy, const char *cause)
{
    static const char *const places[2][2] = {{NULL, "HOME"}, {"/tmp", "/tmp and HOME"}};
    struct session *session = tenancy->session;
    const char *place = places[tenancy->saved.tmp_files][tenancy->saved.home_files];
    const char *kept = tenancy->save_problem ? "" : " Files in /workspace are kept.";
    if (tenancy->contexts)
        session_notice(session, "%s, so the contexts were lost, with their variables.%s", cause,
                       kept);
    if (place)
        session_notice(session, "%s, so the files in %s were lost.%s", cause, place, kept);
    if (tenancy->save_problem) {
        EVENT(tenancy, "%s", tenancy->save_problem);
        session_notice(session, "%s, and %s. The rest are kept.", cause, tenancy->save_problem);
    }
}

static void finish_parking(struct tenancy *tenancy)
{
    struct session *session = tenancy->session;
    EVENT(tenancy, "parked %s%s, saving %llu bytes", sandbox_name(sandbox_of(tenancy)),
          tenancy->evicted ? " to make room" : "", (unsigned long long)tenancy->saved.bytes);
    tell_what_was_not_saved(
        tenancy, tenancy->parked ? "sandboxd was restarted"
                 : tenancy->evicted
                     ? "The session was idle while others needed a sandbox (max_sandboxes)"
                     : "The session was idle");
    mem_replace(&tenancy->save_problem, NULL);
    parked_save_notices(session->daemon, session->id,
                        &session->notices); /* in case we are killed */
    tenancy->was_parked = true;
    /* With nothing saved, there is nothing for a resumed session to miss. */
    audit_note_files(session->daemon->audit, session->id, tenancy->has_archive, NULL);
    tenancy->interrupted_restores = 0;
    vacate(tenancy);
    report_parked(tenancy);
}

static void drop_archive(struct tenancy *tenancy)
{
    if (tenancy->has_archive)
        parked_remove_archive(tenancy->session->daemon, tenancy->session->id);
    tenancy->has_archive = false;
}

static void note_save(struct tenancy *tenancy, const struct archive_outcome *outcome)
{
    /* A mounted folder needs no saving: the guest was only asked what else it holds. */
    bool mounted = tenancy->lease && sandbox_spec(sandbox_of(tenancy))->workspace_folder;
    tenancy->save_failed = outcome->failure && !mounted;
    tenancy->has_archive = !outcome->failure && outcome->bytes;
    tenancy->saved = (struct archive_outcome){.bytes = outcome->bytes,
                                              .tmp_files = outcome->tmp_files,
                                              .home_files = outcome->home_files};
    free(TAKE(tenancy->save_problem));
    if (tenancy->save_failed)
        tenancy->save_problem =
            mem_printf("the workspace could not be saved: %s", outcome->failure);
    else if (outcome->skipped)
        tenancy->save_problem =
            mem_printf("these files of /workspace could not be saved: %s", outcome->skipped);
}

static void on_saved(void *context, const struct archive_outcome *outcome)
{
    struct tenancy *tenancy = context;
    enum state was = tenancy->state;
    tenancy->archive = NULL;
    note_save(tenancy, outcome);
    if (was == STATE_SAVING && !tenancy->save_failed) {
        tenancy->state = STATE_SAVED;
        if (!tenancy->frozen || tenancy->parked)
            finish_parking(tenancy);
        return;
    }
    if (was == STATE_SAVING)
        EVENT(tenancy, "%s is not parked, since %s", sandbox_name(sandbox_of(tenancy)),
              tenancy->save_problem);
    drop_archive(tenancy); /* if it was saved after all, it is about to be out of date */
    if (was == STATE_RECALLED) {
        tenancy->save_failed = false;
        mem_replace(&tenancy->save_problem, NULL);
    }
    if (tenancy->lease)
        tenancy->state = STATE_READY;
    tenancy->evicted = false;
    wake_waiting(tenancy->session->daemon);
    if (was != STATE_RECALLED) /* if it is to be parked after all, park() is about to try again */
        report_parked(tenancy);
    tenancy->handlers->changed(tenancy->context, NULL);
}

static void start_saving(struct tenancy *tenancy)
{
    tenancy->state = STATE_SAVING;
    tenancy->archive = archive_save(tenancy->session->daemon, tenancy->session->id,
                                    sandbox_of(tenancy), on_saved, tenancy);
}

static void park(void *context)
{
    struct tenancy *tenancy = context;
    if (tenancy->frozen && !tenancy->parked)
        return;
    if (tenancy->state == STATE_WAITING || tenancy->state == STATE_STARTING)
        vacate(tenancy);
    if (tenancy->state == STATE_VACANT)
        report_parked(tenancy);
    else if (tenancy->state == STATE_SAVED)
        finish_parking(tenancy);
    else if (tenancy->state == STATE_READY)
        start_saving(tenancy);
    else if (tenancy->parked)
        timer_start(tenancy->idle, 0.1); /* a transfer is under way */
}

/* Parks the idlest session, unless enough are being parked already for all who wait. Returns
 * whether there is room to wait for. */
static bool make_room(const struct tenancy *tenancy)
{
    struct tenancy *idlest = NULL;
    size_t waiting = 0;
    size_t leaving = 0;
    LIST_EACH (struct session, session, &tenancy->session->daemon->sessions) {
        struct tenancy *other = TENANCY_OF(session);
        waiting += other != tenancy && other->state == STATE_WAITING;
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
static void finish_restoring(struct tenancy *tenancy)
{
    if (tenancy->lease) {
        drop_archive(tenancy);
        tenancy->state = STATE_READY;
    }
    tenancy->handlers->changed(tenancy->context, NULL);
}

static void on_recovered(void *context, const struct archive_outcome *outcome)
{
    struct tenancy *tenancy = context;
    struct session *session = tenancy->session;
    autofree char *path = parked_last_unrestored(session->daemon, session->id);
    autofree char *folder = TAKE(tenancy->recovery_folder);
    tenancy->archive = NULL;
    tenancy->has_unrestored = tenancy->lease != NULL; /* not again, if it ended the sandbox */
    if (path && !outcome->failure) {
        unlink(path);
        EVENT(tenancy, "recovered %s", path);
        session_notice(session, "The files that could not be restored earlier are in %s.", folder);
    }
    finish_restoring(tenancy);
}

/* Tries an archive that failed in an earlier sandbox. Returns whether there is one. */
static bool start_recovering(struct tenancy *tenancy)
{
    struct session *session = tenancy->session;
    autofree char *path =
        tenancy->has_unrestored ? parked_last_unrestored(session->daemon, session->id) : NULL;
    if (!path)
        return false;
    struct buf folder = {0};
    buf_add_text(&folder, "/workspace/recovered-");
    text_add_random(&folder, 4);
    tenancy->recovery_folder = buf_take(&folder);
    tenancy->archive =
        archive_restore(path, tenancy->recovery_folder, sandbox_of(tenancy), on_recovered, tenancy);
    return true;
}

static void give_up_restoring(struct tenancy *tenancy, const char *failure)
{
    struct session *session = tenancy->session;
    EVENT(tenancy, "the workspace could not be restored: %s", failure);
    session_notice(session,
                   "Some files of /workspace are missing: they were saved while the session was "
                   "idle, and could not be restored (%s). The saved copy is kept, and is tried "
                   "again in the session's next sandbox.",
                   failure);
    parked_set_aside(session->daemon, session->id); /* or else archive_save() does */
    tenancy->has_archive = false;
    tenancy->has_unrestored = true;
}

static void on_restored(void *context, const struct archive_outcome *outcome)
{
    struct tenancy *tenancy = context;
    tenancy->archive = NULL;
    if (outcome->failure && !tenancy->lease && ++tenancy->interrupted_restores < RESTORE_TRIES) {
        EVENT(tenancy, "restoring the workspace was interrupted, and is tried again: %s",
              outcome->failure);
    } else if (outcome->failure) {
        give_up_restoring(tenancy, outcome->failure);
    } else {
        EVENT(tenancy, "restored %llu bytes into %s", (unsigned long long)outcome->bytes,
              sandbox_name(sandbox_of(tenancy)));
        if (start_recovering(tenancy))
            return;
    }
    finish_restoring(tenancy);
}

static void move_in(struct tenancy *tenancy)
{
    struct session *session = tenancy->session;
    audit_note_files(session->daemon->audit, session->id, true, NULL);
    if (tenancy->was_parked) /* the call that has come will carry them */
        parked_save_notices(session->daemon, session->id, &(struct strv){0});
    if (tenancy->has_archive && !parked_has_archive(session->daemon, session->id)) {
        EVENT(tenancy, "the workspace's archive is missing");
        session_notice(session, "The files of /workspace were lost: they were saved while the "
                                "session was idle, and the saved copy has since been deleted.");
        tenancy->has_archive = false;
    }
    if (tenancy->has_archive) {
        autofree char *path = parked_path(session->daemon, session->id, PARKED_ARCHIVE);
        tenancy->archive = archive_restore(path, NULL, sandbox_of(tenancy), on_restored, tenancy);
    } else {
        start_recovering(tenancy);
    }
    tenancy->state = tenancy->archive ? STATE_RESTORING : STATE_READY;
}

static void on_ready(void *context)
{
    struct tenancy *tenancy = context;
    move_in(tenancy);
    tenancy->handlers->changed(tenancy->context, NULL);
}

static void on_progress(void *context, const char *message)
{
    struct tenancy *tenancy = context;
    tenancy->handlers->progress(tenancy->context, message);
}

void tenancy_report_loss(struct tenancy *tenancy, const char *reason)
{
    bool kept = tenancy->has_archive || tenancy->session->profile->spec->workspace_folder;
    session_notice(tenancy->session,
                   "The session's sandbox was lost (%s), and a new one takes its place: %s%sany "
                   "files in /tmp and HOME are gone.",
                   reason, kept ? "" : "/workspace is empty again, and ",
                   tenancy->lost_contexts ? "the contexts and " : "");
}

static void on_lost(void *context, const char *reason)
{
    struct tenancy *tenancy = context;
    bool starting = tenancy->state == STATE_STARTING;
    if (!starting)
        EVENT(tenancy, "the sandbox was lost: %s", reason);
    tenancy->lost_contexts = tenancy->contexts > 0;
    if (tenancy->used)
        tenancy_report_loss(tenancy, reason);
    tenancy->lease = NULL;
    vacate(tenancy);
    /* Jobs that were running are told next, and their ends set things going again. */
    if (!tenancy->archive)
        report_parked(tenancy);
    if (starting)
        tenancy->handlers->changed(tenancy->context, reason);
}

int tenancy_use(struct tenancy *tenancy, struct sandbox **sandbox, struct error *err)
{
    static const struct sandbox_handlers handlers = {on_ready, on_progress, on_lost};
    timer_stop(tenancy->idle);
    tenancy->idle_since = 0;
    *sandbox = NULL;
    if (tenancy->frozen)
        return 0;
    tenancy->save_failed = false;
    if (tenancy->state == STATE_VACANT || tenancy->state == STATE_WAITING) {
        struct hold *hold = tenancy->next_hold ? tenancy->next_hold : tenancy->hold;
        if (!(tenancy->lease = pool_lease(hold, &handlers, tenancy, err))) {
            tenancy->state = make_room(tenancy) ? STATE_WAITING : STATE_VACANT;
            return tenancy->state == STATE_WAITING ? 0 : -EBUSY;
        }
        pool_drop(TAKE(tenancy->next_hold));
        tenancy->state = STATE_STARTING;
        if (sandbox_is_ready(sandbox_of(tenancy)))
            move_in(tenancy);
    } else if (tenancy->state == STATE_SAVING) {
        tenancy->state = STATE_RECALLED;
        archive_cancel(tenancy->archive);
    }
    *sandbox = tenancy->state == STATE_READY ? sandbox_of(tenancy) : NULL;
    tenancy->used |= *sandbox != NULL;
    return 0;
}

void tenancy_replace(struct tenancy *tenancy, struct spec *spec, const char *reason)
{
    struct session *session = tenancy->session;
    if (tenancy->state == STATE_READY) {
        tenancy->lost_contexts = tenancy->contexts > 0;
        if (reason)
            tenancy_report_loss(tenancy, reason);
        vacate(tenancy);
        tenancy->next_hold = pool_hold(session->daemon->pool, spec, 0, session->profile->name);
    }
    spec_unref(spec);
}

void tenancy_rest(struct tenancy *tenancy)
{
    const struct settings *settings = tenancy->session->daemon->config->settings;
    double timeout = settings_number(settings, "idle_timeout");
    double for_contexts = tenancy->contexts ? settings_number(settings, "context_timeout") : 0;
    if (tenancy->idle_since == 0)
        tenancy->idle_since = clock_now();
    if (tenancy->state == STATE_WAITING)
        tenancy->state = STATE_VACANT;
    if (timeout > 0 && tenancy->lease && !tenancy->parked)
        timer_start(tenancy->idle, for_contexts > timeout ? for_contexts : timeout);
}

void tenancy_park(struct tenancy *tenancy, void (*done)(void *context), void *context)
{
    tenancy->parked = done;
    tenancy->parked_context = context;
    park(tenancy);
}

bool tenancy_freeze(struct tenancy *tenancy)
{
    if (tenancy->frozen)
        return false;
    tenancy->frozen = true;
    tenancy->save_failed = false;
    mem_replace(&tenancy->save_problem, NULL);
    return true;
}

bool tenancy_save(struct tenancy *tenancy)
{
    if (tenancy->state == STATE_READY && !tenancy->save_failed)
        start_saving(tenancy);
    return !tenancy->archive;
}

const char *tenancy_save_problem(const struct tenancy *tenancy, bool *unsaved)
{
    *unsaved = tenancy->save_failed && tenancy->lease;
    return tenancy->save_problem;
}

void tenancy_thaw(struct tenancy *tenancy)
{
    tenancy->frozen = false;
    if (tenancy->state == STATE_SAVING) {
        tenancy->state = STATE_RECALLED;
        archive_cancel(tenancy->archive);
    } else if (tenancy->state == STATE_SAVED) {
        drop_archive(tenancy);
        tenancy->state = STATE_READY;
    }
    timer_start(tenancy->retry, 0);
}

void tenancy_follow_profile(struct tenancy *tenancy)
{
    struct session *session = tenancy->session;
    const struct profile *profile = session->profile;
    struct hold *old = tenancy->hold;
    /* It matters only for a spec of the session's own: the config's have the daemon's holds. */
    unsigned warm = settings_number(profile->settings, "warm") > 0;
    tenancy->hold = pool_hold(session->daemon->pool, profile->spec, warm, profile->name);
    pool_drop(old);
    pool_drop(TAKE(tenancy->next_hold));
    if (old && TAILQ_EMPTY(&session->calls)) { /* the idle timeout may have changed too */
        timer_stop(tenancy->idle);
        tenancy_rest(tenancy);
    }
}

void tenancy_start_warming(struct tenancy *tenancy)
{
    pool_wake(tenancy->hold);
}

struct tenancy *tenancy_new(struct session *session, const struct tenancy_handlers *handlers,
                            void *context)
{
    struct tenancy *tenancy = mem_alloc(sizeof *tenancy);
    tenancy->session = session;
    tenancy->idle = timer_new(session->daemon->site.loop, park, tenancy);
    tenancy->retry = timer_new(session->daemon->site.loop, on_retry, tenancy);
    tenancy->has_archive = session->id && parked_has_archive(session->daemon, session->id);
    tenancy->has_unrestored = session->id != 0; /* a resumed session may have */
    tenancy->handlers = handlers;
    tenancy->context = context;
    tenancy_follow_profile(tenancy);
    return tenancy;
}

static void ignore_change(void *context, const char *failure)
{
}

void tenancy_free(struct tenancy *tenancy)
{
    static const struct tenancy_handlers deaf = {.changed = ignore_change};
    tenancy->handlers = &deaf;
    if (tenancy->archive)
        sandbox_abort(sandbox_of(tenancy), "its session ended during a transfer");
    vacate(tenancy);
    pool_drop(tenancy->hold);
    pool_drop(tenancy->next_hold);
    timer_free(tenancy->idle);
    timer_free(tenancy->retry);
    free(tenancy->save_problem);
    free(tenancy);
}

void tenancy_note_contents(struct tenancy *tenancy, const struct json *done)
{
    tenancy->contexts = json_get_int(done, "contexts", 0);
}

void tenancy_resume_output(struct tenancy *tenancy)
{
    if (tenancy->lease)
        sandbox_pause(sandbox_of(tenancy), false);
}

const char *tenancy_sandbox_name(const struct tenancy *tenancy)
{
    return tenancy->lease ? sandbox_name(sandbox_of(tenancy)) : NULL;
}
