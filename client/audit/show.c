/* One run in full, and the totals of many. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "client/audit/actions.h"

/* The text is indented, so that it cannot be mistaken for one of our headings. */
static void print_block(const char *heading, const struct json *text, int64_t full_length)
{
    if (!json_length(text))
        return;
    printf("\n%s", heading);
    if (full_length > (int64_t)json_length(text))
        printf(" (%" PRId64 " bytes before it was cut)", full_length);
    autobuf struct buf inert = {0};
    text_add_inert(&inert, json_string(text), json_length(text), true);
    puts(":");
    for (const char *line = buf_text(&inert); *line;) {
        size_t length = strcspn(line, "\n");
        printf("    %.*s\n", (int)length, line);
        line += length + (line[length] != '\0');
    }
}

static void print_facts(const struct json *run)
{
    static const char *const facts[] = {
        "id",         "parent_id",   "tool",        "status",  "exit_code", "error",
        "session_id", "uid",         "client",      "profile", "workspace", "started_at",
        "runtime",    "enforcement", "duration_ms", "cpu_ms",
    };
    for (size_t i = 0; i < COUNT_OF(facts); i++)
        if (json_scalar(json_get(run, facts[i])))
            table_print_line("%-12s %s", facts[i], json_scalar(json_get(run, facts[i])));
    int64_t peak = json_get_int(run, "peak_memory", -1);
    if (peak >= 0)
        table_print_line("%-12s %s", "peak_memory", units_size((uint64_t)peak).text);
}

static void print_table(const char *heading, const struct column *columns, const struct json *rows)
{
    if (!json_length(rows))
        return;
    printf("\n%s:\n", heading);
    table_print(columns, rows);
}

static char *size_text(const struct json *bytes)
{
    return mem_strdup(units_size((uint64_t)json_int(bytes, 0)).text);
}

static void print_changes(const struct json *run)
{
    static const struct column columns[] = {
        {"KIND", "kind"},
        {"BEFORE", "size_before", size_text},
        {"AFTER", "size_after", size_text},
        {"RESTORABLE", "restorable"},
        {"SCOPE", "scope"},
        {"PATH", "path"},
        {0},
    };
    const struct json *changes = json_get(run, "changes");
    int64_t more = json_get_int(run, "change_count", 0) - (int64_t)json_length(changes);
    print_table("changes", columns, changes);
    if (more > 0)
        printf("and %" PRId64 " more; `sandboxctl diff --stat %" PRId64 "` lists them all\n", more,
               json_get_int(run, "id", 0));
}

int action_show(struct review *review)
{
    static const struct column breach_columns[] = {
        {"KIND", "kind"},
        {"LIMIT", "limit_value"},
        {"OBSERVED", "observed"},
        {"SCOPE", "scope"},
        {"SOURCE", "source"},
        {"DETAIL", "detail"},
        {0},
    };
    static const struct column event_columns[] = {
        {"AT (UTC)", "at"}, {"KIND", "kind"}, {"DETAIL", "detail"}, {0}};
    autojson struct json *run = NULL;
    struct json *inner = NULL;
    json_set_int(review->query, "parent", review->run);
    json_set_bool(review->query, "oldest_first", true);
    int result = source_find_run(review->source, review->run, &run, review->err);
    if (result < 0)
        return result;
    result = source_collect(review->source, review->query, &inner, review->err);
    json_set(run, "inner_calls", inner);
    if (result < 0 || review->as_json)
        return result < 0 ? result : verb_print_json(run);

    print_facts(run);
    print_block("input", json_get(run, "input"), json_get_int(run, "input_bytes", 0));
    print_block("arguments", json_get(run, "arguments"), 0);
    print_block("stdout", json_get(run, "stdout"), json_get_int(run, "stdout_bytes", 0));
    print_block("stderr", json_get(run, "stderr"), json_get_int(run, "stderr_bytes", 0));
    print_changes(run);
    print_table("breaches", breach_columns, json_get(run, "breach_details"));
    print_table("events", event_columns, json_get(run, "events"));
    print_table("inner calls", run_columns, inner);
    return 0;
}

int action_stats(struct review *review)
{
    static const struct column statuses[] = {
        {"STATUS", "status", .is_status = true}, {"RUNS", "runs"}, {0}};
    static const struct column breaches[] = {{"KIND", "kind"}, {"RUNS", "runs"}, {0}};
    static const struct column tools[] = {
        {"TOOL", "tool"},       {"RUNS", "runs"},     {"FAILED", "failed"},
        {"MEAN MS", "mean_ms"}, {"MAX MS", "max_ms"}, {0},
    };
    static const struct column slowest[] = {
        {"RUN", "id"},         {"TOOL", "tool"},   {"STATUS", "status", .is_status = true},
        {"MS", "duration_ms"}, {"INPUT", "input"}, {0},
    };
    autojson struct json *rows = NULL;
    json_set_bool(review->query, "summary", true);
    int result = source_collect(review->source, review->query, &rows, review->err);
    if (result == 0 && !json_length(rows))
        json_set_int(json_append(rows, json_new_object()), "runs", 0);
    const struct json *summary = json_first(rows);
    if (result < 0 || review->as_json)
        return result < 0 ? result : verb_print_json(summary);

    printf("%" PRId64 " runs in %" PRId64 " sessions, taking %.1fs and %.1fs of CPU\n",
           json_get_int(summary, "runs", 0), json_get_int(summary, "sessions", 0),
           json_double(json_get(summary, "duration_ms"), 0) / 1e3,
           json_double(json_get(summary, "cpu_ms"), 0) / 1e3);
    if (json_get_string(summary, "first"))
        table_print_line("from %.19s to %.19s UTC", json_get_string(summary, "first"),
                         json_get_string(summary, "last"));
    print_table("by status", statuses, json_get(summary, "statuses"));
    print_table("by tool", tools, json_get(summary, "tools"));
    print_table("breaches", breaches, json_get(summary, "breaches"));
    print_table("slowest", slowest, json_get(summary, "slowest"));
    return 0;
}
