#include "daemon/run/egress.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "base/units.h"
#include "daemon/net/dial.h"
#include "daemon/net/http.h"
#include "daemon/net/tunnel.h"
#include "daemon/run/egress_consent.h"
#include "daemon/run/egress_service.h"
#include "pool/job.h"

#define DAEMON_IS_FULL "the daemon has too many connections open; try again shortly"
#define NO_FIGURE      (-1)
#define NOTICES_MAX                                                                                \
    4 /* breaches reported to the agent after the first; only the first is recorded */

struct connection {
    TAILQ_ENTRY(connection) link;
    struct egress *egress;
    int64_t id;               /* the guest's */
    char *name;               /* host:port */
    struct destination place; /* zeroed if it is not valid */
    struct address address;
    bool has_address;
    bool is_recorded;
    struct allowlist *allowlist;    /* the one that its dial uses */
    struct dial *dial;              /* it waits for the user while it has neither this */
    struct tunnel *tunnel;          /* nor this */
    struct egress_service *service; /* at the other end of its tunnel, or NULL */
    uint64_t sent;
    uint64_t received;
};

struct egress {
    struct call *call;
    struct job *job;
    struct consents *consents;
    TAILQ_HEAD(, connection) connections;
    size_t open;
    uint64_t asked;
    uint64_t traffic;
    struct breaches breaches;
    struct strv told; /* the words of each */
};

static size_t open_in_daemon;

static double limit(const struct egress *egress, const char *name)
{
    return settings_number(egress->call->profile->settings, name);
}

static void tell(const struct egress *egress, int64_t id, const char *key, struct json *value)
{
    autojson struct json *message = json_new_object();
    json_set_int(message, "id", id);
    json_set(message, key, value);
    job_inbound(egress->job, message, NULL, 0);
}

static void tell_failure(const struct egress *egress, int64_t id, enum http_status status,
                         const char *reason)
{
    struct json *failure = json_new_object();
    json_set_int(failure, "status", status);
    json_set_string(failure, "reason", reason);
    tell(egress, id, "failure", failure);
}

static void record(const struct connection *connection, const char *outcome, const char *words)
{
    const struct call *call = connection->egress->call;
    if (!connection->is_recorded)
        return;
    struct address_text address = address_format(&connection->address);
    struct audit_connection row = {
        .host = connection->place.port ? connection->place.host : NULL,
        .port = connection->place.port,
        .address = connection->has_address ? address.text : NULL,
        .outcome = outcome,
        .sent = connection->sent,
        .received = connection->received,
    };
    audit_add_connection(call->session->env->audit, call->run, &row);
    env_event(call->session->env, "network", call->session->id, call->run, "%s", words);
}

PRINTF(3, 4)
static struct breach breach_of(double most, double observed, const char *format, ...)
{
    struct breach breach = {BREACH_NETWORK, BREACH_BY_DAEMON, most, observed, .shared = false};
    va_list args;
    va_start(args, format);
    vsnprintf(breach.detail, sizeof breach.detail, format, args);
    va_end(args);
    return breach;
}

static void note(struct egress *egress, const struct breach *breach)
{
    breach_add(&egress->breaches, breach);
    if (egress->told.count <= NOTICES_MAX && !strv_contains(&egress->told, breach->detail))
        STRV_ADD(&egress->told, breach->detail);
}

static void forget(struct connection *connection)
{
    TAILQ_REMOVE(&connection->egress->connections, connection, link);
    connection->egress->open--;
    open_in_daemon--;
    dial_cancel(connection->dial);
    egress_service_free(connection->service);
    tunnel_free(connection->tunnel);
    allowlist_free(connection->allowlist);
    free(connection->name);
    free(connection);
}

static void fail(struct connection *connection, const char *why)
{
    autofree char *words = mem_printf("%s cannot be reached: %s", connection->name, why);
    tell_failure(connection->egress, connection->id, HTTP_BAD_GATEWAY, words);
    record(connection, "failed", words);
    forget(connection);
}

static void refuse(struct connection *connection, const char *outcome, struct breach breach)
{
    note(connection->egress, &breach);
    tell_failure(connection->egress, connection->id, HTTP_FORBIDDEN, breach.detail);
    record(connection, outcome, breach.detail);
    forget(connection);
}

