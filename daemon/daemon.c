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
#include "base/work_queue.h"
#include "daemon/env/retention.h"
#include "daemon/env/systemd.h"
#include "daemon/kb/knowledge.h"
#include "daemon/net/http.h"
#include "daemon/session/approvals.h"
#include "daemon/session/session.h"
#include "daemon/socket/listener.h"
#include "daemon/socket/peer.h"
#include "daemon/upstream/instances.h"
#include "pool/cgroup_root.h"

#define EVENT_MAX  (4 * KIB)
#define SHED_DELAY 1.0 /* seconds; sooner, the next call would fault the same pages in again */

int daemon_event(struct daemon *daemon, const char *kind, int64_t session, int64_t run,
                 const char *format, ...)
{
    va_list args;
    va_start(args, format);
    autofree char *words = mem_vprintf(format, args);
    va_end(args);
    autobuf struct buf detail = {0};
    redaction_add(daemon->config->redaction, &detail, words, strlen(words), EVENT_MAX);

    struct error err;
    log_write(LOG_LEVEL_INFO, &(struct log_fields){session, run, NULL}, "%s", buf_text(&detail));
    int result = audit_add_event(daemon->audit, kind, session, run, buf_text(&detail), &err);
    if (result < 0)
        log_warning("that event is not on record yet: %s", err.text);
    return result;
}

static void on_site_event(void *context, const char *kind, const char *detail)
{
    daemon_event(context, kind, 0, 0, "%s", detail);
}

static void on_server_event(void *context, int64_t session, const char *detail)
{
    daemon_event(context, "server", session, 0, "%s", detail);
}

static void on_idle(void *context)
{
    struct daemon *daemon = context;
    if (daemon->calls == 0)
        pool_sleep(daemon->pool);
}

static void on_quiet(void *context)
{
    mem_shed();
}

static void shed_when_quiet(struct daemon *daemon)
{
    if (!daemon->stopping)
        timer_start(daemon->quiet, SHED_DELAY);
}

void daemon_note_activity(struct daemon *daemon, int calls)
{
    shed_when_quiet(daemon);
    daemon->calls += (size_t)calls;
    double timeout = settings_number(daemon->config->settings, "idle_timeout");
    if (timeout > 0 && daemon->calls == 0 && !daemon->stopping)
        timer_start(daemon->idle, timeout);
    else
        timer_stop(daemon->idle);
}

static void on_expiry(void *context)
{
    struct daemon *daemon = context;
    double wait = session_expire_unresumed(daemon);
    if (wait > 0)
        timer_start(daemon->expiry, wait);
}

static void drop_warm_requests(struct warm_request **warm_requests, size_t count)
{
    for (size_t i = 0; i < count; i++)
        pool_release_warm(warm_requests[i]);
    free(warm_requests);
}

static void apply_config(struct daemon *daemon)
{
    const struct config *config = daemon->config;
    struct warm_request **old = daemon->warm_requests;
    size_t old_count = daemon->warm_request_count;
    daemon->warm_request_count = config->profile_count;
    daemon->warm_requests = mem_resize(NULL, config->profile_count, sizeof(void *));
    for (size_t i = 0; i < config->profile_count; i++) {
        const struct profile *profile = config->profiles[i];
        unsigned warm = (unsigned)settings_number(profile->settings, "warm");
        daemon->warm_requests[i] =
            pool_request_warm(daemon->pool, profile->spec, warm, profile->name);
    }
    drop_warm_requests(old, old_count);
    pool_set_limit(daemon->pool, (size_t)settings_number(config->settings, "max_sandboxes"));
    instances_site(daemon->instances)->idle_timeout =
        settings_number(config->settings, "server_idle_timeout");
    struct error err;
    if (audit_set_durable(daemon->audit,
                          text_equal(settings_text(config->settings, "audit.sync"), "full"),
                          &err) < 0)
        log_error("cannot apply audit.sync: %s", err.text);
    audit_set_min_free(daemon->audit, (uint64_t)settings_number(config->settings, "min_free"),
                       !settings_origin(config->settings, "min_free"));
    retention_review(daemon->retention);
    knowledge_review(daemon->knowledge);
    listener_open_to_others(daemon->listener, config_serves(config, NULL));
    daemon_note_activity(daemon, 0);
}

