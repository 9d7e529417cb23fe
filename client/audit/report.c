/* The audit as one HTML page with no scripts and no outside references. Whatever was recorded goes
 * into it through put_bytes(), and only between tags. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "base/base64.h"
#include "base/text.h"
#include "base/units.h"
#include "client/audit/actions.h"
#include "client/diff/display.h"
#include "client/diff/edits.h"
#include "client/inspect.h"
#include "client/verb.h"

#define RUNS_SHOWN    1000
#define BARS_LEAST    30
#define RUN_DIFF_MAX  (64 * KIB)
#define ALL_DIFFS_MAX (4 * MIB)

static const char head[] =
    "<!doctype html>\n<html lang=\"en\"><meta charset=\"utf-8\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src "
    "'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\"><title>sandboxd "
    "audit</title>\n<style>\n"
    ":root { color-scheme: light dark; --line: #8884; --good: #2a9d5c; --bad: #d9503f }\n"
    "body { font: 15px/1.45 system-ui, sans-serif; max-width: 68rem; margin: 2rem auto; padding: 0 "
    "1rem }\n"
    "h2 { margin-top: 2rem; border-bottom: 1px solid var(--line) }\n"
    "table { border-collapse: collapse } th, td { padding: .15rem 1.4rem .15rem 0; text-align: "
    "left }\n"
    "td, summary { white-space: nowrap; overflow: hidden; text-overflow: ellipsis } td { "
    "max-width: 32rem }\n"
    "pre { background: #8881; padding: .6rem; margin: 0 0 .5rem; white-space: pre-wrap; "
    "overflow-wrap: anywhere }\n"
    "details { border-bottom: 1px solid var(--line); padding: .25rem 0 } summary { cursor: pointer "
    "}\n"
    "summary > * { margin-right: .7rem } .inner { margin-left: 2rem } small, th { opacity: .7 }\n"
    ".good { color: var(--good); fill: var(--good) } .bad { color: var(--bad); fill: var(--bad) }\n"
    "svg { width: 100%; height: 8rem; border-bottom: 1px solid var(--line) }\n"
    ".file { font-weight: bold } .note { opacity: .7 }\n"
    ".axis { display: flex; justify-content: space-between }\n"
    "</style>\n<h1>sandboxd audit</h1>\n";

static void put_bytes(const char *text, size_t length)
{
    autobuf struct buf inert = {0};
    text_add_inert(&inert, text, length, true);
    for (const char *c = buf_text(&inert); *c; c++) {
        if (strchr("<>&\"'", *c))
            printf("&#%d;", *c);
        else
            putchar(*c);
    }
}

static void put_text(const struct json *value)
{
    put_bytes(json_scalar(value), json_scalar(value) ? json_length(value) : 0);
}

static void put_field(const char *before, const struct json *row, const char *key,
                      const char *after)
{
    if (!json_scalar(json_get(row, key)) || !json_length(json_get(row, key)))
        return;
    fputs(before, stdout);
    put_text(json_get(row, key));
    fputs(after, stdout);
}

static void put_table(const struct column *columns, const struct json *rows)
{
    if (!json_length(rows)) {
        puts("<p>None.</p>");
        return;
    }
    fputs("<table><tr>", stdout);
    for (const struct column *column = columns; column->heading; column++)
        printf("<th>%s</th>", column->heading);
    JSON_FOREACH (row, rows) {
        fputs("</tr>\n<tr>", stdout);
        for (const struct column *column = columns; column->heading; column++) {
            fputs("<td>", stdout);
            put_text(json_get(row, column->key));
            fputs("</td>", stdout);
        }
    }
    puts("</tr></table>");
}

/* A bucket is named by the start of a time, cut after its day, hour or minute. */
static int64_t bucket_number(const struct json *bucket)
{
    const char *at = json_get_string(bucket, "at");
    struct tm time = {0};
    size_t length = at ? strlen(at) : 0;
    if (at)
        strptime(at, length <= 10 ? "%F" : length <= 13 ? "%F %H" : "%F %H:%M", &time);
    return timegm(&time) / (length <= 10 ? 86400 : length <= 13 ? 3600 : 60);
}

