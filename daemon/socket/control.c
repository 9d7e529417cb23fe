#include "daemon/socket/control.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/call/call.h"
#include "daemon/env/audit_child.h"
#include "daemon/kb/knowledge.h"
#include "daemon/run/egress_consent.h"
#include "daemon/session/approvals.h"
#include "daemon/socket/control_network.h"
#include "daemon/socket/control_processes.h"
#include "daemon/socket/control_servers.h"
#include "daemon/socket/control_workspaces.h"
#include "daemon/socket/shutdown.h"
#include "db/audit_format.h"
#include "proto/hello.h"

#define READERS_MAX 4 /* of one uid */

struct control {
    TAILQ_ENTRY(control) link;
    struct control_target *target;
    struct env *env;
    const struct services *services;
    const struct identity *identity;
    struct control_sink *sink;

    struct child *reader;    /* runs an audit query, and writes to the connection */
    struct inquiry *inquiry; /* of `sandboxctl servers` */
    struct workspace_listing *listing;
    struct reload_waiter reload;
    struct json *pending_id; /* of the one request that is answered later */
};

/* The one uid whose things it may see; negative for all. */
static int64_t visible_uid(const struct control *control)
{
    return identity_is_admin(control->identity) ? -1 : (int64_t)control->identity->uid;
}

static bool can_see(const struct control *control, const struct session *session)
{
    return identity_is_admin(control->identity) || session->identity.uid == control->identity->uid;
}

static struct json *visible_pools(const struct control *control)
{
    autojson struct json *all = pool_describe(control->target->sessions->workspaces->pool);
    struct json *visible = json_new_array();
    JSON_FOREACH (row, all)
        if (identity_is_admin(control->identity) ||
            config_profile(control->env->config, json_get_string(row, "profile"), control->identity,
                           NULL))
            json_append(visible, json_copy(row));
    return visible;
}

static struct json *status(struct control *control, const struct json *params, struct error *err)
{
    const struct env *env = control->env;
    int64_t sessions = 0;
    int64_t running = 0;
    LIST_EACH (struct session, session, &control->target->sessions->all) {
        autojson struct json *row = can_see(control, session) ? session_describe(session) : NULL;
        sessions += row && session->state != SESSION_ENDED;
        running += (int64_t)json_length(json_get(row, "running"));
    }
    autofree char *database = mem_printf("%s/" AUDIT_FILE, env->state_folder);

    struct json *reply = json_new_object();
    json_set_int(reply, "pid", getpid());
    json_set_int(reply, "uid", geteuid());
    json_set_string(reply, "version", VERSION);
    json_set_string(reply, "socket", env->socket_path);
    json_set_string(reply, "config", env->config->path);
    json_set_string(reply, "database", database);
    json_set_bool(reply, "has_redact_patterns",
                  json_length(settings_get(env->config->settings, "audit.redact")) > 0);
    json_set_string(reply, "enforcement",
                    enforcement_of_host(&env->pool_env, env->config->profiles[0]->spec).text);
    json_set_string(reply, "no_cgroups", env->pool_env.no_cgroups);
    json_set_int(reply, "sessions", sessions);
    json_set_int(reply, "running", running);
    json_set_int(reply, "sandboxes",
                 (int64_t)pool_count(control->target->sessions->workspaces->pool));
    json_set(reply, "pools", visible_pools(control));
    return reply;
}

static struct json *sessions(struct control *control, const struct json *params, struct error *err)
{
    struct json *rows = json_new_array();
    LIST_EACH (struct session, session, &control->target->sessions->all)
        if (can_see(control, session) && session->state == SESSION_OPEN)
            json_set(json_append(rows, session_describe(session)), "background",
                     control_processes_long_lived(session->workspace));
    return rows;
}

static struct json *processes(struct control *control, const struct json *params, struct error *err)
{
    struct json *rows = json_new_array();
    LIST_EACH (struct session, session, &control->target->sessions->all)
        if (can_see(control, session))
            control_processes_list(session, rows);
    return rows;
}

static struct json *kill_runs(struct control *control, const struct json *params, struct error *err)
{
    int64_t run = json_get_int(params, "run", 0);
    int64_t id = json_get_int(params, "session", 0);
    autofree char *reason =
        mem_printf("Killed by uid %u with sandboxctl kill", control->identity->uid);
    autojson struct json *killed = json_new_array();
    LIST_EACH (struct session, session, &control->target->sessions->all) {
        struct call *found = NULL;
        bool whole = id && session->id == id;
        if (!can_see(control, session))
            continue;
        LIST_EACH (struct call, call, &session->calls) {
            if (call_can_stop(call) && (whole || call->run == run)) {
                json_append(killed, json_new_int(call->run));
                found = call;
            }
        }
        if (whole)
            call_stop_all(&session->calls, STATUS_CANCELLED, reason);
        else if (found)
            call_stop(found, STATUS_CANCELLED, reason);
        if (whole || found)
            return TAKE(killed);
    }
    error_set(err, ENOENT,
              "%s %" PRId64 " is not running; `sandboxctl sessions` and `ps` show what is",
              id ? "session" : "run", id ? id : run);
    return NULL;
}