static void on_config_read(void *context, struct config *config, const char *failure)
{
    struct daemon *daemon = context;
    if (failure) {
        daemon_event(daemon, "config", 0, 0, "reload failed, and the old config stays: %s",
                     failure);
        return;
    }
    config_free(daemon->config);
    daemon->config = config;
    apply_config(daemon);
    LIST_EACH (struct session, session, &daemon->sessions)
        session_reload(session);
    pool_renew(daemon->pool);
    daemon_event(daemon, "config", 0, 0, "reloaded %s", config->path);
}

int daemon_reload(struct daemon *daemon, struct reload_waiter *waiter, struct error *err)
{
    if (daemon->stopping)
        return error_set(err, ESHUTDOWN, "the daemon is stopping");
    return reload_start(daemon->reload, daemon->config->path, waiter, err);
}

void daemon_note_session_end(struct daemon *daemon)
{
    shed_when_quiet(daemon);
    if (!daemon->stopping || !TAILQ_EMPTY(&daemon->sessions))
        return;
    approvals_free(TAKE(daemon->approvals));
    instances_dismiss(daemon->instances, NULL);
    pool_free(TAKE(daemon->pool));
}

/* Nothing breaks the loop: it ends when everything has cleared up and no event is left. */
void daemon_stop(struct daemon *daemon)
{
    if (daemon->stopping)
        return;
    log_info("stopping");
    daemon->stopping = true;
    systemd_stopping(daemon->systemd);
    listener_stop(daemon->listener);
    reload_free(TAKE(daemon->reload));
    timer_stop(daemon->idle);
    timer_stop(daemon->quiet);
    timer_stop(daemon->expiry);
    audit_stop_retrying(daemon->audit);
    retention_free(TAKE(daemon->retention));
    knowledge_review(daemon->knowledge);
    for (size_t i = 0; i < COUNT_OF(daemon->signals); i++) {
        event_del(daemon->signals[i]);
        signal(event_get_signal(daemon->signals[i]), SIG_IGN);
    }
    drop_warm_requests(TAKE(daemon->warm_requests), daemon->warm_request_count);
    LIST_EACH (struct peer, peer, &daemon->peers)
        peer_wind_down(peer);
    daemon_note_session_end(daemon);
}

static void on_signal(evutil_socket_t number, short what, void *context)
{
    struct error err;
    if (number != SIGHUP)
        daemon_stop(context);
    else if (daemon_reload(context, NULL, &err) < 0)
        log_error("cannot reload: %s", err.text);
}

static void watch_signals(struct daemon *daemon)
{
    static const int numbers[COUNT_OF(daemon->signals)] = {SIGTERM, SIGINT, SIGHUP};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        daemon->signals[i] = evsignal_new(daemon->site.loop, numbers[i], on_signal, daemon);
        event_add(daemon->signals[i], NULL);
    }
}

static void find_secrets(struct daemon *daemon)
{
    autofree char *servers = paths_absolute("~/MCPs");
    paths_add_resolved(&daemon->site.private_paths, daemon->socket_path);
    paths_add_resolved(&daemon->site.private_paths, daemon->state_folder);
    paths_add_resolved(&daemon->site.private_paths, daemon->config->path);
    paths_add_resolved(&daemon->site.private_paths, servers);
    if (paths_variable("MCP_SERVERS_CONFIG")) {
        autofree char *named = paths_absolute(paths_variable("MCP_SERVERS_CONFIG"));
        paths_add_resolved(&daemon->site.private_paths, named);
    }
}

