#include "daemon/tenancy.h"

#include <errno.h>

#include "base/timer.h"
#include "daemon/archive.h"

#define RESTORE_TRIES 3 /* for an archive whose sandbox dies under it */

enum state {
    STATE_VACANT,
    STATE_STARTING,
    STATE_RESTORING,
    STATE_READY,
    STATE_SAVING,
    STATE_RECALLED, /* saving, but a call has come, so the sandbox is to stay */
};

struct tenancy {
    enum state state;
    struct session *session;
    struct hold *hold;
    struct lease *lease;
    struct archive *archive; /* while saving or restoring */
    struct timer *idle;
    int64_t contexts;
    bool has_tmp_files;
    unsigned interrupted_restores;
    bool used;         /* the present sandbox has served a call */
    bool skip_archive; /* it could not be restored, and is only kept */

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

static void vacate(struct tenancy *tenancy)
{
    pool_release(TAKE(tenancy->lease));
    tenancy->state = STATE_VACANT;
    tenancy->contexts = 0;
    tenancy->has_tmp_files = false;
    tenancy->used = false;
    timer_stop(tenancy->idle);
}

static void report_parked(struct tenancy *tenancy)
{
    void (*parked)(void *) = tenancy->parked;
    tenancy->parked = NULL;
    if (parked)
        parked(tenancy->parked_context);
}

static void finish_parking(struct tenancy *tenancy, uint64_t bytes)
{
    struct session *session = tenancy->session;
    EVENT(tenancy, "parked %s, saving %llu bytes", sandbox_name(sandbox_of(tenancy)),
          (unsigned long long)bytes);
    const char *cause = tenancy->parked ? "sandboxd was restarted" : "The session was idle";
    if (tenancy->contexts)
        session_notice(session,
                       "%s, so the contexts were lost, with their variables. Files in "
                       "/workspace are kept.",
                       cause);
    if (tenancy->has_tmp_files)
        session_notice(session, "%s, so the files in /tmp were lost. Files in /workspace are kept.",
                       cause);
    /* With nothing saved, there is nothing for a resumed session to miss. */
    audit_note_files(session->daemon->audit, session->id, bytes > 0, NULL);
    tenancy->skip_archive = false;
    tenancy->interrupted_restores = 0;
    vacate(tenancy);
    report_parked(tenancy);
}

static void on_saved(void *context, uint64_t bytes, const char *failure)
{
    struct tenancy *tenancy = context;
    enum state was = tenancy->state;
    tenancy->archive = NULL;
    if (was == STATE_SAVING && !failure) {
        finish_parking(tenancy, bytes);
        return;
    }
    if (was == STATE_SAVING)
        EVENT(tenancy, "the workspace could not be saved, so %s is not parked: %s",
              sandbox_name(sandbox_of(tenancy)), failure);
    else if (!failure) /* saved after all, but about to be out of date */
        archive_remove(tenancy->session->daemon, tenancy->session->id);
    if (tenancy->lease)
        tenancy->state = STATE_READY;
    if (was != STATE_RECALLED) /* if it is to be parked after all, park() is about to try again */
        report_parked(tenancy);
    tenancy->handlers->changed(tenancy->context, NULL);
}

static void park(void *context)
{
    struct tenancy *tenancy = context;
    if (tenancy->state == STATE_STARTING)
        vacate(tenancy);
    if (tenancy->state == STATE_VACANT) {
        report_parked(tenancy);
    } else if (tenancy->state == STATE_READY &&
               sandbox_spec(sandbox_of(tenancy))->workspace_folder) {
        finish_parking(tenancy, 0);
    } else if (tenancy->state == STATE_READY) {
        tenancy->state = STATE_SAVING;
        tenancy->archive = archive_save(tenancy->session->daemon, tenancy->session->id,
                                        sandbox_of(tenancy), on_saved, tenancy);
    } else if (tenancy->parked) {
        timer_start(tenancy->idle, 0.1); /* a transfer is under way */
    }
}

static void on_restored(void *context, uint64_t bytes, const char *failure)
{
    struct tenancy *tenancy = context;
    tenancy->archive = NULL;
    if (failure && !tenancy->lease && ++tenancy->interrupted_restores < RESTORE_TRIES) {
        EVENT(tenancy, "restoring the workspace was interrupted, and is tried again: %s", failure);
    } else if (failure) {
        EVENT(tenancy, "the workspace could not be restored: %s", failure);
        session_notice(tenancy->session,
                       "Some files of /workspace were lost: they were saved while the session was "
                       "idle, and could not be restored (%s).",
                       failure);
        tenancy->skip_archive = true;
    } else {
        EVENT(tenancy, "restored %llu bytes into %s", (unsigned long long)bytes,
              sandbox_name(sandbox_of(tenancy)));
        archive_remove(tenancy->session->daemon, tenancy->session->id);
    }
    if (tenancy->lease)
        tenancy->state = STATE_READY;
    tenancy->handlers->changed(tenancy->context, NULL);
}

static void move_in(struct tenancy *tenancy)
{
    struct session *session = tenancy->session;
    bool saved = !tenancy->skip_archive && archive_exists(session->daemon, session->id);
    audit_note_files(session->daemon->audit, session->id, true, NULL);
    tenancy->state = saved ? STATE_RESTORING : STATE_READY;
    if (saved)
        tenancy->archive = archive_restore(session->daemon, session->id, sandbox_of(tenancy),
                                           on_restored, tenancy);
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
    session_notice(tenancy->session,
                   "The session's sandbox was lost (%s), and a new one takes its place: %s.",
                   reason,
                   tenancy->session->profile->spec->workspace_folder
                       ? "contexts and the files in /tmp are gone"
                       : "/workspace is empty again, and contexts and the files in /tmp are gone");
}

static void on_lost(void *context, const char *reason)
{
    struct tenancy *tenancy = context;
    bool starting = tenancy->state == STATE_STARTING;
    if (!starting)
        EVENT(tenancy, "the sandbox was lost: %s", reason);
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
    if (tenancy->state == STATE_VACANT) {
        if (!(tenancy->lease = pool_lease(tenancy->hold, &handlers, tenancy, err)))
            return -EBUSY;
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

void tenancy_rest(struct tenancy *tenancy)
{
    const struct settings *settings = tenancy->session->daemon->config->settings;
    double timeout = settings_number(settings, "idle_timeout");
    double for_contexts = tenancy->contexts ? settings_number(settings, "context_timeout") : 0;
    if (timeout > 0 && tenancy->lease && !tenancy->parked)
        timer_start(tenancy->idle, for_contexts > timeout ? for_contexts : timeout);
}

void tenancy_park(struct tenancy *tenancy, void (*done)(void *context), void *context)
{
    tenancy->parked = done;
    tenancy->parked_context = context;
    park(tenancy);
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
    pool_release(tenancy->lease);
    pool_drop(tenancy->hold);
    timer_free(tenancy->idle);
    free(tenancy);
}

void tenancy_note_contents(struct tenancy *tenancy, const struct json *done)
{
    tenancy->contexts = json_get_int(done, "contexts", 0);
    tenancy->has_tmp_files = json_true(json_get(done, "tmp_files"));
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
