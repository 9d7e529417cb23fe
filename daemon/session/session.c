#include "daemon/session/session.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/utf8.h"
#include "daemon/upstream/instances.h"
#include "daemon/workspace/parked.h"
#include "daemon/workspace/scheduler.h"
#include "daemon/workspace/storage_disk.h"

#define CLIENT_NAME_MAX 100
#define DESCRIBED_MAX   32 /* calls */
#define NOTICES_MAX     24
#define TOLD_MAX        1024
#define SERVER_PREFIX   "server@" /* of a kept workspace; --keep takes no "@" */

static struct profile *resolve_profile(struct env *env, const struct identity *identity,
                                       bool is_server, const struct client_hello *hello,
                                       const struct session_folders *folders, struct strv *warnings,
                                       struct error *err)
{
    const struct profile *base = config_profile(env->config, hello->profile, identity, err);
    struct profile *profile =
        base ? profile_for_session(base, hello, identity, folders, warnings, err) : NULL;
    if (profile && is_server) {
        autofree char *name = profile->kept;
        profile->kept = mem_printf(SERVER_PREFIX "%s", name);
    }
    return profile;
}

/* Whether the workspace is throwaway, and was made for this session. */
static bool owns_workspace(const struct session *session)
{
    return !session->workspace->kept && !session->member.is_visitor;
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
                                session->token,
                                session->profile->kept};
    int64_t id = audit_open_session(session->env->audit, &row, err);
    session->id = id < 0 ? 0 : id;
    if (!session->member.is_visitor)
        session->workspace->id = session->id;
    if (session->id) /* ids start again when the database is replaced */
        parked_disown(session->env, session->id);
    return id < 0 ? (int)id : 0;
}

static void record_end(struct session *session)
{
    struct env *env = session->env;
    struct error err;
    instances_release(session->services->instances, session);
    if (session->id && !session->resumable)
        parked_remove_all(env, session->id);
    else if (session->id)
        parked_save_notices(env, session->id, &session->notices);
    if (session->id && audit_end_session(env->audit, session->id, session->resumable, &err) < 0)
        log_warning("the end of a session is not on record yet: %s", err.text);
}

static void release(void *context)
{
    struct session *session = context;
    struct sessions *sessions = session->sessions;
    bool is_kept = session->workspace->kept != NULL;
    if (session->resumable && owns_workspace(session))
        storage_disk_park(session->workspace);
    registry_leave(session->workspace, &session->member, &session->notices);
    if (is_kept) /* the workspace has them now */
        strv_free(&session->notices);
    if (session->state != SESSION_ENDED)
        record_end(session);

    TAILQ_REMOVE(&sessions->all, session, link);
    timer_free(session->settle);
    profile_unref(session->profile);
    identity_free(&session->identity);
    offload_abandon(session->folder_check);
    json_free(session->checked_rules);
    client_hello_free(session->hello);
    strv_free(&session->notices);
    strv_free(&session->told);
    strv_free(&session->hosts);
    free(session->withdrawn);
    free(session->client);
    free(session->token);
    free(session);
    sessions->ended(sessions->context);
}

static bool outlives_session(const struct call *call)
{
    return call->is_background && call->session->workspace->kept && !call->session->env->stopping;
}

static bool has_only_background(const struct session *session)
{
    LIST_EACH (struct call, call, &session->calls)
        if (!outlives_session(call))
            return false;
    return !TAILQ_EMPTY(&session->calls);
}

static void on_settle(void *context)
{
    struct session *session = context;
    if (session->state == SESSION_DRAINING && has_only_background(session)) {
        session->state = SESSION_ENDED;
        registry_make_visitor(session->workspace, &session->member, &session->notices);
        record_end(session);
    }
    if (!TAILQ_EMPTY(&session->calls) || session->state == SESSION_PARKING)
        return;
    if (session->resumable && owns_workspace(session)) {
        session->state = SESSION_PARKING;
        lifecycle_park(session->workspace->lifecycle, release, session);
    } else {
        release(session);
    }
}

/* Returns the id of the session that the hello resumes, 0 if there is none, or -errno. */
static int64_t resume(struct env *env, const struct identity *identity,
                      const struct client_hello *hello, bool *had_files, struct error *err)
{
    const char *token = hello->resume;
    int64_t id = token ? audit_resume_session(env->audit, token, identity->uid, had_files, err) : 0;
    *had_files = id > 0 ? *had_files : token != NULL;
    return id;
}

