#include "daemon/upstream/server.h"

#include <errno.h>

#include "base/clock.h"
#include "base/timer.h"
#include "base/units.h"

#define ANSWER_WAIT  60.0 /* seconds for the handshake, and again for the listing */
#define PROBE_WAIT   3.0  /* for an answer from a server that may be stuck */
#define PAUSE_WAITED 1.0  /* a longer backoff fails the call at once */
#define RUNNING_MAX  512

enum state {
    STOPPED,
    PAUSED, /* a caller waits for the backoff to end */
    STARTING,
    TOOL_LIST,
    READY,
};

struct server {
    struct question page;
    struct server_env *env;
    struct definition *definition;
    struct transport_user user;
    int64_t session;
    enum state state;
    struct timer *timer; /* for the backoff, an answer's timeout, or the idle timeout */
    struct conversation *conversation;
    TAILQ_HEAD(, server_wait) waits;

    struct tool_list tool_list;
    struct tool_list draft;
    bool tool_list_stale;
    bool cursor_was_empty;
    bool maybe_stuck;
    double listed_at;
    double wanted_at;

    unsigned failures;
    double start_at; /* the earliest time of the next start */
    char *failure;
};

static void report(const struct server *server, const char *what)
{
    autofree char *detail = mem_printf("Server '%s' %s", server->definition->name, what);
    server->env->event(server->env->context, server->session, detail);
}

static void start_idling(struct server *server)
{
    double timeout = server->env->idle_timeout;
    if (timeout > 0)
        timer_start(server->timer, timeout);
    else
        timer_stop(server->timer);
}

/* Waits that the callbacks add are not ended by this call. */
static void end_waits(struct server *server, const char *error)
{
    size_t count = 0;
    LIST_EACH (struct server_wait, wait, &server->waits)
        count++;
    for (struct server_wait *wait; count-- && (wait = TAILQ_FIRST(&server->waits));) {
        server_withdraw(wait);
        wait->over(wait->context, error);
    }
}

static void stop(struct server *server, const char *why)
{
    server->state = STOPPED;
    server->maybe_stuck = false;
    server->env->running -= server->conversation != NULL;
    timer_stop(server->timer);
    conversation_withdraw(&server->page);
    tool_list_free(&server->draft);
    conversation_close(TAKE(server->conversation), why);
}

static void fail(void *context, const char *why)
{
    struct server *server = context;
    const char *verb =
        server->listed_at && server->state >= TOOL_LIST ? "stopped" : "failed to start";
    autofree char *words = mem_printf("%s: %s", verb, why);
    autofree char *sentence = mem_printf("Server '%s' %s", server->definition->name, words);
    mem_replace(&server->failure, sentence);
    server->start_at = clock_now() + timer_backoff(server->failures++);
    report(server, words);
    stop(server, words);
    end_waits(server, sentence);
}

static void end_tool_list(struct server *server, const char *error)
{
    autofree char *sentence = error ? mem_printf("Server '%s' did not list its tools: %s",
                                                 server->definition->name, error)
                                    : NULL;
    if (error) {
        tool_list_free(&server->draft);
        server->tool_list_stale = true;
    } else {
        tool_list_free(&server->tool_list);
        server->tool_list = server->draft;
        server->draft = (struct tool_list){0};
        server->listed_at = clock_now();
        server->wanted_at = 0;
    }
    server->state = READY;
    start_idling(server);
    end_waits(server, sentence);
}

static void ask_for_page(struct server *server, const struct json *cursor)
{
    struct error err;
    struct json *params = json_new_object();
    server->cursor_was_empty = cursor && !json_length(cursor);
    json_set(params, "cursor", json_copy(cursor));
    if (conversation_ask(server->conversation, &server->page, "tools/list", params, NULL, &err) < 0)
        end_tool_list(server, err.text);
}

/* An empty cursor is a cursor, but some servers send one on their last page. Asked for what
 * follows, those refuse, start over, or send it again with no tools. */
static bool is_past_last_page(const struct server *server, const struct json *page,
                              const char *error)
{
    if (!server->cursor_was_empty)
        return false;
    if (error)
        return conversation_is_refusal(error);
    return json_length(json_get(page, "tools")) ? tool_list_repeats(&server->draft, page)
                                                : !json_length(json_get(page, "nextCursor"));
}

static void on_page(struct question *question, struct json *answer, const char *error)
{
    struct server *server = (struct server *)question;
    autojson struct json *page = answer;
    const struct json *cursor = json_get(page, "nextCursor");
    bool mirrored =
        server->definition->url && conversation_revision(server->conversation)->stateless;
    struct error err;
    server->maybe_stuck = false;
    timer_start(server->timer, ANSWER_WAIT);
    if (is_past_last_page(server, page, error)) {
        end_tool_list(server, NULL);
        return;
    }
    if (error && !conversation_has_tools(server->conversation) && !server->draft.tools) {
        server->draft.tools = json_new_array();
        end_tool_list(server, NULL);
    } else if (error || tool_list_add_page(&server->draft, page, server->definition->filter,
                                           mirrored, &err) < 0) {
        end_tool_list(server, error ? error : err.text);
    } else if (json_string(cursor)) {
        ask_for_page(server, cursor);
    } else {
        end_tool_list(server, NULL);
    }
}

static void list(void *context)
{
    struct server *server = context;
    server->state = TOOL_LIST;
    server->tool_list_stale = false;
    timer_start(server->timer, server->maybe_stuck ? PROBE_WAIT : ANSWER_WAIT);
    conversation_watch_tools(server->conversation);
    ask_for_page(server, NULL);
}

static void on_tools_changed(void *context)
{
    server_invalidate_tools(context);
}

