#include "daemon/run/egress.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

#include "base/units.h"
#include "daemon/net/dial.h"
#include "daemon/net/tunnel.h"
#include "pool/job.h"

#define NO_FIGURE   (-1)
#define NOTICES_MAX 4 /* breaches told besides the first, which is the one on record */

/* What the proxy tells its client. */
enum http_status {
    HTTP_FORBIDDEN = 403,
    HTTP_BAD_GATEWAY = 502,
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct gateway *gateway;
    int64_t id; /* the guest's */
    char *name; /* host:port */
    uint16_t port;
    struct address address;
    struct dial *dial;     /* first this, */
    struct tunnel *tunnel; /* then this */
    uint64_t sent;
    uint64_t received;
};

struct gateway {
    struct call *call;
    struct job *job;
    TAILQ_HEAD(, connection) connections;
    size_t open;
    uint64_t asked;
    uint64_t traffic;
    struct breaches breaches;
    struct strv told; /* the words of each */
};

static size_t open_in_daemon;

static double limit(const struct gateway *gateway, const char *name)
{
    return settings_number(gateway->call->profile->settings, name);
}

static void tell(const struct gateway *gateway, int64_t id, const char *key, struct json *value)
{
    autojson struct json *message = json_new_object();
    json_set_int(message, "id", id);
    json_set(message, key, value);
    job_inbound(gateway->job, message, NULL, 0);
}

static void tell_failure(const struct gateway *gateway, int64_t id, enum http_status status,
                         const char *reason)
{
    struct json *failure = json_new_object();
    json_set_int(failure, "status", status);
    json_set_string(failure, "reason", reason);
    tell(gateway, id, "failure", failure);
}

