#include "daemon/daemon.h"

#include <errno.h>
#include <event2/event.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/timer.h"
#include "daemon/codemode/codemode.h"
#include "daemon/env/retention.h"
#include "daemon/env/systemd.h"
#include "daemon/kb/knowledge.h"
#include "daemon/net/http.h"
#include "daemon/servers/transport_sandbox.h"
#include "daemon/session/approvals.h"
#include "daemon/session/expiry.h"
#include "daemon/socket/listener.h"
#include "daemon/socket/peer.h"
#include "daemon/upstream/instances.h"
#include "daemon/workspace/disk.h"
#include "daemon/workspace/history_upkeep.h"
#include "daemon/workspace/parking_places.h"
#include "pool/cgroup_root.h"

#define SHED_DELAY                                                                                 \
    1.0 /* seconds; any sooner, and the next call would fault the same pages in again */

struct daemon {
    struct env env;
    struct registry workspaces;
    struct services services;
    struct sessions sessions;
    struct control_target control;
    struct peers peers;

    char *instance;
    struct error no_cgroups;
    struct systemd *systemd;
    struct reload *reload;
    struct warm_request **warm_requests; /* one for each profile */
    size_t warm_request_count;
    struct timer *idle;
    struct timer *quiet;
    struct timer *expiry;
    struct timer *kept_expiry;
    struct history_upkeep *history_upkeep;
    struct event *signals[3];
    size_t calls;
};

static void on_pool_event(void *context, const char *kind, const char *detail)
{
    env_event(context, kind, 0, 0, "%s", detail);
}

static void on_server_event(void *context, int64_t session, const char *detail)
{
    env_event(context, "server", session, 0, "%s", detail);
}

static void on_idle(void *context)
{
    struct daemon *daemon = context;
    if (daemon->calls == 0)
        pool_sleep(daemon->workspaces.pool);
}

static void on_quiet(void *context)
{
    mem_shed();
}

static void shed_when_quiet(struct daemon *daemon)
{
    if (!daemon->env.stopping)
        timer_start(daemon->quiet, SHED_DELAY);
}

static void on_activity(void *context, int calls)
{
    struct daemon *daemon = context;
    shed_when_quiet(daemon);
    daemon->calls += (size_t)calls;
    double timeout = settings_number(daemon->env.config->settings, "idle_timeout");
    if (timeout > 0 && daemon->calls == 0 && !daemon->env.stopping)
        timer_start(daemon->idle, timeout);
    else
        timer_stop(daemon->idle);
}

static void on_expiry(void *context)
{
    struct daemon *daemon = context;
    double wait = expiry_run(&daemon->sessions);
    if (wait > 0)
        timer_start(daemon->expiry, wait);
}

static void on_kept_expiry(void *context)
{
    struct daemon *daemon = context;
    double wait = registry_expire(&daemon->workspaces);
    if (wait > 0)
        timer_start(daemon->kept_expiry, wait);
}

static void drop_warm_requests(struct warm_request **warm_requests, size_t count)
{
    for (size_t i = 0; i < count; i++)
        pool_release_warm(warm_requests[i]);
    free(warm_requests);
}

static void apply_config(struct daemon *daemon)
{
    const struct config *config = daemon->env.config;
    struct warm_request **old = daemon->warm_requests;
    size_t old_count = daemon->warm_request_count;
    daemon->warm_request_count = config->profile_count;
    daemon->warm_requests = mem_resize(NULL, config->profile_count, sizeof(void *));
    for (size_t i = 0; i < config->profile_count; i++) {
        const struct profile *profile = config->profiles[i];
        /* A sandbox on disk has its workspace's folder mounted, so none can start ahead. */
        unsigned warm =
            profile->spec->disk ? 0 : (unsigned)settings_number(profile->settings, "warm");
        daemon->warm_requests[i] =
            pool_request_warm(daemon->workspaces.pool, profile->spec, warm, profile->name);
    }
    drop_warm_requests(old, old_count);
    pool_set_limit(daemon->workspaces.pool,
                   (size_t)settings_number(config->settings, "max_sandboxes"));
    instances_server_env(daemon->services.instances)->idle_timeout =
        settings_number(config->settings, "server_idle_timeout");
    struct error err;
    if (audit_set_durable(daemon->env.audit,
                          text_equal(settings_text(config->settings, "audit.sync"), "full"),
                          &err) < 0)
        log_error("cannot apply audit.sync: %s", err.text);
    audit_set_min_free(daemon->env.audit, (uint64_t)settings_number(config->settings, "min_free"),
                       !settings_origin(config->settings, "min_free"));
    retention_review(daemon->services.retention);
    history_upkeep_review(daemon->history_upkeep);
    registry_warm_histories(&daemon->workspaces);
    knowledge_review(daemon->services.knowledge);
    listener_open_to_others(daemon->peers.listener, config_serves(config, NULL));
    timer_start(daemon->kept_expiry, 0);
    on_activity(daemon, 0);
}