static void put_activity(const struct json *summary)
{
    const struct json *buckets = json_get(summary, "activity");
    int64_t first = bucket_number(json_first(buckets));
    int64_t width = BARS_LEAST;
    int64_t most = 1;
    JSON_FOREACH (bucket, buckets) {
        width = bucket_number(bucket) - first >= width ? bucket_number(bucket) - first + 1 : width;
        most = json_get_int(bucket, "runs", 0) > most ? json_get_int(bucket, "runs", 0) : most;
    }
    printf("<svg viewBox=\"0 0 %" PRId64 " %" PRId64
           "\" preserveAspectRatio=\"none\" role=\"img\">\n",
           width, most);
    JSON_FOREACH (bucket, buckets) {
        const int64_t heights[] = {json_get_int(bucket, "runs", 0),
                                   json_get_int(bucket, "failed", 0)};
        put_field("<g><title>", bucket, "at", "");
        printf(": %" PRId64 " runs, %" PRId64 " failed</title>", heights[0], heights[1]);
        for (int i = 0; i < 2; i++)
            printf("<rect class=\"%s\" x=\"%" PRId64 "\" y=\"%" PRId64
                   "\" width=\".85\" height=\"%" PRId64 "\"/>",
                   i ? "bad" : "good", bucket_number(bucket) - first, most - heights[i],
                   heights[i]);
        puts("</g>");
    }
    size_t length = json_length(json_get(json_first(buckets), "at"));
    put_field("</svg><div class=\"axis\"><small>", json_first(buckets), "at",
              length == 13 ? ":00</small>" : "</small>");
    printf("<small>One bar for each %s, the tallest %" PRId64
           " runs; failed ones in red</small></div>\n",
           length <= 10   ? "day"
           : length <= 13 ? "hour"
                          : "minute",
           most);
}

static void put_summary(const struct json *summary)
{
    static const struct column breaches[] = {{"Limit", "kind"}, {"Runs", "runs"}, {0}};
    static const struct column tools[] = {
        {"Tool", "tool"}, {"Runs", "runs"}, {"Failed", "failed"}, {"Mean ms", "mean_ms"}, {0}};
    static const struct column slowest[] = {
        {"Run", "id"},         {"Tool", "tool"},   {"Status", "status"},
        {"ms", "duration_ms"}, {"Input", "input"}, {0},
    };
    printf("<p>%" PRId64 " runs in %" PRId64 " sessions", json_get_int(summary, "runs", 0),
           json_get_int(summary, "sessions", 0));
    put_field(", from ", summary, "first", "");
    put_field(" to ", summary, "last", " UTC");
    puts(".</p>\n<h2>Activity</h2>");
    if (json_length(json_get(summary, "activity")))
        put_activity(summary);
    put_table(tools, json_get(summary, "tools"));
    puts("<h2>Breaches</h2>");
    put_table(breaches, json_get(summary, "breaches"));
    puts("<h2>Slowest runs</h2>");
    put_table(slowest, json_get(summary, "slowest"));
}

struct diffs {
    struct source *source;
    size_t room; /* left in the page */
    bool withheld;
};

/* History keeps files whole, and the patterns of audit.redact cannot be applied here: another
 * user's query would have to carry them, and they may be secrets. True if it cannot be told. */
static bool has_redact_patterns(void)
{
    autojson struct json *answer = NULL;
    struct error err;
    if (verb_request("status", NULL, false, &answer, &err) == 0)
        return json_true(json_get(answer, "has_redact_patterns"));
    autojson struct json *query = inspect_query(NULL, NULL);
    if (inspect_ask(query, &answer, &err) == 0)
        JSON_FOREACH (row, json_get(answer, "settings"))
            if (text_equal(json_get_string(row, "name"), "audit.redact"))
                return json_length(json_get(row, "value")) > 0;
    return true;
}

static int collect_patch(void *patch, const struct json *row)
{
    const struct json *piece = json_get(row, "patch");
    return piece ? base64_decode(patch, json_string(piece), json_length(piece)) : 0;
}

static void put_patch(const char *line, const char *end)
{
    static const char *const openings[] = {
        [LINE_CONTEXT] = "<span>",
        [LINE_HEADER] = "<span class=\"file\">",
        [LINE_RANGE] = "<span class=\"note\">",
        [LINE_COMMENT] = "<span class=\"note\">",
        [LINE_ADDED] = "<span class=\"good\">",
        [LINE_REMOVED] = "<span class=\"bad\">",
    };
    for (enum line_kind kind = LINE_CONTEXT; line < end; line = edits_line_end(line, end)) {
        kind = display_kind_of(line, kind);
        fputs(openings[kind], stdout);
        put_bytes(line, (size_t)(edits_line_end(line, end) - line));
        fputs("</span>", stdout);
    }
}

static void put_diff(int64_t run, struct diffs *diffs)
{
    if (diffs->withheld) {
        printf("<p><small>changes are left out, since they may hold what audit.redact matches; "
               "<code>sandboxctl diff %" PRId64 "</code> shows them</small></p>\n",
               run);
        return;
    }
    size_t most = diffs->room < RUN_DIFF_MAX ? diffs->room : RUN_DIFF_MAX;
    autobuf struct buf patch = {0};
    autojson struct json *query = json_new_object();
    json_set_int(query, "run", run);
    json_set_int(json_set(query, "diff", json_new_object()), "excerpt", (int64_t)most);
    struct error err = {""};
    if (most && source_query(diffs->source, query, collect_patch, &patch, &err) < 0)
        buf_printf(&patch, "# %s\n", err.text);
    size_t length = patch.length < most ? patch.length : most;
    diffs->room -= length;
    fputs("<small>changes", stdout);
    if (length == most)
        printf(", cut; <code>sandboxctl diff %" PRId64 "</code> shows them all", run);
    fputs("</small><pre>\n", stdout);
    put_patch(buf_text(&patch), buf_text(&patch) + length);
    puts("</pre>");
}

