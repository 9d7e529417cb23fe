/* The daemon asks the search service itself, so that its key never enters a sandbox. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/timer.h"
#include "base/units.h"
#include "base/utf8.h"
#include "daemon/net/http.h"
#include "daemon/session/session.h"
#include "daemon/tools/search_provider.h"

#define QUERY_MAX    2000
#define REPLY_MAX    (4 * MIB)
#define SEARCHES_MAX 16 /* of one session, at once */
#define TRIES_MAX    4
#define WAIT_MAX     10.0 /* seconds, for a rate limit to lift */
#define DAY          86400.0

struct search {
    struct call *call;
    const struct search_provider *provider;
    const char *key;
    char *url;
    double started;
    unsigned tries;
    struct timer *retry;
    struct http_transfer *transfer;
    struct buf reply;
};

static void finish(struct call *call)
{
    struct search *search = TAKE(call->work);
    call->result.duration = clock_now() - search->started;
    http_cancel(search->transfer);
    timer_free(search->retry);
    buf_free(&search->reply);
    free(search->url);
    free(search);
    call_finish(call);
}

/* A service may quote the request that it refuses. */
static void hide_key(const struct search *search, char *text)
{
    for (char *at = text; *search->key && (at = strstr(at, search->key));)
        at = (char *)memset(at, '*', strlen(search->key)) + strlen(search->key);
}

PRINTF(2, 3) static void fail(struct search *search, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    autofree char *words = mem_vprintf(format, args);
    va_end(args);
    hide_key(search, words);
    result_fail(&search->call->result, STATUS_ERROR, "%s %s", search->provider->title, words);
    finish(search->call);
}

static double time_left(const struct search *search)
{
    return search->started + profile_timeout(search->call->profile, 0) - clock_now();
}

static void succeed(struct search *search, const struct json *reply)
{
    struct call *call = search->call;
    autobuf struct buf results = {0};
    struct error err;
    if (search->provider->read(reply, &results, &err) < 0) {
        fail(search, "failed: %s", err.text);
        return;
    }
    const char *text = results.length ? buf_text(&results) : "No results.\n";
    size_t cap = (size_t)settings_number(call->profile->settings, "limits.output");
    buf_add(&call->result.out, text, utf8_floor(text, strlen(text), cap));
    finish(call);
}

static void wait_or_fail(struct search *search, const struct http_transfer *transfer)
{
    const char *after = http_header(transfer, "Retry-After");
    double wait;
    if (!after || units_parse_number(after, &wait, NULL) < 0)
        wait = search_provider_wait(http_header(transfer, "X-RateLimit-Limit"),
                                    http_header(transfer, "X-RateLimit-Remaining"),
                                    http_header(transfer, "X-RateLimit-Reset"));
    if (wait > DAY)
        fail(search, "says that its quota is used up for the next %.0f days", wait / DAY);
    else if (wait > WAIT_MAX || wait >= time_left(search) || search->tries == TRIES_MAX)
        fail(search, "is limiting the rate of searches (HTTP 429); try again in %s",
             units_duration(wait).text);
    else
        timer_start(search->retry, wait);
}

/* SearXNG's limiter names no wait, and sends a client that it suspects to the front page. */
static bool is_limiter(const struct search *search, const struct http_transfer *transfer)
{
    int status = http_status(transfer);
    return search->provider->when_limited &&
           ((status == 429 && !http_header(transfer, "Retry-After")) ||
            (status == 302 && text_equal(http_header(transfer, "Location"), "/")));
}

/* SearXNG answers a word such as "!!g" with the address of that other search engine. */
static bool is_sent_elsewhere(const struct search *search, int status)
{
    return status == 302 && strstr(json_get_string(search->call->arguments, "query"), "!!");
}

static bool is_utf8(const struct buf *reply)
{
    return utf8_valid_length(buf_text(reply), reply->length) == reply->length;
}