static void on_renewed(void *context)
{
    report(context, "ended its session, and a new one was opened");
    server_invalidate_tools(context);
}

static void start(struct server *server)
{
    static const struct conversation_handlers handlers = {
        .ready = list, .tools_changed = on_tools_changed, .renewed = on_renewed, .lost = fail};
    struct server_env *env = server->env;
    struct error err;
    server->state = STARTING;
    server->listed_at = 0;
    if (env->running >= RUNNING_MAX)
        error_set(&err, EAGAIN,
                  "%d servers are running already; mark some \"shared\", or lower "
                  "server_idle_timeout",
                  RUNNING_MAX);
    else
        server->conversation = conversation_open(&env->transport, &server->user, server->definition,
                                                 &handlers, server, &err);
    if (!server->conversation) {
        fail(server, err.text);
        return;
    }
    env->running++;
    timer_start(server->timer, ANSWER_WAIT);
    report(server, "was started");
}

/* A server with other calls is kept, since it may only be busy with them. */
static void replace_stuck(struct server *server)
{
    conversation_withdraw(&server->page);
    if (conversation_is_busy(server->conversation)) {
        list(server);
        return;
    }
    report(server, "was stopped, being stuck in a cancelled call");
    stop(server, NULL);
    start(server);
}

static void on_timer(void *context)
{
    struct server *server = context;
    if (server->state == PAUSED) {
        start(server);
    } else if (server->state == TOOL_LIST && server->maybe_stuck) {
        replace_stuck(server);
    } else if (server->state != READY) {
        autofree char *silence = conversation_explain_silence(server->conversation);
        autofree char *why = mem_printf("for %s, %s", units_duration(ANSWER_WAIT).text, silence);
        fail(server, why);
    } else if (conversation_is_busy(server->conversation)) {
        start_idling(server);
    } else {
        server->failures = 0;
        stop(server, NULL);
        report(server, "was stopped, being idle");
    }
}

static void start_when_due(struct server *server)
{
    double pause = server->start_at - clock_now();
    if (pause <= 0) {
        start(server);
    } else if (pause <= PAUSE_WAITED) {
        server->state = PAUSED;
        timer_start(server->timer, pause);
    } else {
        autofree char *sentence =
            mem_printf("%s\nIt has failed %u times in a row, and can be tried again in %.0fs.",
                       server->failure, server->failures, pause + 0.5);
        end_waits(server, sentence);
    }
}

static bool tool_list_is_current(const struct server *server)
{
    double lifetime = server->tool_list.lifetime;
    return !server->tool_list_stale &&
           (lifetime == 0 || clock_now() < server->listed_at + lifetime);
}

/* A call that follows a reload at once must not go to the process that the reload is ending. */
static void stop_if_ending(struct server *server)
{
    const char *why = server->state == READY ? conversation_ending(server->conversation) : NULL;
    if (!why || conversation_is_busy(server->conversation))
        return;
    autofree char *words = mem_printf("stopped: %s", why);
    report(server, words);
    stop(server, NULL);
}

void server_await(struct server *server, struct server_wait *wait)
{
    stop_if_ending(server);
    if (server->state == READY && tool_list_is_current(server)) {
        start_idling(server);
        wait->over(wait->context, NULL);
        return;
    }
    wait->server = server;
    TAILQ_INSERT_TAIL(&server->waits, wait, link);
    server->wanted_at = server->wanted_at ? server->wanted_at : clock_now();
    if (server->state == READY)
        list(server);
    else if (server->state == STOPPED)
        start_when_due(server);
}

void server_withdraw(struct server_wait *wait)
{
    struct server *server = TAKE(wait->server);
    if (server)
        TAILQ_REMOVE(&server->waits, wait, link);
}

void server_invalidate_tools(struct server *server)
{
    server->tool_list_stale = true;
}

void server_mark_stuck(struct server *server)
{
    if (server->state != READY || server->definition->url)
        return;
    server->maybe_stuck = true;
    server->tool_list_stale = true;
}

void server_note_use(struct server *server, bool answered)
{
    server->failures = answered ? 0 : server->failures;
    if (server->state == READY)
        start_idling(server);
}

struct server *server_new(struct server_env *env, struct definition *definition,
                          const struct transport_user *user, int64_t session)
{
    struct server *server = mem_alloc(sizeof *server);
    server->page.answered = on_page;
    server->env = env;
    server->definition = definition_ref(definition);
    server->user = *user;
    server->user.groups =
        (gid_t *)(void *)mem_copy(user->groups, user->group_count * sizeof(gid_t));
    server->session = session;
    server->timer = timer_new(env->transport.loop, on_timer, server);
    TAILQ_INIT(&server->waits);
    return server;
}

void server_free(struct server *server)
{
    if (!server)
        return;
    stop(server, NULL);
    timer_free(server->timer);
    tool_list_free(&server->tool_list);
    definition_unref(server->definition);
    free(server->user.groups);
    free(server->failure);
    free(server);
}

const struct definition *server_definition(const struct server *server)
{
    return server->definition;
}

uid_t server_uid(const struct server *server)
{
    return server->user.uid;
}

const struct tool_list *server_tool_list(const struct server *server)
{
    return &server->tool_list;
}

struct conversation *server_conversation(const struct server *server)
{
    return server->state >= TOOL_LIST ? server->conversation : NULL;
}

double server_overdue(const struct server *server)
{
    return server->wanted_at ? clock_now() - server->wanted_at : 0;
}

char *server_explain_delay(const struct server *server)
{
    if (server->state != STARTING)
        return NULL;
    autofree char *silence = conversation_explain_silence(server->conversation);
    return mem_printf("Server '%s' was still starting: %s", server->definition->name, silence);
}
