#include "daemon/session/session.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/utf8.h"
#include "daemon/call/call.h"
#include "daemon/run/executor.h"
#include "daemon/upstream/instances.h"
#include "daemon/workspace/lifecycle.h"
#include "daemon/workspace/parked.h"

#define CLIENT_NAME_MAX 100
#define DESCRIBED_MAX   32 /* calls */
#define NOTICES_MAX     8
#define TOLD_MAX        1024
#define EXPIRY_INTERVAL 60.0 /* seconds, while there are sessions that nobody has resumed */

static struct profile *resolve_profile(struct daemon *daemon, const struct identity *identity,
                                       const struct json *hello, const char *folder,
                                       struct strv *warnings, struct error *err)
{
    const struct profile *base =
        config_profile(daemon->config, json_get_string(hello, "profile"), identity, err);
    return base ? profile_for_session(base, hello, identity, folder, warnings, err) : NULL;
}

int session_record(struct session *session, struct error *err)
{
    if (session->id)
        return 0;
    const struct spec *spec = session->profile->spec;
    autofree char *workspace =
        spec->workspace_folder
            ? mem_printf("%s%s", spec->workspace_folder, spec->workspace_read_only ? ":ro" : "")
            : NULL;
    struct audit_session row = {session->identity.uid,
                                session->identity.pid,
                                session->client,
                                session->profile->name,
                                workspace,
                                session->token};
    int64_t id = audit_open_session(session->daemon->audit, &row, err);
    session->id = id < 0 ? 0 : id;
    if (session->id) /* ids start again when the database is replaced */
        parked_disown(session->daemon, session->id);
    return id < 0 ? (int)id : 0;
}

static void release(struct session *session)
{
    struct daemon *daemon = session->daemon;
    struct error err;
    executor_free(session->executor);
    instances_dismiss(daemon->instances, session);
    if (session->id && !session->resumable)
        parked_remove_all(daemon, session->id);
    else if (session->id)
        parked_save_notices(daemon, session->id, &session->notices);
    if (session->id && audit_end_session(daemon->audit, session->id, session->resumable, &err) < 0)
        log_warning("the end of a session is not on record yet: %s", err.text);

    TAILQ_REMOVE(&daemon->sessions, session, link);
    timer_free(session->settle);
    profile_unref(session->profile);
    identity_free(&session->identity);
    offload_abandon(session->host_folder_check);
    json_free(session->checked_roots);
    json_free(session->hello);
    strv_free(&session->notices);
    strv_free(&session->told);
    free(session->withdrawn);
    free(session->client);
    free(session->token);
    free(session);
    daemon_note_session_end(daemon);
}

static void on_parked(void *context)
{
    struct session *session = context;
    session->state = SESSION_OVER;
    timer_start(session->settle, 0);
}

static void on_settle(void *context)
{
    struct session *session = context;
    if (!TAILQ_EMPTY(&session->calls) || session->state == SESSION_PARKING)
        return;
    if (session->state == SESSION_DRAINING && session->resumable) {
        session->state = SESSION_PARKING;
        workspace_park(executor_workspace(session->executor), on_parked, session);
    } else {
        release(session);
    }
}

/* Returns the id of the session that the hello resumes, 0 if there is none, or -errno. */
static int64_t resume(struct daemon *daemon, const struct identity *identity,
                      const struct json *hello, bool *had_files, struct error *err)
{
    const char *token = json_get_string(hello, "resume");
    int64_t id =
        token ? audit_resume_session(daemon->audit, token, identity->uid, had_files, err) : 0;
    *had_files = id > 0 ? *had_files : token != NULL;
    return id;
}

struct expiry {
    struct daemon *daemon;
    double timeout;
    struct strv kept; /* the ids of the sessions that go on */
};