static int open_cgroups(struct daemon *daemon, struct error *err)
{
    struct error why_no_scope;
    bool no_scope = cgroup_root_needs_delegation() && systemd_enter_scope(&why_no_scope) < 0;
    int result = cgroup_root_open(daemon->instance, &daemon->site.cgroups, err);
    if (result < 0 || daemon->site.cgroups)
        return result;
    daemon->no_cgroups = *err;
    if (no_scope)
        error_wrap(&daemon->no_cgroups, 0, "%s, and", why_no_scope.text);
    daemon->site.no_cgroups = daemon->no_cgroups.text;
    log_warning("no cgroups, so limits fall back to rlimits: %s", daemon->no_cgroups.text);
    return 0;
}

static int open_parts(struct daemon *daemon, struct error *err)
{
    autofree char *config_path = paths_config();
    if (!(daemon->config = config_load(config_path, err)))
        return -EINVAL;
    if (!daemon->config->found && paths_variable("SANDBOXD_CONFIG"))
        log_warning("there is no %s, so the defaults apply", config_path);
    if (!(daemon->listener = listener_new(daemon, err)))
        return -EINVAL;
    if (open_cgroups(daemon, err) < 0 ||
        !(daemon->work_queue = work_queue_new(daemon->site.loop, err)))
        return -EINVAL;
    daemon->audit = audit_open(daemon->site.loop, daemon->state_folder, daemon->instance, err);
    return daemon->audit ? listener_start(daemon->listener, err) : -EINVAL;
}

static void release(struct daemon *daemon)
{
    for (size_t i = 0; i < COUNT_OF(daemon->signals) && daemon->signals[i]; i++)
        event_free(daemon->signals[i]);
    timer_free(daemon->idle);
    timer_free(daemon->quiet);
    timer_free(daemon->expiry);
    systemd_free(daemon->systemd);
    instances_free(daemon->instances);
    knowledge_free(daemon->knowledge);
    http_free(daemon->http);
    work_queue_free(daemon->work_queue);
    sqlite3_close(daemon->tool_index);
    sqlite3_close(daemon->saved_tools);
    audit_close(daemon->audit);
    cgroup_root_close(daemon->site.cgroups);
    listener_free(daemon->listener); /* its lock goes last, so a successor finds all of it done */
    config_free(daemon->config);
    event_base_free(daemon->site.loop);
    strv_free(&daemon->site.private_paths);
    free(daemon->instance);
    free(daemon->socket_path);
    free(daemon->state_folder);
    free(daemon);
}

struct daemon *daemon_new(struct error *err)
{
    struct event_base *loop = event_base_new();
    if (!loop) {
        error_errno(err, "cannot start the event loop");
        return NULL;
    }
    struct daemon *daemon = mem_alloc(sizeof *daemon);
    daemon->socket_path = paths_socket();
    daemon->state_folder = paths_state_folder();
    daemon->instance = text_digest(daemon->socket_path);
    daemon->site = (struct site){loop, daemon->instance, .event = on_site_event, .context = daemon};
    daemon->idle = timer_new(loop, on_idle, daemon);
    daemon->quiet = timer_new(loop, on_quiet, NULL);
    daemon->expiry = timer_new(loop, on_expiry, daemon);
    TAILQ_INIT(&daemon->peers);
    TAILQ_INIT(&daemon->sessions);
    if (open_parts(daemon, err) < 0) {
        release(daemon);
        return NULL;
    }
    find_secrets(daemon);
    watch_signals(daemon);
    on_expiry(daemon);
    daemon->retention = retention_new(daemon);
    daemon->approvals = approvals_new(daemon);
    daemon->reload = reload_new(loop, on_config_read, daemon);
    daemon->http = http_new(loop);
    daemon->knowledge = knowledge_new(daemon);
    daemon->instances =
        instances_new(&(struct server_site){loop, daemon->http, on_server_event, daemon});
    daemon->pool = pool_new(&daemon->site);
    apply_config(daemon);
    return daemon;
}

void daemon_run(struct daemon *daemon)
{
    log_info("sandboxd " VERSION " is listening on %s", daemon->socket_path);
    daemon->systemd = systemd_ready(daemon->site.loop);
    event_base_dispatch(daemon->site.loop);
    release(daemon);
}
