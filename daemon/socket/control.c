#include "daemon/socket/control.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"
#include "daemon/call/call.h"
#include "daemon/env/audit_child.h"
#include "daemon/kb/knowledge.h"
#include "daemon/session/approvals.h"
#include "daemon/socket/control_servers.h"
#include "daemon/socket/shutdown.h"
#include "db/audit_format.h"
#include "proto/hello.h"

#define READERS_MAX 4 /* of one uid */

bool control_is_admin(const struct peer *peer)
{
    return identity_is_owner(&peer->identity) || peer->identity.uid == 0;
}

/* The one uid whose things it may see; negative for all. */
static int64_t visible_uid(const struct peer *peer)
{
    return control_is_admin(peer) ? -1 : (int64_t)peer->identity.uid;
}

static bool can_see(const struct peer *peer, const struct session *session)
{
    return control_is_admin(peer) || session->identity.uid == peer->identity.uid;
}

static struct json *visible_pools(const struct peer *peer)
{
    autojson struct json *all = pool_describe(peer->daemon->pool);
    struct json *visible = json_new_array();
    JSON_FOREACH (row, all)
        if (control_is_admin(peer) ||
            config_profile(peer->daemon->config, json_get_string(row, "profile"), &peer->identity,
                           NULL))
            json_append(visible, json_copy(row));
    return visible;
}

static struct json *status(struct peer *peer, const struct json *params, struct error *err)
{
    const struct daemon *daemon = peer->daemon;
    int64_t sessions = 0;
    int64_t running = 0;
    LIST_EACH (struct session, session, &daemon->sessions) {
        autojson struct json *row = can_see(peer, session) ? session_describe(session) : NULL;
        sessions += row != NULL;
        running += (int64_t)json_length(json_get(row, "running"));
    }
    autofree char *database = mem_printf("%s/" AUDIT_FILE, daemon->state_folder);

    struct json *reply = json_new_object();
    json_set_int(reply, "pid", getpid());
    json_set_int(reply, "uid", geteuid());
    json_set_string(reply, "version", VERSION);
    json_set_string(reply, "socket", daemon->socket_path);
    json_set_string(reply, "config", daemon->config->path);
    json_set_string(reply, "database", database);
    json_set_string(reply, "enforcement",
                    enforcement_of_site(&daemon->site, daemon->config->profiles[0]->spec).text);
    json_set_string(reply, "no_cgroups", daemon->site.no_cgroups);
    json_set_int(reply, "sessions", sessions);
    json_set_int(reply, "running", running);
    json_set_int(reply, "sandboxes", (int64_t)pool_count(daemon->pool));
    json_set(reply, "pools", visible_pools(peer));
    return reply;
}

static struct json *sessions(struct peer *peer, const struct json *params, struct error *err)
{
    struct json *rows = json_new_array();
    LIST_EACH (struct session, session, &peer->daemon->sessions)
        if (can_see(peer, session) && session->state == SESSION_OPEN)
            json_append(rows, session_describe(session));
    return rows;
}

static struct json *kill_runs(struct peer *peer, const struct json *params, struct error *err)
{
    int64_t run = json_get_int(params, "run", 0);
    int64_t id = json_get_int(params, "session", 0);
    autofree char *reason = mem_printf("Killed by uid %u with sandboxctl kill", peer->identity.uid);
    autojson struct json *killed = json_new_array();
    LIST_EACH (struct session, session, &peer->daemon->sessions) {
        struct call *found = NULL;
        bool whole = id && session->id == id;
        if (!can_see(peer, session))
            continue;
        LIST_EACH (struct call, call, &session->calls) {
            if (call->stop && (whole || call->run == run)) {
                json_append(killed, json_new_int(call->run));
                found = call;
            }
        }
        if (whole)
            call_stop_all(session, STATUS_CANCELLED, reason);
        else if (found)
            call_stop(found, STATUS_CANCELLED, reason);
        if (whole || found)
            return TAKE(killed);
    }
    error_set(err, ENOENT, "%s %" PRId64 " is not running; `sandboxctl sessions` shows what is",
              id ? "session" : "run", id ? id : run);
    return NULL;
}

static void on_reader_exit(void *context, int status)
{
    struct peer *peer = context;
    peer->reader = NULL;
    peer_finish(peer);
}

/* A child writes the rows straight to the connection, which ends with it. */
static int start_reader(struct peer *peer, struct json *query, struct error *err)
{
    size_t readers = 0;
    LIST_EACH (struct peer, other, &peer->daemon->peers)
        readers += other->reader && other->identity.uid == peer->identity.uid;
    if (readers >= READERS_MAX || peer->reader)
        return error_set(err, EBUSY, "you have %zu audit queries running; wait for one to end",
                         readers);
    autojson struct json *own =
        json_type(query) == JSON_OBJECT ? json_copy(query) : json_new_object();
    if (visible_uid(peer) >= 0)
        json_set_int(own, "uid", visible_uid(peer));
    autofree char *text = json_text(own);
    autostrv struct strv arguments = {0};
    STRV_ADD(&arguments, "audit", "query", text);
    peer->reader = audit_child_start(peer->daemon, &arguments, peer->fd, on_reader_exit, peer, err);
    return peer->reader ? 0 : -ECHILD;
}

static struct json *approvals(struct peer *peer, const struct json *params, struct error *err)
{
    return approvals_describe(peer->daemon->approvals, visible_uid(peer));
}