static void on_config_read(void *context, struct config *config, const char *failure)
{
    struct daemon *daemon = context;
    if (failure) {
        env_event(&daemon->env, "config", 0, 0, "reload failed, and the old config stays: %s",
                  failure);
        return;
    }
    registry_note_reload(&daemon->workspaces, config);
    config_free(daemon->env.config);
    daemon->env.config = config;
    apply_config(daemon);
    LIST_EACH (struct session, session, &daemon->sessions.all)
        session_reload(session);
    pool_renew(daemon->workspaces.pool);
    env_event(&daemon->env, "config", 0, 0, "reloaded %s", config->path);
}

/* With a bad config, the old one stays. `waiter` may be NULL. */
static int start_reload(void *context, struct reload_waiter *waiter, struct error *err)
{
    struct daemon *daemon = context;
    if (daemon->env.stopping)
        return error_set(err, ESHUTDOWN, "the daemon is stopping");
    return reload_start(daemon->reload, daemon->env.config->path, waiter, err);
}

static void on_session_end(void *context)
{
    struct daemon *daemon = context;
    shed_when_quiet(daemon);
    if (!daemon->env.stopping || !TAILQ_EMPTY(&daemon->sessions.all))
        return;
    approvals_free(TAKE(daemon->services.approvals));
    instances_release(daemon->services.instances, NULL);
    registry_close_all(&daemon->workspaces);
    pool_free(TAKE(daemon->workspaces.pool));
}

/* Nothing breaks the loop: it ends when everything has cleared up and no event is left. */
static void stop(void *context)
{
    struct daemon *daemon = context;
    if (daemon->env.stopping)
        return;
    log_info("stopping");
    daemon->env.stopping = true;
    systemd_stopping(daemon->systemd);
    listener_stop(daemon->peers.listener);
    reload_free(TAKE(daemon->reload));
    timer_stop(daemon->idle);
    timer_stop(daemon->quiet);
    timer_stop(daemon->expiry);
    timer_stop(daemon->kept_expiry);
    audit_stop_retrying(daemon->env.audit);
    retention_free(TAKE(daemon->services.retention));
    history_upkeep_free(TAKE(daemon->history_upkeep));
    knowledge_review(daemon->services.knowledge);
    for (size_t i = 0; i < COUNT_OF(daemon->signals); i++) {
        event_del(daemon->signals[i]);
        signal(event_get_signal(daemon->signals[i]), SIG_IGN);
    }
    drop_warm_requests(TAKE(daemon->warm_requests), daemon->warm_request_count);
    peers_wind_down(&daemon->peers);
    LIST_EACH (struct session, session, &daemon->sessions.all) /* those that had ended already */
        call_stop_all(&session->calls, STATUS_INTERRUPTED, SESSION_STOPPED);
    on_session_end(daemon);
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    struct error err;
    if (number != SIGHUP)
        stop(context);
    else if (start_reload(context, NULL, &err) < 0)
        log_error("cannot reload: %s", err.text);
}

static void watch_signals(struct daemon *daemon)
{
    static const int numbers[COUNT_OF(daemon->signals)] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        daemon->signals[i] = evsignal_new(daemon->env.loop, numbers[i], on_signal, daemon);
        event_add(daemon->signals[i], NULL);
    }
}

static void find_private_paths(struct daemon *daemon)
{
    autofree char *servers = paths_absolute("~/MCPs");
    paths_add_resolved(&daemon->env.pool_env.private_paths, daemon->env.socket_path);
    paths_add_resolved(&daemon->env.pool_env.private_paths, daemon->env.state_folder);
    paths_add_resolved(&daemon->env.pool_env.private_paths, daemon->env.config->path);
    paths_add_resolved(&daemon->env.pool_env.private_paths, servers);
    if (paths_variable("MCP_SERVERS_CONFIG")) {
        autofree char *named = paths_absolute(paths_variable("MCP_SERVERS_CONFIG"));
        paths_add_resolved(&daemon->env.pool_env.private_paths, named);
    }
}

static int open_cgroups(struct daemon *daemon, struct error *err)
{
    struct error why_no_scope;
    bool no_scope = cgroup_root_needs_delegation() && systemd_enter_scope(&why_no_scope) < 0;
    int result = cgroup_root_open(daemon->instance, &daemon->env.pool_env.cgroups, err);
    if (result < 0 || daemon->env.pool_env.cgroups)
        return result;
    daemon->no_cgroups = *err;
    if (no_scope)
        error_wrap(&daemon->no_cgroups, 0, "%s, and", why_no_scope.text);
    daemon->env.pool_env.no_cgroups = daemon->no_cgroups.text;
    log_warning("no cgroups, so limits fall back to rlimits: %s", daemon->no_cgroups.text);
    return 0;
}