static void on_done(void *context, const char *failure)
{
    struct search *search = context;
    const struct http_transfer *transfer = TAKE(search->transfer);
    int status = http_status(transfer);
    autojson struct json *reply = NULL;
    json_parse(buf_text(&search->reply), search->reply.length, &reply, NULL);
    autofree char *complaint = search_provider_complaint(reply);

    if (failure)
        fail(search, "cannot be reached: %s. Check web_search.url.", failure);
    else if (status == 200 && !is_utf8(&search->reply))
        fail(search, "sent a reply that is not UTF-8, as JSON must be. Check web_search.url.");
    else if (status == 200)
        succeed(search, reply);
    else if (is_limiter(search, transfer))
        fail(search, "is limiting searches (HTTP %d). %s.", status, search->provider->when_limited);
    else if (status == 429)
        wait_or_fail(search, transfer);
    else if (status == 401 || status == 403)
        fail(search, "refused the search (HTTP %d)%s. %s.", status, complaint,
             search->provider->when_forbidden);
    else if (is_sent_elsewhere(search, status))
        fail(search, "sent the search to another site (HTTP 302). Leave \"!!\" out of the query.");
    else if (status / 100 == 3 || status == 404)
        fail(search, "is not at that address (HTTP %d). Check web_search.url.", status);
    else
        fail(search, "failed (HTTP %d)%s", status, complaint);
}

static void on_data(void *context, const char *data, size_t length)
{
    struct search *search = context;
    if (search->reply.length + length > REPLY_MAX)
        fail(search, "sent a reply of more than %s", units_size(REPLY_MAX).text);
    else
        buf_add(&search->reply, data, length);
}

static void ask(void *context)
{
    static const struct http_handlers handlers = {.data = on_data, .done = on_done};
    struct search *search = context;
    autostrv struct strv headers = {0};
    strv_add_all(&headers, search->provider->headers);
    if (*search->key)
        strv_printf(&headers, "%s %s", search->provider->key_header, search->key);
    double left = time_left(search);
    struct http_request request = {"GET", search->url, &headers, .compressed = true,
                                   .timeout = left > 0.01 ? left : 0.01};
    struct error err;
    search->tries++;
    buf_free(&search->reply);
    search->transfer =
        http_start(search->call->session->env->http, &request, &handlers, search, &err);
    if (!search->transfer)
        fail(search, "cannot be asked: %s", err.text);
}

static size_t count_under_way(const struct call *call)
{
    size_t count = 0;
    LIST_EACH (struct call, other, &call->session->calls)
        count += other->tool == call->tool && other->state == CALL_RUNNING;
    return count;
}

static void start(struct call *call)
{
    static const struct call_ops ops = {.stop = finish};
    const struct settings *settings = call->profile->settings;
    const struct search_provider *provider =
        search_provider_find(settings_text(settings, "web_search.provider"));
    const char *given = settings_text(settings, "web_search.url");
    const char *base = *given ? given : provider->usual_url;
    const char *query = json_get_string(call->arguments, "query");
    struct error err;
    struct search *search = mem_alloc(sizeof *search);
    *search = (struct search){
        .call = call,
        .provider = provider,
        .key = settings_text(settings, "web_search.key"),
        .url = base ? search_provider_url(provider, base, query) : NULL,
        .started = clock_now(),
        .retry = timer_new(call->session->env->loop, ask, search),
    };
    call_begin(call, CALL_RUNNING, &ops, search);
    if (!base)
        fail(search, "is not set up: the user gives its address in the profile's web_search.url");
    else if (provider->needs_key && !*search->key)
        fail(search, "is not set up: the user gives an API key in the profile's web_search.key");
    else if (search_provider_check_query(provider, query, &err) < 0)
        fail(search, "%s", err.text);
    else if (count_under_way(call) > SEARCHES_MAX)
        fail(search, "has %d searches of this session under way; wait for them", SEARCHES_MAX);
    else
        ask(search);
}

static int check(const struct tool *tool, const struct json *arguments, struct error *err)
{
    const char *query = json_get_string(arguments, "query");
    if (query[strspn(query, " \t\r\n")] == '\0' || strlen(query) > QUERY_MAX)
        return error_set(err, EINVAL, "Argument 'query' must be some words, of at most %d bytes",
                         QUERY_MAX);
    return 0;
}

const struct tool web_search_tool = {
    .name = "web_search",
    .description = "Search the web. Returns titles, addresses and snippets.",
    .arguments = (const struct argument[]){{"query", ARGUMENT_TEXT, .required = true}, {0}},
    .traits = TOOL_READ_ONLY | TOOL_OPEN_WORLD,
    .subject = "query",
    .check = check,
    .start = start,
};