static bool has_expired(void *context, int64_t session, pid_t shim, double age)
{
    struct expiry *expiry = context;
    bool shim_is_gone = shim > 0 && kill(shim, 0) < 0 && errno == ESRCH;
    bool expired = shim_is_gone || age >= expiry->timeout;
    if (expired)
        parked_remove_all(expiry->daemon, session);
    else
        strv_printf(&expiry->kept, "%" PRId64, session);
    return expired;
}

double session_expire_unresumed(struct daemon *daemon)
{
    double timeout = settings_number(daemon->config->settings, "resume_timeout");
    struct expiry expiry = {.daemon = daemon, .timeout = timeout};
    int left = audit_expire_sessions(daemon->audit, has_expired, &expiry, NULL);
    LIST_EACH (struct session, session, &daemon->sessions)
        strv_printf(&expiry.kept, "%" PRId64, session->id);
    size_t orphans = left < 0 ? 0 : parked_remove_orphans(daemon, &expiry.kept, timeout);
    strv_free(&expiry.kept);
    if (!left && !orphans)
        return 0;
    return timeout < EXPIRY_INTERVAL ? timeout / 2 + 0.1 : EXPIRY_INTERVAL;
}

static bool has_own_spec(const struct session *session)
{
    const struct config *config = session->daemon->config;
    for (size_t i = 0; i < config->profile_count; i++)
        if (spec_equal(config->profiles[i]->spec, session->profile->spec))
            return false;
    return true;
}

static void on_folder_checked(void *context, const struct folder_verdict *verdict)
{
    struct session *session = context;
    session->host_folder_check = NULL;
    mem_replace(&session->withdrawn, verdict->folder ? NULL : verdict->why_not.text);
    if (verdict->folder && !text_equal(verdict->folder, session->profile->spec->workspace_folder))
        mem_replace(&session->withdrawn, "the workspace's path now leads to another folder");
    if (!session->withdrawn) {
        json_free(session->checked_roots);
        session->checked_roots = json_copy(verdict->roots);
    }
}

/* Until the verdict comes, the session may not call. */
static void check_folder_again(struct session *session)
{
    const struct json *roots = settings_get(session->profile->settings, "workspace_roots");
    if (!session->checked_roots || json_equal(roots, session->checked_roots))
        return;
    struct error err = {"the workspace is being checked against workspace_roots; try again"};
    session->host_folder_check = host_folder_check_start(
        session->daemon, &session->identity, session->hello, on_folder_checked, session, &err);
    mem_replace(&session->withdrawn, err.text);
}

struct session *session_open(struct daemon *daemon, const struct identity *identity,
                             const struct json *hello, const struct folder_verdict *folder,
                             struct strv *warnings, struct error *err)
{
    struct profile *profile =
        resolve_profile(daemon, identity, hello, folder ? folder->folder : NULL, warnings, err);
    bool had_files = false;
    int64_t id = profile ? resume(daemon, identity, hello, &had_files, err) : -1;
    if (id < 0) {
        profile_unref(profile);
        return NULL;
    }
    struct buf token = {0};
    if (id)
        buf_add_text(&token, json_get_string(hello, "resume"));
    else
        text_add_random(&token, 16);

    struct session *session = mem_alloc(sizeof *session);
    *session = (struct session){
        .daemon = daemon,
        .id = id,
        .token = buf_take(&token),
        .identity = *identity,
        .hello = json_copy(hello),
        .profile = profile,
        .checked_roots = folder ? json_copy(folder->roots) : NULL,
        .settle = timer_new(daemon->site.loop, on_settle, session),
    };
    session->identity.groups =
        (gid_t *)(void *)mem_copy(identity->groups, identity->group_count * sizeof(gid_t));
    TAILQ_INIT(&session->calls);
    TAILQ_INSERT_TAIL(&daemon->sessions, session, link);
    session->executor = executor_new(session);
    check_folder_again(session); /* a reload may have come since the verdict */