static struct json *decide(struct peer *peer, const struct json *params, struct error *err)
{
    autofree char *by = mem_printf("uid %u (sandboxctl)", peer->identity.uid);
    int result =
        approvals_decide(peer->daemon->approvals, json_get_int(params, "id", 0), visible_uid(peer),
                         json_true(json_get(params, "approved")), by, err);
    if (result < 0)
        return NULL;
    struct json *reply = json_new_object();
    json_set_bool(reply, "was_waiting", result);
    return reply;
}

void control_drop_pending(struct peer *peer)
{
    control_servers_free(TAKE(peer->inquiry));
    shutdown_cancel(peer);
    knowledge_cancel(peer->daemon->knowledge, peer, true);
    reload_stop_waiting(&peer->reload);
    json_free(TAKE(peer->pending_id));
}

static void on_answered(void *context, const struct json *rows, const char *error)
{
    struct peer *peer = context;
    peer_send(peer, error ? jsonrpc_error(peer->pending_id, JSONRPC_INVALID_REQUEST, error)
                          : jsonrpc_result(peer->pending_id, json_copy(rows)));
    control_drop_pending(peer);
}

static void on_reloaded(void *context, const char *failure)
{
    struct peer *peer = context;
    autojson struct json *path = json_new_string(peer->daemon->config->path);
    autofree char *words = failure ? mem_printf("the old config stays: %s", failure) : NULL;
    on_answered(peer, path, words);
}

static int start_reload(struct peer *peer, struct json *params, struct error *err)
{
    peer->reload = (struct reload_waiter){.done = on_reloaded, .context = peer};
    return daemon_reload(peer->daemon, &peer->reload, err);
}

static int start_stop(struct peer *peer, struct json *params, struct error *err)
{
    shutdown_start(peer->daemon, json_true(json_get(params, "force")), on_answered, peer);
    return 0;
}

static int start_inquiry(struct peer *peer, struct json *params, struct error *err)
{
    struct inquiry_asker asker = {&peer->identity, visible_uid(peer), on_answered, peer};
    peer->inquiry = control_servers_start(peer->daemon, &asker, params);
    return 0;
}

static bool is_offered(const struct peer *peer, const char *tool)
{
    const struct config *config = peer->daemon->config;
    for (size_t i = 0; i < config->profile_count; i++)
        if (profile_admits(config->profiles[i], &peer->identity) &&
            profile_offers(config->profiles[i], tool))
            return true;
    return false;
}

static int refuse_unknown(const struct peer *peer, struct error *err)
{
    return error_set(err, ENOSYS,
                     "the running daemon, sandboxd " VERSION ", cannot do that; restart it with "
                     "`%s` to use the version that is installed",
                     hello_restart_command(peer->daemon->socket_path));
}

/* Whoever asks, root included, gets the knowledge base of their own uid. */
static int start_kb(struct peer *peer, struct json *params, struct error *err)
{
    const struct kb_operation *operation = operations_find(json_get_string(params, "operation"));
    const char *uri = json_get_string(json_get(params, "arguments"), "uri");
    if (!operation || json_type(json_get(params, "arguments")) != JSON_OBJECT)
        return refuse_unknown(peer, err);
    if (!control_is_admin(peer) && !is_offered(peer, operation->tool))
        return error_set(err, EPERM, "no profile that admits uid %u lists %s in its \"tools\"",
                         peer->identity.uid, operation->tool);
    if (operation->changes)
        daemon_event(peer->daemon, "kb", 0, 0, "uid %u asked sandboxctl to %s %s",
                     peer->identity.uid, operation->name, uri ? uri : "");
    struct knowledge_request request = {peer->identity.uid, operation,
                                        json_take(params, "arguments"), on_answered, peer};
    return knowledge_submit(peer->daemon->knowledge, &request, err);
}

static const struct method {
    const char *name;
    struct json *(*serve)(struct peer *peer, const struct json *params, struct error *err);
    /* In its place, for one that is answered later. A second of those replaces the first. */
    int (*start)(struct peer *peer, struct json *params, struct error *err);
    bool admin_only;
} methods[] = {
    {"status", .serve = status},
    {"sessions", .serve = sessions},
    {"kill", .serve = kill_runs},
    {"approvals", .serve = approvals},
    {"decide", .serve = decide},
    {"reload", .start = start_reload, .admin_only = true},
    {"stop", .start = start_stop, .admin_only = true},
    {"audit", .start = start_reader},
    {"servers", .start = start_inquiry},
    {"kb", .start = start_kb},
};

static int start(struct peer *peer, const struct method *method, struct json *message,
                 struct error *err)
{
    control_drop_pending(peer);
    int result = method->start(peer, json_edit(message, "params"), err);
    if (result == 0)
        peer->pending_id = json_copy(jsonrpc_id(message));
    return result;
}

void control_receive(struct peer *peer, const struct line *line)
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
        refuse_unknown(peer, &err);
    else if (method->admin_only && !control_is_admin(peer))
        error_set(&err, EPERM, "only the daemon's owner and root may %s it", name);
    else if (method->serve)
        result = method->serve(peer, json_get(message, "params"), &err);
    else if (start(peer, method, message, &err) == 0)
        return;

    const struct json *id = jsonrpc_id(message);
    int code = method ? JSONRPC_INVALID_REQUEST : JSONRPC_METHOD_NOT_FOUND;
    peer_send(peer, result ? jsonrpc_result(id, result) : jsonrpc_error(id, code, err.text));
}