static void on_reader_exit(void *context, int status)
{
    struct control *control = context;
    control->reader = NULL;
    control->sink->finish(control->sink);
}

/* A child writes the rows straight to the connection, which ends with it. */
static int start_reader(struct control *control, struct json *query, struct error *err)
{
    size_t readers = 0;
    LIST_EACH (struct control, other, &control->target->connections)
        readers += other->reader && other->identity->uid == control->identity->uid;
    if (readers >= READERS_MAX || control->reader)
        return error_set(err, EBUSY, "you have %zu audit queries running; wait for one to end",
                         readers);
    autojson struct json *own =
        json_type(query) == JSON_OBJECT ? json_copy(query) : json_new_object();
    if (visible_uid(control) >= 0)
        json_set_int(own, "uid", visible_uid(control));
    autofree char *text = json_text(own);
    autostrv struct strv arguments = {0};
    STRV_ADD(&arguments, "audit", "query", text);
    control->reader = audit_child_start(control->env, &arguments, control->sink->fd, on_reader_exit,
                                        control, err);
    return control->reader ? 0 : -ECHILD;
}

static struct json *approvals(struct control *control, const struct json *params, struct error *err)
{
    return approvals_describe(control->services->approvals, visible_uid(control));
}

static struct json *decide(struct control *control, const struct json *params, struct error *err)
{
    autofree char *by = mem_printf("uid %u (sandboxctl)", control->identity->uid);
    enum approval_answer answer = !json_true(json_get(params, "approved")) ? APPROVAL_NO
                                  : json_true(json_get(params, "always"))  ? APPROVAL_WORKSPACE
                                                                           : APPROVAL_ONCE;
    int result = approvals_decide(control->services->approvals, json_get_int(params, "id", 0),
                                  visible_uid(control), answer, by, err);
    if (result < 0)
        return NULL;
    if (answer == APPROVAL_WORKSPACE)
        egress_consent_review();
    struct json *reply = json_new_object();
    json_set_bool(reply, "was_waiting", result);
    return reply;
}

static struct json *network(struct control *control, const struct json *params, struct error *err)
{
    return control_network_act(control->target->sessions, control->identity, params, err);
}

static void drop_pending(struct control *control)
{
    control_servers_free(TAKE(control->inquiry));
    control_workspaces_free(TAKE(control->listing));
    shutdown_cancel(control);
    knowledge_cancel(control->services->knowledge, control, true);
    reload_stop_waiting(&control->reload);
    json_free(TAKE(control->pending_id));
}

static void on_answered(void *context, const struct json *rows, const char *error)
{
    struct control *control = context;
    control->sink->send(control->sink,
                        error ? jsonrpc_error(control->pending_id, JSONRPC_INVALID_REQUEST, error)
                              : jsonrpc_result(control->pending_id, json_copy(rows)));
    drop_pending(control);
}

static void on_reloaded(void *context, const char *failure)
{
    struct control *control = context;
    autojson struct json *path = json_new_string(control->env->config->path);
    autofree char *words = failure ? mem_printf("the old config stays: %s", failure) : NULL;
    on_answered(control, path, words);
}

static int start_reload(struct control *control, struct json *params, struct error *err)
{
    control->reload = (struct reload_waiter){.done = on_reloaded, .context = control};
    return control->target->reload(control->target->context, &control->reload, err);
}

static int start_stop(struct control *control, struct json *params, struct error *err)
{
    struct shutdown_request request = {
        .sessions = control->target->sessions,
        .force = json_true(json_get(params, "force")),
        .stop = control->target->stop,
        .stop_context = control->target->context,
        .done = on_answered,
        .context = control,
    };
    shutdown_start(&request);
    return 0;
}

static int start_inquiry(struct control *control, struct json *params, struct error *err)
{
    struct inquiry_asker asker = {control->identity, visible_uid(control), on_answered, control};
    control->inquiry = control_servers_start(control->env, control->services, &asker, params);
    return 0;
}

static int start_listing(struct control *control, struct json *params, struct error *err)
{
    control->listing = control_workspaces_list(control->target->sessions->workspaces,
                                               visible_uid(control), on_answered, control, err);
    return control->listing ? 0 : -ECHILD;
}