    session_name_client(session, json_get(hello, "client"));
    session_record(session, NULL); /* its first call tries again, and is refused if that fails */
    if (id)
        parked_take_notices(daemon, id, &session->notices);
    if (had_files && !(id && parked_has_archive(daemon, id)))
        session_notice(
            session,
            "sandboxd was restarted, and this session's sandbox was lost: %sany contexts "
            "and files in /tmp and HOME are gone.",
            profile->spec->workspace_folder ? "" : "/workspace is empty again, and ");
    if (has_own_spec(session)) {
        workspace_start_warming(executor_workspace(session->executor));
        daemon_note_activity(daemon, 0);
    }
    return session;
}

void session_close(struct session *session, bool resumable)
{
    session->state = SESSION_DRAINING;
    session->resumable = resumable;
    call_stop_all(session, resumable ? STATUS_INTERRUPTED : STATUS_CANCELLED,
                  resumable ? SESSION_STOPPED : "The client went away");
    timer_start(session->settle, 0);
}

void session_note_call_end(struct session *session)
{
    if (session->state != SESSION_OPEN)
        timer_start(session->settle, 0);
}

void session_reload(struct session *session)
{
    struct error err;
    autostrv struct strv warnings = {0};
    struct profile *profile =
        resolve_profile(session->daemon, &session->identity, session->hello,
                        session->profile->spec->workspace_folder, &warnings, &err);
    offload_abandon(TAKE(session->host_folder_check));
    mem_replace(&session->withdrawn, profile ? NULL : err.text);
    if (!profile)
        return;
    profile_unref(session->profile);
    session->profile = profile;
    check_folder_again(session);
    workspace_follow_profile(executor_workspace(session->executor));
}

void session_name_client(struct session *session, const struct json *info)
{
    const char *name = json_get_string(info, "name");
    if (!name || session->client)
        return;
    session->client = mem_copy(name, utf8_floor(name, strlen(name), CLIENT_NAME_MAX));
    if (session->id)
        audit_name_client(session->daemon->audit, session->id, session->client, NULL);
}

void session_notice(struct session *session, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    autofree char *notice = mem_vprintf(format, args);
    va_end(args);
    if (session->notices.count < NOTICES_MAX && !strv_contains(&session->notices, notice))
        STRV_ADD(&session->notices, notice);
}

void session_notice_once(struct session *session, const char *notice)
{
    autofree char *digest = text_digest(notice);
    if (session->notices.count >= NOTICES_MAX || strv_contains(&session->told, digest))
        return;
    if (session->told.count < TOLD_MAX)
        STRV_ADD(&session->told, digest);
    session_notice(session, "%s", notice);
}

static struct json *describe_call(const struct call *call)
{
    const struct json *subject = tool_subject(call->tool, call->arguments);
    if (json_type(subject) == JSON_ARRAY) /* the program alone: its arguments may hold secrets */
        subject = json_first(subject);
    autobuf struct buf input = {0};
    if (json_string(subject))
        redaction_add(call->session->daemon->config->redaction, &input, json_string(subject),
                      json_length(subject), 200);
    struct json *row = json_new_object();
    json_set_int(row, "run", call->run);
    json_set_string(row, "tool", call->name);
    json_set_int(row, "seconds", (int64_t)(clock_now() - call->submitted));
    json_set_string(row, "input", buf_text(&input));
    return row;
}

struct json *session_describe(const struct session *session)
{
    struct json *row = json_new_object();
    json_set_int(row, "id", session->id);
    json_set_int(row, "uid", session->identity.uid);
    json_set_int(row, "pid", session->identity.pid);
    json_set(row, "client", session->client ? json_new_string(session->client) : json_new_null());
    json_set_string(row, "profile", session->profile->name);
    json_set_string(row, "workspace", session->profile->spec->workspace_folder);
    executor_describe(session->executor, row);
    struct json *calls = json_set(row, "calls", json_new_array());
    LIST_EACH (struct call, call, &session->calls)
        if (json_length(calls) < DESCRIBED_MAX)
            json_append(calls, describe_call(call));
    return row;
}