static bool has_own_spec(const struct session *session)
{
    const struct config *config = session->env->config;
    for (size_t i = 0; i < config->profile_count; i++)
        if (spec_equal(config->profiles[i]->spec, session->profile->spec))
            return false;
    return true;
}

static void on_folder_checked(void *context, const struct folder_verdict *verdict)
{
    struct session *session = context;
    session->folder_check = NULL;
    const struct spec *spec = session->profile->spec;
    mem_replace(&session->withdrawn, verdict->allowed ? NULL : verdict->why_not.text);
    if (verdict->allowed && spec->session_mounts &&
        !json_equal(verdict->mounts, spec->session_mounts))
        mem_replace(&session->withdrawn, "the path of a --mount now leads to another folder");
    if (verdict->folder && !text_equal(verdict->folder, spec->workspace_folder))
        mem_replace(&session->withdrawn, "the workspace's path now leads to another folder");
    if (!session->withdrawn) {
        json_free(session->checked_rules);
        session->checked_rules = json_copy(verdict->rules);
    }
}

/* Until the verdict comes, the session may not call. */
static void check_folder_again(struct session *session)
{
    autojson struct json *rules = host_folder_check_rules(session->profile, session->hello);
    if (!session->checked_rules || json_equal(rules, session->checked_rules))
        return;
    struct error err = {"the workspace is being checked against the new config; try again"};
    session->folder_check =
        host_folder_check_start(session->env->config, &session->env->pool_env, &session->identity,
                                session->hello, on_folder_checked, session, &err);
    mem_replace(&session->withdrawn, err.text);
}

static void on_notice(struct workspace_member *member, const char *text)
{
    session_notice(CONTAINER_OF(member, struct session, member), "%s", text);
}

static void on_workspace_started(struct workspace_member *member, bool was_parked)
{
    struct session *session = CONTAINER_OF(member, struct session, member);
    audit_set_has_files(session->env->audit, session->id, true, NULL);
    if (was_parked) /* the call that woke the workspace will deliver the saved notices */
        parked_save_notices(session->env, session->id, &(struct strv){0});
}

static void on_workspace_parked(struct workspace_member *member, bool has_copy)
{
    struct session *session = CONTAINER_OF(member, struct session, member);
    parked_save_notices(session->env, session->id, &session->notices); /* in case of a crash */
    /* If nothing was saved, a resumed session has no files to miss. */
    audit_set_has_files(session->env->audit, session->id, has_copy, NULL);
}

/* Finds the workspace that a visitor joins. *workspace stays NULL for any other session, and for a
 * kept workspace that nobody is using. */
static int find_visited(const struct sessions *sessions, const struct identity *identity,
                        const struct client_hello *hello, struct workspace **workspace,
                        struct error *err)
{
    const char *profile = hello->profile ? hello->profile : "default";
    struct workspace *named =
        hello->visit ? registry_find(sessions->workspaces, identity->uid, profile, hello->keep)
                     : NULL;
    LIST_EACH (struct session, host, &sessions->all) {
        bool allowed = identity_is_owner(identity) || host->identity.uid == identity->uid;
        bool is_agent = host->state == SESSION_OPEN && !host->member.is_visitor;
        bool has_processes = host->state == SESSION_ENDED && !host->workspace->profile_is_stale;
        if (!allowed || host->is_server || !(is_agent || has_processes) ||
            !(hello->join ? host->id == hello->join : host->workspace == named))
            continue;
        if (host->withdrawn)
            return error_set(err, EPERM, "the config has changed: %s", host->withdrawn);
        *workspace = host->workspace;
        return 0;
    }
    if (!hello->join && (!hello->visit || hello->keep))
        return 0;
    return error_set(err, ENOENT,
                     "you have no live session %" PRId64 "; `sandboxctl sessions` lists them",
                     hello->join);
}