/* `outcome` and `remark` are for the record. The remark may be empty. */
static void hang_up(struct connection *connection, const char *outcome, const char *remark)
{
    const struct egress_service *service = connection->service;
    if (service) {
        connection->has_address = egress_service_address(service, &connection->address);
        outcome = egress_service_outcome(service) ? egress_service_outcome(service) : outcome;
    }
    autofree char *words =
        connection->tunnel
            ? mem_printf("%s at %s: sent %" PRIu64 " bytes, received %" PRIu64 " bytes%s",
                         connection->name,
                         service ? connection->place.host
                                 : address_format(&connection->address).text,
                         connection->sent, connection->received, remark)
            : mem_printf("%s was given up before it answered", connection->name);
    record(connection, connection->tunnel ? outcome : "abandoned", words);
    forget(connection);
}

static void reset(struct connection *connection, const char *outcome, const char *remark)
{
    tell(connection->egress, connection->id, "reset", json_new_bool(true));
    hang_up(connection, outcome, remark);
}

static struct breach traffic_breach(const struct egress *egress, const char *name)
{
    double most = limit(egress, "limits.traffic");
    return breach_of(most, (double)egress->traffic,
                     "%.150s was cut off: one call may send and receive %s. Transfer less at a "
                     "time, or raise limits.traffic.",
                     name, units_size((uint64_t)most).text);
}

/* Returns false, having closed the connection, if these bytes would pass the run's limit. */
static bool charge(struct connection *connection, uint64_t *counter, size_t length)
{
    struct egress *egress = connection->egress;
    egress->traffic += length;
    if ((double)egress->traffic <= limit(egress, "limits.traffic")) {
        *counter += length;
        return true;
    }
    struct breach breach = traffic_breach(egress, connection->name);
    note(egress, &breach);
    reset(connection, "cut", "; cut off at limits.traffic");
    return false;
}

static void on_data(void *context, const char *data, size_t length)
{
    struct connection *connection = context;
    if (!charge(connection, &connection->received, length))
        return;
    autojson struct json *message = json_new_object();
    json_set_int(message, "id", connection->id);
    job_inbound(connection->egress->job, message, data, length);
}

static void on_acknowledge(void *context, size_t length)
{
    struct connection *connection = context;
    tell(connection->egress, connection->id, "ack", json_new_int((int64_t)length));
}

static void on_ended(void *context)
{
    struct connection *connection = context;
    tell(connection->egress, connection->id, "end", json_new_bool(true));
}

static void on_closed(void *context, bool broken)
{
    if (broken)
        reset(context, "broken", "; broken off by the other side");
    else
        hang_up(context, "connected", "");
}

static void open_tunnel(struct connection *connection, int fd)
{
    static const struct tunnel_handlers handlers = {
        .data = on_data, .acknowledge = on_acknowledge, .ended = on_ended, .closed = on_closed};
    struct event_base *loop = connection->egress->call->session->env->loop;
    connection->tunnel = tunnel_new(loop, fd, &handlers, connection);
}

static void on_dialled(void *context, const struct dial_outcome *outcome)
{
    struct connection *connection = context;
    struct egress *egress = connection->egress;
    connection->dial = NULL;
    connection->address = outcome->address;
    connection->has_address = outcome->fd >= 0 || outcome->refused;
    if (outcome->fd >= 0) {
        open_tunnel(connection, outcome->fd);
        tell(egress, connection->id, "opened", json_new_bool(true));
        return;
    }
    if (outcome->refused) {
        autofree char *entry =
            allowlist_spell(address_format(&outcome->address).text, connection->place.port);
        refuse(connection, "refused",
               breach_of(NO_FIGURE, NO_FIGURE,
                         "%.120s was refused: it leads to %s, which is not a public address, and "
                         "is not itself in the profile's network.allow.",
                         connection->name, entry));
    } else {
        fail(connection, outcome->failure);
    }
}

static struct connection *add(struct egress *egress, int64_t id, const struct destination *place)
{
    struct connection *connection = mem_alloc(sizeof *connection);
    egress->asked++;
    *connection = (struct connection){
        .egress = egress,
        .id = id,
        .name =
            place ? allowlist_spell(place->host, place->port) : mem_strdup("an invalid host name"),
        /* Otherwise repeated requests would fill the audit. */
        .is_recorded = (double)egress->asked <= limit(egress, "limits.connections") + 1,
    };
    if (place)
        connection->place = *place;
    TAILQ_INSERT_TAIL(&egress->connections, connection, link);
    egress->open++;
    open_in_daemon++;
    return connection;
}