static void put_run(const struct json *run, struct diffs *diffs)
{
    static const struct column breaches[] = {{"Breach", "kind"},
                                             {"Limit", "limit_value"},
                                             {"Observed", "observed"},
                                             {"Detail", "detail"},
                                             {0}};
    static const struct column events[] = {{"At", "at"}, {"Event", "detail"}, {0}};
    static const char *const texts[] = {"input", "arguments", "stdout", "stderr", "error"};
    bool good = text_equal(json_get_string(run, "status"), "success");
    printf("<details%s%s><summary><b>%" PRId64 "</b>",
           json_get_int(run, "parent_id", 0) ? " class=\"inner\"" : "", good ? "" : " open",
           json_get_int(run, "id", 0));
    put_field("<small>", run, "started_at", "</small>");
    put_field("<span>", run, "tool", "</span>");
    put_field(good ? "<span class=\"good\">" : "<span class=\"bad\">", run, "status", "</span>");
    put_field("<small>", run, "duration_ms", " ms</small>");
    if (json_get_int(run, "change_count", 0))
        put_field("<small>", run, "change_count", " changed</small>");
    put_field("<code>", run, "input", "</code>");
    puts("</summary>");
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        autofree char *size_key = mem_printf("%s_bytes", texts[i]);
        int64_t size = json_get_int(run, size_key, 0);
        bool cut = size > (int64_t)json_length(json_get(run, texts[i]));
        autofree char *label =
            mem_printf("<small>%s%s%s</small><pre>\n", texts[i], cut ? ", part of " : "",
                       cut ? units_size((uint64_t)size).text : "");
        put_field(label, run, texts[i], "</pre>\n");
    }
    if (json_get_int(run, "change_count", 0))
        put_diff(json_get_int(run, "id", 0), diffs);
    if (json_length(json_get(run, "breach_details")))
        put_table(breaches, json_get(run, "breach_details"));
    if (json_length(json_get(run, "events")))
        put_table(events, json_get(run, "events"));
    puts("</details>");
}

/* The newest session first, and within one, the order in which things happened. */
static int compare_runs(const void *left, const void *right)
{
    const struct json *a = *(const struct json *const *)left;
    const struct json *b = *(const struct json *const *)right;
    int64_t order = json_get_int(b, "session_id", 0) - json_get_int(a, "session_id", 0);
    order = order ? order : json_get_int(a, "id", 0) - json_get_int(b, "id", 0);
    return (order > 0) - (order < 0);
}

static void put_sessions(const struct json *rows, int64_t total, struct diffs *diffs)
{
    size_t count = 0;
    autofree const struct json **runs = mem_resize(NULL, json_length(rows), sizeof(void *));
    JSON_FOREACH (run, rows)
        runs[count++] = run;
    qsort(runs, count, sizeof(void *), compare_runs);

    puts("<h2>Sessions</h2>");
    if (total > (int64_t)count)
        printf("<p>These are the latest %zu runs; --limit shows more.</p>\n", count);
    for (size_t i = 0; i < count; i++) {
        int64_t session = json_get_int(runs[i], "session_id", 0);
        if (i == 0 || session != json_get_int(runs[i - 1], "session_id", 0)) {
            printf("<h3>Session %" PRId64 " <small>", session);
            put_field("", runs[i], "client", ", ");
            put_field("profile ", runs[i], "profile", ", ");
            put_field("folder ", runs[i], "workspace", ", ");
            put_field("uid ", runs[i], "uid", "");
            puts("</small></h3>");
        }
        put_run(runs[i], diffs);
    }
}

int action_report(struct review *review)
{
    autojson struct json *runs = NULL;
    autojson struct json *summary = NULL;
    json_set_int(review->query, "limit", json_get_int(review->query, "limit", RUNS_SHOWN));
    json_set_int(review->query, "detail", AUDIT_SAMPLE);
    int result = source_collect(review->source, review->query, &runs, review->err);
    json_set_bool(review->query, "summary", true);
    if (result < 0 ||
        (result = source_collect(review->source, review->query, &summary, review->err)) < 0)
        return result;
    fputs(head, stdout);
    put_summary(json_first(summary));
    put_sessions(runs, json_get_int(json_first(summary), "runs", 0),
                 &(struct diffs){review->source, ALL_DIFFS_MAX, has_redact_patterns()});
    return puts("</html>") < 0;
}