static void tell_of_restart(struct session *session, bool resumed, bool had_files)
{
    const struct workspace *workspace = session->workspace;
    if (workspace->kept) {
        if (had_files && workspace->kept->is_new)
            session_notice(session, "sandboxd was restarted, and the kept workspace was deleted "
                                    "meanwhile: its files, HOME and contexts are gone.");
        else if (had_files)
            session_notice(session, WORKSPACE_RESTARTED);
        return;
    }
    bool saved = storage_disk_unpark(workspace) ||
                 (resumed && parked_has_archive(session->env, session->id));
    if (had_files && !saved)
        session_notice(
            session,
            "sandboxd was restarted, and this session's sandbox was lost: %sany contexts "
            "and files in /tmp and HOME are gone.",
            session->profile->spec->workspace_folder ? "" : "/workspace is empty again, and ");
}

static struct session *open_session(struct sessions *sessions, const struct identity *identity,
                                    bool is_server, const struct client_hello *hello,
                                    const struct folder_verdict *folder, struct strv *warnings,
                                    struct error *err)
{
    struct env *env = sessions->env;
    struct workspace *workspace = NULL;
    if (find_visited(sessions, identity, hello, &workspace, err) < 0)
        return NULL;
    struct session_folders folders = {0};
    if (folder)
        folders = (struct session_folders){folder->folder, folder->inode, folder->mounts};
    struct profile *profile =
        workspace ? profile_ref(workspace->profile)
                  : resolve_profile(env, identity, is_server, hello, &folders, warnings, err);
    if (profile && profile->kept && !workspace &&
        !(workspace = registry_open_kept(sessions->workspaces, profile, identity->uid, hello,
                                         warnings, err)))
        profile_unref(TAKE(profile));
    bool had_files = false;
    int64_t id = profile ? resume(env, identity, hello, &had_files, err) : -1;
    if (id < 0) {
        profile_unref(profile);
        return NULL;
    }
    struct buf token = {0};
    if (id)
        buf_add_text(&token, hello->resume);
    else
        text_add_random(&token, 16);

    struct session *session = mem_alloc(sizeof *session);
    *session = (struct session){
        .sessions = sessions,
        .env = env,
        .services = sessions->services,
        .member = {.is_visitor = workspace && (hello->join || hello->visit),
                   .notice = on_notice,
                   .started = on_workspace_started,
                   .parked = on_workspace_parked},
        .id = id,
        .token = buf_take(&token),
        .identity = *identity,
        .hello = client_hello_copy(hello),
        .profile = profile,
        .checked_rules = folder ? json_copy(folder->rules) : NULL,
        .is_server = is_server,
        .settle = timer_new(env->loop, on_settle, session),
    };
    session->identity.groups =
        (gid_t *)(void *)mem_copy(identity->groups, identity->group_count * sizeof(gid_t));
    TAILQ_INIT(&session->calls);
    TAILQ_INSERT_TAIL(&sessions->all, session, link);
    session->workspace =
        workspace ? workspace
                  : registry_open_throwaway(sessions->workspaces, profile, id, session->token);
    registry_join(session->workspace, &session->member);
    check_folder_again(session); /* a reload may have come since the verdict */

    session_name_client(session, hello->client);
    session_record(session, NULL); /* its first call tries again, and is refused if that fails */
    if (id)
        parked_take_notices(env, id, &session->notices);
    if (!session->member.is_visitor)
        tell_of_restart(session, id != 0, had_files);
    if (session->workspace->lease)
        audit_set_has_files(env->audit, session->id, true, NULL);
    if (owns_workspace(session) && has_own_spec(session)) {
        lifecycle_start_warming(session->workspace->lifecycle);
        sessions->activity(sessions->context, 0);
    }
    if (profile->spec->workspace_folder && !session->member.is_visitor && !hello->resume)
        registry_warm_project(sessions->workspaces, session->workspace);
    return session;
}

struct session *session_open(struct sessions *sessions, const struct identity *identity,
                             const struct client_hello *hello, const struct folder_verdict *folder,
                             struct strv *warnings, struct error *err)
{
    return open_session(sessions, identity, false, hello, folder, warnings, err);
}

struct session *session_open_for_server(struct sessions *sessions, const struct identity *identity,
                                        const struct client_hello *hello,
                                        const struct folder_verdict *folder, struct error *err)
{
    autostrv struct strv warnings = {0};
    return open_session(sessions, identity, true, hello, folder, &warnings, err);
}