static struct json *workspace(struct control *control, const struct json *params, struct error *err)
{
    uid_t own = control->identity->uid;
    uid_t uid = (uid_t)json_get_int(params, "uid", own);
    if (uid == own || identity_is_admin(control->identity))
        return control_workspaces_act(control->target->sessions->workspaces, uid, own, params, err);
    error_set(err, EPERM, "only the daemon's owner and root may name another user's workspace");
    return NULL;
}

static bool is_offered(const struct control *control, const char *tool)
{
    const struct config *config = control->env->config;
    for (size_t i = 0; i < config->profile_count; i++)
        if (profile_admits(config->profiles[i], control->identity) &&
            profile_offers(config->profiles[i], tool))
            return true;
    return false;
}

static int refuse_unknown(const struct control *control, struct error *err)
{
    return error_set(err, ENOSYS,
                     "the running daemon, sandboxd " VERSION ", cannot do that; restart it with "
                     "`%s` to use the version that is installed",
                     hello_restart_command(control->env->socket_path));
}

/* Whoever asks, root included, gets the knowledge base of their own uid. */
static int start_kb(struct control *control, struct json *params, struct error *err)
{
    const struct kb_operation *operation = operations_find(json_get_string(params, "operation"));
    const char *uri = json_get_string(json_get(params, "arguments"), "uri");
    if (!operation || json_type(json_get(params, "arguments")) != JSON_OBJECT)
        return refuse_unknown(control, err);
    if (!identity_is_admin(control->identity) && !is_offered(control, operation->tool))
        return error_set(err, EPERM, "no profile that admits uid %u lists %s in its \"tools\"",
                         control->identity->uid, operation->tool);
    if (operation->changes)
        env_event(control->env, "kb", 0, 0, "uid %u asked sandboxctl to %s %s",
                  control->identity->uid, operation->name, uri ? uri : "");
    struct knowledge_request request = {control->identity->uid, operation,
                                        json_take(params, "arguments"), on_answered, control};
    return knowledge_submit(control->services->knowledge, &request, err);
}

static const struct method {
    const char *name;
    struct json *(*serve)(struct control *control, const struct json *params, struct error *err);
    /* Instead of `serve`, for a method that answers later. A second such request replaces the
     * first. */
    int (*start)(struct control *control, struct json *params, struct error *err);
    bool admin_only;
} methods[] = {
    {"status", .serve = status},
    {"sessions", .serve = sessions},
    {"processes", .serve = processes},
    {"kill", .serve = kill_runs},
    {"approvals", .serve = approvals},
    {"decide", .serve = decide},
    {"network", .serve = network},
    {"reload", .start = start_reload, .admin_only = true},
    {"stop", .start = start_stop, .admin_only = true},
    {"audit", .start = start_reader},
    {"servers", .start = start_inquiry},
    {"workspaces", .start = start_listing},
    {"workspace", .serve = workspace},
    {"kb", .start = start_kb},
};

static int start(struct control *control, const struct method *method, struct json *message,
                 struct error *err)
{
    drop_pending(control);
    int result = method->start(control, json_edit(message, "params"), err);
    if (result == 0)
        control->pending_id = json_copy(jsonrpc_id(message));
    return result;
}

void control_receive(struct control *control, const struct line *line)
{
    autojson struct json *message = NULL;
    json_parse(line->text, line->length, &message, NULL);
    const char *name = json_get_string(message, "method");
    const struct method *method = NULL;
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        method = text_equal(name, methods[i].name) ? &methods[i] : method;

    struct error err;
    struct json *result = NULL;
    if (!method)
        refuse_unknown(control, &err);
    else if (method->admin_only && !identity_is_admin(control->identity))
        error_set(&err, EPERM, "only the daemon's owner and root may %s it", name);
    else if (method->serve)
        result = method->serve(control, json_get(message, "params"), &err);
    else if (start(control, method, message, &err) == 0)
        return;

    const struct json *id = jsonrpc_id(message);
    int code = method ? JSONRPC_INVALID_REQUEST : JSONRPC_METHOD_NOT_FOUND;
    control->sink->send(control->sink,
                        result ? jsonrpc_result(id, result) : jsonrpc_error(id, code, err.text));
}

struct control *control_new(struct control_target *target, const struct identity *identity,
                            struct control_sink *sink)
{
    struct control *control = mem_alloc(sizeof *control);
    *control = (struct control){
        .target = target,
        .env = target->sessions->env,
        .services = target->sessions->services,
        .identity = identity,
        .sink = sink,
    };
    TAILQ_INSERT_TAIL(&target->connections, control, link);
    return control;
}

void control_free(struct control *control)
{
    if (!control)
        return;
    child_abandon(control->reader);
    drop_pending(control);
    TAILQ_REMOVE(&control->target->connections, control, link);
    free(control);
}
