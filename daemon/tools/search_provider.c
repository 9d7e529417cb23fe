#include "daemon/tools/search_provider.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "base/utf8.h"

#define RESULTS_MAX 10
#define FIELD_MAX   600 /* bytes */
#define URL_MAX     2000
#define ANSWERS_MAX 3  /* and infoboxes, and translations in an answer */
#define FACTS_MAX   12 /* of an infobox */

/* What Brave leaves in its text, even when asked for no decorations. */
static const char *const markup[][2] = {
    {"<strong>", ""}, {"</strong>", ""}, {"&amp;", "&"}, {"&lt;", "<"},   {"&gt;", ">"},
    {"&quot;", "\""}, {"&#x27;", "'"},   {"&#39;", "'"}, {"&nbsp;", " "},
};

static const char *add_unmarked(struct buf *out, const char *at)
{
    for (size_t i = 0; i < COUNT_OF(markup); i++) {
        if (text_after(at, markup[i][0])) {
            buf_add_text(out, markup[i][1]);
            return at + strlen(markup[i][0]);
        }
    }
    buf_add_char(out, iscntrl((unsigned char)*at) ? ' ' : *at);
    return at + 1;
}

/* On one line, so that a page cannot pass its words off as another result. */
static void add_field(struct buf *out, const char *lead, const struct json *field)
{
    if (!json_string(field) || !json_length(field))
        return;
    size_t length = utf8_floor(json_string(field), json_length(field), FIELD_MAX);
    autofree char *text = mem_copy(json_string(field), length);
    buf_add_text(out, lead);
    for (const char *at = text; *at;)
        at = add_unmarked(out, at);
}

static void add_url(struct buf *out, const char *url)
{
    if (!url || strlen(url) > URL_MAX)
        return;
    buf_add_text(out, "\n   ");
    text_add_inert(out, url, strlen(url), false);
}

static size_t add_results(struct buf *out, const struct json *results, const char *snippet,
                          const char *date)
{
    size_t count = 0;
    JSON_FOREACH (result, results) {
        const char *url = json_get_string(result, "url");
        if (!url || strlen(url) > URL_MAX || count == RESULTS_MAX)
            continue;
        buf_printf(out, "%zu.", ++count);
        add_field(out, " ", json_get(result, "title"));
        add_url(out, url);
        add_field(out, "\n   ", json_get(result, snippet));
        add_field(out, "\n   Dated ", json_get(result, date));
        buf_add_char(out, '\n');
    }
    return count;
}

static int read_brave(const struct json *reply, struct buf *out, struct error *err)
{
    const struct json *results = json_get(json_get(reply, "web"), "results");
    if (!results && !text_equal(json_get_string(reply, "type"), "search"))
        return error_set(err, EBADMSG, "its reply is not that of a search; check web_search.url");
    add_results(out, results, "description", "age");
    return 0;
}

static void add_measure(struct buf *out, const char *lead, const struct json *measure)
{
    if (json_type(json_get(measure, "val")) != JSON_NUMBER)
        return;
    buf_printf(out, "%s%g", lead, json_double(json_get(measure, "val"), 0));
    add_field(out, " ", json_get(measure, "unit"));
}

/* An answer is text, an object with text, a list of translations or a weather report. */
static void add_answer(struct buf *out, const struct json *answer)
{
    autobuf struct buf words = {0};
    add_field(&words, " ", json_string(answer) ? answer : json_get(answer, "answer"));
    size_t count = 0;
    JSON_FOREACH (translation, json_get(answer, "translations"))
        if (count++ < ANSWERS_MAX)
            add_field(&words, words.length ? "; " : " ", json_get(translation, "text"));
    const struct json *weather = json_get(answer, "current");
    add_field(&words, " ", json_get(json_get(weather, "location"), "name"));
    add_field(&words, ", ", json_get(weather, "condition"));
    add_measure(&words, ", ", json_get(weather, "temperature"));
    add_measure(&words, ", wind ", json_get(weather, "wind_speed"));
    if (!words.length)
        return;
    buf_printf(out, "Answer:%s", buf_text(&words));
    add_url(out, json_get_string(answer, "url"));
    buf_add_char(out, '\n');
}

/* Wikipedia's article, for one, comes only as an infobox and not among the results. */
static void add_infobox(struct buf *out, const struct json *infobox)
{
    const char *link = json_get_string(json_first(json_get(infobox, "urls")), "url");
    const char *id = json_get_string(infobox, "id");
    buf_add_text(out, "Infobox:");
    add_field(out, " ", json_get(infobox, "infobox"));
    add_url(out, id && text_after(id, "http") ? id : link);
    add_field(out, "\n   ", json_get(infobox, "content"));
    size_t count = 0;
    JSON_FOREACH (fact, json_get(infobox, "attributes")) {
        if (json_get_string(fact, "value") && count++ < FACTS_MAX) {
            add_field(out, "\n   ", json_get(fact, "label"));
            add_field(out, ": ", json_get(fact, "value"));
        }
    }
    buf_add_char(out, '\n');
}