static int open_parts(struct daemon *daemon, struct error *err)
{
    autofree char *config_path = paths_config();
    if (!(daemon->env.config = config_load(config_path, err)))
        return -EINVAL;
    if (!daemon->env.config->found && paths_variable("SANDBOXD_CONFIG"))
        log_warning("there is no %s, so the defaults apply", config_path);
    if (!(daemon->peers.listener = listener_new(&daemon->env, peers_accept, &daemon->peers, err)))
        return -EINVAL;
    if (open_cgroups(daemon, err) < 0 ||
        !(daemon->services.codemode = codemode_new(&daemon->env, err)))
        return -EINVAL;
    daemon->env.audit =
        audit_open(daemon->env.loop, daemon->env.state_folder, daemon->instance, err);
    return daemon->env.audit ? listener_start(daemon->peers.listener, err) : -EINVAL;
}

static void release(struct daemon *daemon)
{
    for (size_t i = 0; i < COUNT_OF(daemon->signals) && daemon->signals[i]; i++)
        event_free(daemon->signals[i]);
    timer_free(daemon->idle);
    timer_free(daemon->quiet);
    timer_free(daemon->expiry);
    timer_free(daemon->kept_expiry);
    systemd_free(daemon->systemd);
    instances_free(daemon->services.instances);
    knowledge_free(daemon->services.knowledge);
    http_free(daemon->env.http);
    parking_places_free(daemon->env.parking_places);
    codemode_free(daemon->services.codemode);
    audit_close(daemon->env.audit);
    cgroup_root_close(daemon->env.pool_env.cgroups);
    listener_free(daemon->peers.listener); /* last, since its lock keeps the next daemon out */
    config_free(daemon->env.config);
    event_base_free(daemon->env.loop);
    strv_free(&daemon->env.pool_env.private_paths);
    free(daemon->instance);
    free(daemon->env.socket_path);
    free(daemon->env.state_folder);
    free(daemon);
}

static void connect_parts(struct daemon *daemon)
{
    daemon->workspaces.env = &daemon->env;
    daemon->sessions = (struct sessions){
        .env = &daemon->env,
        .workspaces = &daemon->workspaces,
        .services = &daemon->services,
        .activity = on_activity,
        .ended = on_session_end,
        .context = daemon,
    };
    daemon->control = (struct control_target){
        .sessions = &daemon->sessions, .reload = start_reload, .stop = stop, .context = daemon};
    daemon->peers = (struct peers){.sessions = &daemon->sessions, .control = &daemon->control};
    TAILQ_INIT(&daemon->workspaces.all);
    TAILQ_INIT(&daemon->sessions.all);
    TAILQ_INIT(&daemon->control.connections);
    TAILQ_INIT(&daemon->peers.all);
}

struct daemon *daemon_new(struct error *err)
{
    struct event_base *loop = event_base_new();
    if (!loop) {
        error_errno(err, "cannot start the event loop");
        return NULL;
    }
    struct daemon *daemon = mem_alloc(sizeof *daemon);
    daemon->env.socket_path = paths_socket();
    daemon->env.state_folder = paths_state_folder();
    daemon->instance = text_digest(daemon->env.socket_path);
    daemon->env.loop = loop;
    daemon->env.pool_env = (struct pool_env){.loop = loop,
                                             .instance = daemon->instance,
                                             .state_folder = daemon->env.state_folder,
                                             .event = on_pool_event,
                                             .context = &daemon->env};
    daemon->idle = timer_new(loop, on_idle, daemon);
    daemon->quiet = timer_new(loop, on_quiet, NULL);
    daemon->expiry = timer_new(loop, on_expiry, daemon);
    daemon->kept_expiry = timer_new(loop, on_kept_expiry, daemon);
    connect_parts(daemon);
    if (open_parts(daemon, err) < 0) {
        release(daemon);
        return NULL;
    }
    daemon->env.parking_places = parking_places_new(&daemon->env);
    find_private_paths(daemon);
    watch_signals(daemon);
    disk_clear_leftovers(&daemon->env);
    on_expiry(daemon);
    daemon->services.retention = retention_new(&daemon->env);
    daemon->history_upkeep = history_upkeep_new(&daemon->env, &daemon->workspaces.history_cache);
    daemon->services.approvals = approvals_new(&daemon->env);
    daemon->reload = reload_new(loop, on_config_read, daemon);
    daemon->env.http = http_new(loop);
    daemon->services.knowledge = knowledge_new(&daemon->env);
    daemon->services.instances = instances_new(&(struct server_env){
        .transport = {loop, daemon->env.http, &transport_sandbox, &daemon->sessions},
        .event = on_server_event,
        .context = &daemon->env});
    daemon->workspaces.pool = pool_new(&daemon->env.pool_env);
    apply_config(daemon);
    return daemon;
}

void daemon_run(struct daemon *daemon)
{
    log_info("sandboxd " VERSION " is listening on %s", daemon->env.socket_path);
    daemon->systemd = systemd_ready(daemon->env.loop);
    event_base_dispatch(daemon->env.loop);
    release(daemon);
}