static void dial(struct connection *connection)
{
    struct call *call = connection->egress->call;
    connection->allowlist = egress_consent_allowlist(call);
    connection->dial = dial_start(call->session->env->loop, connection->allowlist,
                                  &connection->place, on_dialled, connection);
}

static void refuse_because(struct connection *connection, const char *outcome, const char *why)
{
    refuse(connection, outcome,
           breach_of(NO_FIGURE, NO_FIGURE, "%.200s was refused: %s", connection->name, why));
}

/* Nothing is looked up before the user's yes, since a DNS query can carry data out. */
static void seek_consent(struct connection *connection)
{
    enum approval_answer answer =
        egress_consent_seek(connection->egress->consents, &connection->place);
    if (approvals_is_yes(answer))
        dial(connection);
    else if (answer == APPROVAL_NO)
        refuse_because(connection, "denied", "the user said no.");
    else if (answer == APPROVAL_UNANSWERED)
        refuse_because(connection, "unanswered",
                       "the user did not answer in time. They can still answer with `sandboxctl "
                       "approvals`; then try again.");
    else if (answer == APPROVAL_NOT_ASKED)
        refuse_because(connection, "refused",
                       "this call can ask the user no more. Try it in another call, or have them "
                       "run `sandboxctl network allow`.");
}

static void on_consent(void *context)
{
    struct egress *egress = context;
    autofree struct allowlist *allowlist = egress_consent_allowlist(egress->call);
    LIST_EACH_SAFE (struct connection, connection, &egress->connections) {
        if (connection->service)
            continue;
        bool waits = !connection->dial && !connection->tunnel;
        bool allowed = allowlist_judge(allowlist, &connection->place) == ALLOWLIST_ALLOWED ||
                       egress_consent_is_given(egress->consents, &connection->place);
        if (waits && allowed)
            dial(connection);
        else if (waits)
            seek_consent(connection);
        else if (!allowed && connection->dial)
            refuse_because(connection, "denied", "the user no longer allows it.");
        else if (!allowed)
            reset(connection, "cut", "; cut off, as the user no longer allows it");
    }
}

/* A lookup takes two descriptors, and half of ours are kept for sandboxes and clients. */
static bool daemon_has_room(void)
{
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) == 0 && open_in_daemon <= files.rlim_cur / 4;
}

/* Returns whether the newest connection passes a limit, and then fills in `breach`. */
static bool is_over_limit(const struct egress *egress, const char *name, struct breach *breach)
{
    double in_all = limit(egress, "limits.connections");
    double at_once = limit(egress, "limits.open_connections");
    if ((double)egress->asked > in_all)
        *breach =
            breach_of(in_all, (double)egress->asked,
                      "%.150s was refused: one call may make %.0f connections, and each plain "
                      "http:// request is one. Make fewer, or raise limits.connections.",
                      name, in_all);
    else if ((double)egress->open > at_once)
        *breach = breach_of(at_once, (double)egress->open,
                            "%.150s was refused: one call may have %.0f connections open. Close "
                            "some, or raise limits.open_connections.",
                            name, at_once);
    else if ((double)egress->traffic > limit(egress, "limits.traffic"))
        *breach = traffic_breach(egress, name);
    else
        return false;
    return true;
}

/* A connection that its client or server has abandoned looks the same as a half-closed one. */
static void make_room(struct egress *egress)
{
    if ((double)egress->open < limit(egress, "limits.open_connections"))
        return;
    LIST_EACH (struct connection, connection, &egress->connections) {
        if (connection->tunnel && tunnel_is_half_closed(connection->tunnel)) {
            reset(connection, "connected", "; half closed, and dropped for another");
            return;
        }
    }
}

static void send_inside(const struct egress *egress, int64_t id, const struct destination *place)
{
    struct json *addresses = json_new_array();
    for (size_t i = 0; i < place->address_count; i++)
        json_append(addresses, json_new_string(address_format(&place->addresses[i]).text));
    tell(egress, id, "inside", addresses);
}