static void add_first_few(struct buf *out, const struct json *items,
                          void (*add)(struct buf *out, const struct json *item))
{
    size_t count = 0;
    JSON_FOREACH (item, items)
        if (count++ < ANSWERS_MAX)
            add(out, item);
}

static int read_searxng(const struct json *reply, struct buf *out, struct error *err)
{
    const struct json *results = json_get(reply, "results");
    if (json_type(results) != JSON_ARRAY)
        return error_set(err, EBADMSG, "its reply is not that of a search; check web_search.url");
    add_first_few(out, json_get(reply, "answers"), add_answer);
    add_first_few(out, json_get(reply, "infoboxes"), add_infobox);
    add_results(out, results, "content", "publishedDate");

    /* With every engine down it still says 200, and finds nothing. */
    const struct json *failed = json_first(json_get(reply, "unresponsive_engines"));
    if (out->length || !failed)
        return 0;
    autobuf struct buf words = {0};
    for (; failed && words.length < FIELD_MAX; failed = json_next(failed)) {
        add_field(&words, words.length ? "; " : "", json_first(failed));
        add_field(&words, ": ", json_first(failed) ? json_next(json_first(failed)) : NULL);
    }
    return error_set(err, EAGAIN, "it found nothing, and these engines failed: %s",
                     buf_text(&words));
}

static const struct search_provider providers[] = {
    {
        .name = "searxng",
        .title = "SearXNG",
        .path = "/search",
        .options = "format=json",
        .key_header = "Authorization: Bearer",
        .when_forbidden = "Add json to search.formats in its settings.yml, or check web_search.key",
        /* Its limiter refuses a request that lacks these, or does not accept gzip. */
        .headers = (const char *const[]){"Accept: application/json, text/html;q=0.1",
                                         "Accept-Language: *", NULL},
        .when_limited =
            "Its limiter allows four JSON searches an hour: the user adds this machine's "
            "address to pass_ip in its limiter.toml, or sets server.limiter to false",
        .read = read_searxng,
    },
    {
        .name = "brave",
        .title = "Brave Search",
        .usual_url = "https://api.search.brave.com",
        .path = "/res/v1/web/search",
        .options = "count=10&text_decorations=false",
        .key_header = "X-Subscription-Token:",
        .headers = (const char *const[]){"Accept: application/json", NULL},
        .needs_key = true,
        .characters_max = 400,
        .words_max = 50,
        .when_forbidden = "Check web_search.key",
        .read = read_brave,
    },
};

const struct search_provider *search_provider_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(providers); i++)
        if (text_equal(providers[i].name, name))
            return &providers[i];
    abort();
}

int search_provider_check_query(const struct search_provider *provider, const char *query,
                                struct error *err)
{
    autostrv struct strv words = {0};
    strv_split(&words, query, " \t\r\n");
    size_t characters = 0;
    for (const char *at = query; *at; at++)
        characters += (*at & 0xC0) != 0x80;
    if (!provider->characters_max ||
        (characters <= provider->characters_max && words.count <= provider->words_max))
        return 0;
    return error_set(
        err, E2BIG,
        "takes a query of at most %zu characters and %zu words, and this one has %zu and "
        "%zu; search again with only its key words",
        provider->characters_max, provider->words_max, characters, words.count);
}

char *search_provider_url(const struct search_provider *provider, const char *base,
                          const char *query)
{
    size_t length = strcspn(base, "?#");
    const char *given = base[length] == '?' ? base + length + 1 : "";
    while (length && base[length - 1] == '/')
        length--;
    autobuf struct buf url = {0};
    buf_add(&url, base, length);
    if (!text_equal(strrchr(buf_text(&url), '/'), "/search"))
        buf_add_text(&url, provider->path);

    buf_printf(&url, "?%.*s%s%s&q=", (int)strcspn(given, "#"), given, *given ? "&" : "",
               provider->options);
    for (const char *at = query; *at; at++) {
        if (isalnum((unsigned char)*at))
            buf_add_char(&url, *at);
        else
            buf_printf(&url, "%%%02X", (unsigned char)*at);
    }
    return buf_take(&url);
}

char *search_provider_complaint(const struct json *reply)
{
    const struct json *error = json_get(reply, "error");
    autobuf struct buf words = {0};
    add_field(&words, ": ", json_string(error) ? error : json_get(error, "detail"));
    return buf_take(&words);
}

/* Takes the next of a list of numbers; `fallback` once there are no more. */
static double next_number(const char **list, double fallback)
{
    char *end = NULL;
    double number = *list ? strtod(*list, &end) : 0;
    if (end == *list) {
        *list = NULL;
        return fallback;
    }
    *list = end + strspn(end, ", ");
    return number;
}

double search_provider_wait(const char *limits, const char *remaining, const char *resets)
{
    double wait = 1;
    while (resets) {
        double reset = next_number(&resets, 0);
        bool limited = next_number(&limits, 1) > 0; /* an unlimited window always has 0 left */
        bool spent = next_number(&remaining, 1) < 1;
        wait = limited && spent && reset > wait ? reset : wait;
    }
    return wait;
}