static void record(const struct gateway *gateway, const char *words)
{
    const struct call *call = gateway->call;
    daemon_event(call->session->daemon, "network", call->session->id, call->run, "%s", words);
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

static void note(struct gateway *gateway, const struct breach *breach)
{
    breach_add(&gateway->breaches, breach);
    if (gateway->told.count <= NOTICES_MAX && !strv_contains(&gateway->told, breach->detail))
        STRV_ADD(&gateway->told, breach->detail);
}

static void fail(const struct gateway *gateway, int64_t id, const char *name, const char *why)
{
    autofree char *words = mem_printf("%s cannot be reached: %s", name, why);
    tell_failure(gateway, id, HTTP_BAD_GATEWAY, words);
    record(gateway, words);
}

static void refuse(struct gateway *gateway, int64_t id, struct breach breach)
{
    note(gateway, &breach);
    tell_failure(gateway, id, HTTP_FORBIDDEN, breach.detail);
    /* Or asking again and again would fill the audit. */
    if ((double)gateway->asked <= limit(gateway, "limits.connections") + 1)
        record(gateway, breach.detail);
}

static void forget(struct connection *connection)
{
    TAILQ_REMOVE(&connection->gateway->connections, connection, link);
    connection->gateway->open--;
    open_in_daemon--;
    dial_cancel(connection->dial);
    tunnel_free(connection->tunnel);
    free(connection->name);
    free(connection);
}

/* `remark` is for the record, and may be empty. */
static void hang_up(struct connection *connection, const char *remark)
{
    autofree char *words =
        connection->tunnel
            ? mem_printf("%s at %s: sent %" PRIu64 " bytes, received %" PRIu64 " bytes%s",
                         connection->name, address_format(&connection->address).text,
                         connection->sent, connection->received, remark)
            : mem_printf("%s was given up before it answered", connection->name);
    record(connection->gateway, words);
    forget(connection);
}

static void reset(struct connection *connection, const char *remark)
{
    tell(connection->gateway, connection->id, "reset", json_new_bool(true));
    hang_up(connection, remark);
}

static struct breach traffic_breach(const struct gateway *gateway, const char *name)
{
    double most = limit(gateway, "limits.traffic");
    return breach_of(most, (double)gateway->traffic,
                     "%.150s was cut off: one call may send and receive %s. Transfer less at a "
                     "time, or raise limits.traffic.",
                     name, units_size((uint64_t)most).text);
}

/* Returns false, having closed the connection, if these bytes would pass the run's limit. */
static bool charge(struct connection *connection, uint64_t *counter, size_t length)
{
    struct gateway *gateway = connection->gateway;
    gateway->traffic += length;
    if ((double)gateway->traffic <= limit(gateway, "limits.traffic")) {
        *counter += length;
        return true;
    }
    struct breach breach = traffic_breach(gateway, connection->name);
    note(gateway, &breach);
    reset(connection, "; cut off at limits.traffic");
    return false;
}

static void on_data(void *context, const char *data, size_t length)
{
    struct connection *connection = context;
    if (!charge(connection, &connection->received, length))
        return;
    autojson struct json *message = json_new_object();
    json_set_int(message, "id", connection->id);
    job_inbound(connection->gateway->job, message, data, length);
}

static void on_acknowledge(void *context, size_t length)
{
    struct connection *connection = context;
    tell(connection->gateway, connection->id, "ack", json_new_int((int64_t)length));
}

static void on_ended(void *context)
{
    struct connection *connection = context;
    tell(connection->gateway, connection->id, "end", json_new_bool(true));
}

static void on_closed(void *context, bool broken)
{
    if (broken)
        reset(context, "; broken off by the other side");
    else
        hang_up(context, "");
}

static void on_dialled(void *context, const struct dial_outcome *outcome)
{
    static const struct tunnel_handlers handlers = {on_data, on_acknowledge, on_ended, on_closed};
    struct connection *connection = context;
    struct gateway *gateway = connection->gateway;
    connection->dial = NULL;
    connection->address = outcome->address;
    if (outcome->fd >= 0) {
        connection->tunnel = tunnel_new(gateway->call->session->daemon->site.loop, outcome->fd,
                                        &handlers, connection);
        tell(gateway, connection->id, "opened", json_new_bool(true));
        return;
    }
    if (outcome->refused) {
        autofree char *entry =
            allowlist_spell(address_format(&outcome->address).text, connection->port);
        refuse(gateway, connection->id,
               breach_of(NO_FIGURE, NO_FIGURE,
                         "%.120s was refused: it leads to %s, which is not a public address, and "
                         "is not itself in the profile's network.allow.",
                         connection->name, entry));
    } else {
        fail(gateway, connection->id, connection->name, outcome->failure);
    }
    forget(connection);
}

static void connect_to(struct gateway *gateway, int64_t id, const struct destination *place)
{
    struct call *call = gateway->call;
    struct connection *connection = mem_alloc(sizeof *connection);
    *connection = (struct connection){
        .gateway = gateway,
        .id = id,
        .name = allowlist_spell(place->host, place->port),
        .port = place->port,
        .dial = dial_start(call->session->daemon->site.loop, call->profile->allowlist, place,
                           on_dialled, connection),
    };
    TAILQ_INSERT_TAIL(&gateway->connections, connection, link);
    gateway->open++;
    open_in_daemon++;
}

/* A lookup takes two descriptors, and half of ours are kept for sandboxes and clients. */
static bool daemon_has_room(void)
{
    struct rlimit files;
    return getrlimit(RLIMIT_NOFILE, &files) == 0 && open_in_daemon < files.rlim_cur / 4;
}

/* Returns whether one more connection would pass a limit, and then fills in `breach`. */
static bool is_over_limit(const struct gateway *gateway, const char *name, struct breach *breach)
{
    double in_all = limit(gateway, "limits.connections");
    double at_once = limit(gateway, "limits.open_connections");
    if ((double)gateway->asked > in_all)
        *breach =
            breach_of(in_all, (double)gateway->asked,
                      "%.150s was refused: one call may make %.0f connections, and each plain "
                      "http:// request is one. Make fewer, or raise limits.connections.",
                      name, in_all);
    else if ((double)gateway->open >= at_once)
        *breach = breach_of(at_once, (double)gateway->open + 1,
                            "%.150s was refused: one call may have %.0f connections open. Close "
                            "some, or raise limits.open_connections.",
                            name, at_once);
    else if ((double)gateway->traffic > limit(gateway, "limits.traffic"))
        *breach = traffic_breach(gateway, name);
    else
        return false;
    return true;
}

/* One whose client has given up, or whose server has, looks just like one that is half closed. */
static void make_room(struct gateway *gateway)
{
    if ((double)gateway->open < limit(gateway, "limits.open_connections"))
        return;
    LIST_EACH (struct connection, connection, &gateway->connections) {
        if (connection->tunnel && tunnel_is_half_closed(connection->tunnel)) {
            reset(connection, "; half closed, and dropped for another");
            return;
        }
    }
}

static void send_inside(const struct gateway *gateway, int64_t id, const struct destination *place)
{
    struct json *addresses = json_new_array();
    for (size_t i = 0; i < place->address_count; i++)
        json_append(addresses, json_new_string(address_format(&place->addresses[i]).text));
    tell(gateway, id, "inside", addresses);
}

static void open_connection(struct gateway *gateway, int64_t id, const struct json *message)
{
    struct destination place;
    bool valid = allowlist_destination(json_get_string(message, "host"),
                                       json_get_int(message, "port", 0), &place);
    enum allowlist_verdict verdict =
        valid ? allowlist_judge(gateway->call->profile->allowlist, &place) : ALLOWLIST_REFUSED;
    if (verdict == ALLOWLIST_INSIDE) {
        send_inside(gateway, id, &place);
        return;
    }
    gateway->asked++;
    make_room(gateway);
    autofree char *name =
        valid ? allowlist_spell(place.host, place.port) : mem_strdup("an invalid host name");
    struct breach breach;
    if (verdict == ALLOWLIST_REFUSED)
        refuse(gateway, id,
               breach_of(NO_FIGURE, NO_FIGURE,
                         "%.200s was refused: it is not in the profile's network.allow. Only the "
                         "user can add it there.",
                         name));
    else if (is_over_limit(gateway, name, &breach))
        refuse(gateway, id, breach);
    else if (!daemon_has_room())
        fail(gateway, id, name, "the daemon has too many connections open; try again shortly");
    else
        connect_to(gateway, id, &place);
}

static struct connection *find(const struct gateway *gateway, int64_t id)
{
    LIST_EACH (struct connection, connection, &gateway->connections)
        if (connection->id == id)
            return connection;
    return NULL;
}

bool gateway_serve(struct gateway *gateway, const struct json *message, const char *data,
                   size_t length)
{
    int64_t id = json_get_int(message, "id", 0);
    struct connection *connection = find(gateway, id);
    if (json_get(message, "host")) {
        if (!connection)
            open_connection(gateway, id, message);
        return !connection;
    }
    if (!connection) /* it crossed our word that the connection is closed */
        return true;

    if (json_get(message, "reset"))
        hang_up(connection, "");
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

struct gateway *gateway_new(struct call *call, struct job *job)
{
    struct gateway *gateway = mem_alloc(sizeof *gateway);
    gateway->call = call;
    gateway->job = job;
    TAILQ_INIT(&gateway->connections);
    return gateway;
}

void gateway_free(struct gateway *gateway)
{
    if (!gateway)
        return;
    LIST_EACH_SAFE (struct connection, connection, &gateway->connections)
        hang_up(connection, "");
    struct result *result = &gateway->call->result;
    if (gateway->told.count) {
        breach_add(&result->breaches, &gateway->breaches.items[0]);
        strv_add_all(&result->notices, (const char *const *)gateway->told.items + 1);
    }
    strv_free(&gateway->told);
    free(gateway);
}