static void open_connection(struct egress *egress, int64_t id, const struct json *message)
{
    struct destination place;
    bool valid = allowlist_destination(json_get_string(message, "host"),
                                       json_get_int(message, "port", 0), &place);
    autofree struct allowlist *allowlist = egress_consent_allowlist(egress->call);
    enum allowlist_verdict verdict = valid ? allowlist_judge(allowlist, &place) : ALLOWLIST_REFUSED;
    if (verdict == ALLOWLIST_INSIDE) {
        send_inside(egress, id, &place);
        return;
    }
    make_room(egress);
    struct connection *connection = add(egress, id, valid ? &place : NULL);
    bool may_ask = valid && allowlist_may_be_public(&place) &&
                   json_true(settings_get(egress->call->profile->settings, "network.ask"));
    struct breach breach;
    if (verdict == ALLOWLIST_REFUSED && !may_ask)
        refuse_because(connection, "refused",
                       "it is not in the profile's network.allow. Only the user can add it there.");
    else if (is_over_limit(egress, connection->name, &breach))
        refuse(connection, "refused", breach);
    else if (!daemon_has_room())
        fail(connection, DAEMON_IS_FULL);
    else if (verdict == ALLOWLIST_REFUSED)
        seek_consent(connection);
    else
        dial(connection);
}

static void join_service(struct connection *connection, const struct json *entry)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) < 0) {
        fail(connection, strerror(errno));
        return;
    }
    open_tunnel(connection, ends[0]);
    connection->service = egress_service_new(connection->egress->call, entry, ends[1]);
    connection->place = *egress_service_place(connection->service);
}

/* The guest sends the request without waiting, so it is not told that this has opened. */
static void open_service(struct egress *egress, int64_t id, const char *name)
{
    const struct json *services = settings_get(egress->call->profile->settings, "network.services");
    const struct json *entry = name ? json_get(services, name) : NULL;
    make_room(egress);
    struct connection *connection = add(egress, id, NULL);
    autofree char *title = mem_printf("the service %s", entry ? name : "at this address");
    mem_replace(&connection->name, title);
    struct breach breach;
    if (!entry)
        refuse_because(connection, "refused", "it is not in the profile's network.services.");
    else if (is_over_limit(egress, connection->name, &breach))
        refuse(connection, "refused", breach);
    else if (!daemon_has_room())
        fail(connection, DAEMON_IS_FULL);
    else
        join_service(connection, entry);
}

static struct connection *find(const struct egress *egress, int64_t id)
{
    LIST_EACH (struct connection, connection, &egress->connections)
        if (connection->id == id)
            return connection;
    return NULL;
}

bool egress_serve(struct egress *egress, const struct json *message, const char *data,
                  size_t length)
{
    int64_t id = json_get_int(message, "id", 0);
    struct connection *connection = find(egress, id);
    if (json_get(message, "host")) {
        if (!connection)
            open_connection(egress, id, message);
        return !connection;
    }
    if (json_get(message, "service")) {
        if (!connection)
            open_service(egress, id, json_get_string(message, "service"));
        return !connection;
    }
    if (!connection) /* the guest sent this before it saw our close */
        return true;

    if (json_get(message, "reset"))
        hang_up(connection, "connected", "");
    else if (!connection->tunnel)
        return false;
    else if (json_get(message, "end"))
        tunnel_end(connection->tunnel);
    else if (json_get(message, "ack"))
        return tunnel_acknowledge(connection->tunnel, json_get_int(message, "ack", -1));
    else if (charge(connection, &connection->sent, length))
        return tunnel_write(connection->tunnel, data, length);
    return true;
}

struct egress *egress_new(struct call *call, struct job *job)
{
    struct egress *egress = mem_alloc(sizeof *egress);
    egress->call = call;
    egress->job = job;
    egress->consents = egress_consent_new(call, on_consent, egress);
    TAILQ_INIT(&egress->connections);
    return egress;
}

static void report(struct egress *egress)
{
    egress_consent_free(TAKE(egress->consents));
    struct result *result = &egress->call->result;
    if (egress->told.count) {
        breach_add(&result->breaches, &egress->breaches.items[0]);
        strv_add_all(&result->notices, (const char *const *)egress->told.items + 1);
    }
    strv_free(&egress->told);
    egress->breaches.count = 0;
}

void egress_hand_over(struct egress *egress, struct call *call)
{
    if (!egress)
        return;
    report(egress);
    egress->call = call;
    egress->consents = egress_consent_new(call, on_consent, egress);
    LIST_EACH_SAFE (struct connection, connection, &egress->connections) {
        if (connection->service)
            egress_service_hand_over(connection->service, call);
        else if (!connection->dial && !connection->tunnel)
            seek_consent(connection);
    }
}

void egress_free(struct egress *egress)
{
    if (!egress)
        return;
    LIST_EACH_SAFE (struct connection, connection, &egress->connections)
        hang_up(connection, "connected", "");
    report(egress);
    free(egress);
}