void session_close(struct session *session, bool resumable)
{
    session->state = SESSION_DRAINING;
    session->resumable = resumable;
    session->workspace->closing |= owns_workspace(session);
    /* Newest first, so that no queued call starts in the place of one that was just stopped. */
    for (struct call *call = TAILQ_LAST(&session->calls, call_list); call;
         call = TAILQ_PREV(call, call_list, link))
        if (!outlives_session(call))
            call_stop(call, resumable ? STATUS_INTERRUPTED : STATUS_CANCELLED,
                      resumable ? SESSION_STOPPED : "The client went away");
    if (owns_workspace(session))
        workspace_stop_long_lived(session->workspace, "the workspace's session ended");
    timer_start(session->settle, 0);
}

/* A server that only waits for calls must not keep the pool awake. */
static void note_activity(const struct session *session, int calls)
{
    session->sessions->activity(session->sessions->context, session->is_server ? 0 : calls);
}

void session_add_call(struct session *session, struct call *call)
{
    TAILQ_INSERT_TAIL(&session->calls, call, link);
    note_activity(session, +1);
}

void session_remove_call(struct session *session, struct call *call)
{
    TAILQ_REMOVE(&session->calls, call, link);
    note_activity(session, -1);
    if (session->state != SESSION_OPEN)
        timer_start(session->settle, 0);
}

/* A visitor is short-lived, and has a profile that is not its own to work out again. */
static void withdraw_visitor(struct session *session)
{
    mem_replace(&session->withdrawn, "it was reloaded during this command; run that again");
}

/* Of the sessions that share a sandbox, the first decides its settings. A later one may have looser
 * limits, and a reload that changes nothing for it must not replace the sandbox. */
static bool decides_sandbox(const struct session *session, const struct profile *next)
{
    const struct workspace *workspace = session->workspace;
    LIST_EACH (struct session, other, &session->sessions->all) {
        if (other == session)
            break;
        if (other->workspace == workspace && !other->member.is_visitor &&
            (!other->withdrawn || other->folder_check))
            return false;
    }
    return !spec_equal(session->profile->spec, next->spec) ||
           spec_equal(workspace->profile->spec, next->spec);
}

void session_reload(struct session *session)
{
    if (session->state == SESSION_ENDED)
        return;
    if (session->member.is_visitor) {
        withdraw_visitor(session);
        return;
    }
    struct error err;
    autostrv struct strv warnings = {0};
    const struct spec *spec = session->profile->spec;
    struct session_folders folders = {spec->workspace_folder, spec_text(spec, "workspace_inode"),
                                      spec->session_mounts};
    struct profile *profile = resolve_profile(session->env, &session->identity, session->is_server,
                                              session->hello, &folders, &warnings, &err);
    if (profile && !text_equal(profile->kept, session->profile->kept)) {
        error_set(&err, ESTALE, "the profile's \"keep\" is different; start a new session");
        profile_unref(TAKE(profile));
    }
    /* Also one that is still queued, which would start with the hosts of the old profile. */
    if (session->is_server && !(profile && profile_equal(profile, session->profile)))
        call_stop_all(&session->calls, STATUS_CANCELLED,
                      "Stopped because a reload of the config changed its profile");
    offload_abandon(TAKE(session->folder_check));
    mem_replace(&session->withdrawn, profile ? NULL : err.text);
    if (!profile)
        return;
    if (decides_sandbox(session, profile))
        lifecycle_set_profile(session->workspace->lifecycle, profile);
    profile_unref(session->profile);
    session->profile = profile;
    check_folder_again(session);
}

void session_name_client(struct session *session, const struct json *info)
{
    const char *name = json_get_string(info, "name");
    if (!name || session->client)
        return;
    session->client = mem_copy(name, utf8_floor(name, strlen(name), CLIENT_NAME_MAX));
    if (session->id)
        audit_name_client(session->env->audit, session->id, session->client, NULL);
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
        redaction_add(call->session->env->config->redaction, &input, json_string(subject),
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
    json_set_string(row, "kept", session->profile->kept);
    scheduler_describe(session->workspace, row);
    struct json *calls = json_set(row, "calls", json_new_array());
    LIST_EACH (struct call, call, &session->calls)
        if (json_length(calls) < DESCRIBED_MAX)
            json_append(calls, describe_call(call));
    return row;
}
