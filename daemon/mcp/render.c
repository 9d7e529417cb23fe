#include "daemon/mcp/render.h"

#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "proto/toon.h"

/* Past this many lines the rest is one item, since each costs memory of its own. */
#define LINES_MAX 200000

static bool is_noise(const char *line, size_t length)
{
    while (length && strchr(" \t\r", line[length - 1]) && line[length - 1])
        length--;
    return length == 0 || (length == 2 && memcmp(line, "()", 2) == 0);
}

static struct json *split_lines(const struct buf *stream, bool compact)
{
    autojson struct json *lines = json_new_array();
    const char *end = buf_text(stream) + stream->length;
    for (const char *line = buf_text(stream); line < end;) {
        const char *newline =
            json_length(lines) < LINES_MAX ? memchr(line, '\n', (size_t)(end - line)) : NULL;
        size_t length = (size_t)((newline ? newline : end) - line);
        if (!compact || !is_noise(line, length))
            json_append(lines, json_new_bytes(line, length));
        line += length + 1;
    }
    return json_length(lines) ? TAKE(lines) : NULL;
}

static void begin_line(struct buf *text)
{
    if (text->length && buf_text(text)[text->length - 1] != '\n')
        buf_add_char(text, '\n');
}

static void add_lines(struct buf *text, const struct json *lines)
{
    JSON_FOREACH (line, lines) {
        begin_line(text);
        buf_add(text, json_string(line), json_length(line));
    }
}

static void add_stream(struct buf *text, const struct buf *stream, bool compact)
{
    autojson struct json *lines = compact ? split_lines(stream, true) : NULL;
    if (compact)
        add_lines(text, lines);
    else
        buf_add(text, buf_text(stream), stream->length);
}

static void add_output(struct buf *text, const struct result *result, bool compact)
{
    if (result->interleaved.length) {
        add_stream(text, &result->interleaved, compact);
    } else {
        add_stream(text, &result->out, compact);
        add_stream(text, &result->err, compact);
    }
}

static char *explain(const struct breach *breach)
{
    struct units_text size = units_size(breach->limit > 0 ? (uint64_t)breach->limit : 0);
    struct units_text time = units_duration(breach->limit);
    switch (breach->kind) {
    case BREACH_WALL_TIME:
        if (*breach->detail)
            return mem_printf("the process was stopped after %s. Start it again, or raise %s.",
                              time.text, breach->detail);
        return mem_printf("the run was stopped after %s. Do less in one call, or pass a larger "
                          "timeout (up to limits.max_timeout) or raise limits.timeout.",
                          time.text);
    case BREACH_CPU_TIME:
        return mem_printf("the run %s %s of CPU; the limit is %s over all its processes. Split the "
                          "work over several calls, or raise limits.cpu_time.",
                          breach->stopped ? "was stopped after using" : "used",
                          units_duration(breach->observed).text, time.text);
    case BREACH_MEMORY:
        return mem_printf("%s the limit of %s, which files count towards unless they are on disk. "
                          "Work in smaller pieces, or raise limits.memory.",
                          breach->source == BREACH_BY_KERNEL ? "a process was killed at"
                                                             : "the run needed more than",
                          size.text);
    case BREACH_PIDS:
        return mem_printf(
            "the sandbox reached its limit of %.0f processes and threads. Start fewer "
            "at once, or raise limits.pids.",
            breach->limit);
    case BREACH_DISK:
        if (text_equal(breach->detail, BREACH_MIN_FREE))
            return mem_printf("the host's disk has less than %s free (min_free). Delete files, or "
                              "ask the user to make room.",
                              size.text);
        if (!*breach->detail)
            return mem_printf("a write found no room. /tmp holds %s (limits.tmp), and /workspace "
                              "has limits.workspace. Write less, or raise those.",
                              size.text);
        return mem_printf(
            "%s is full at %s. Delete files or write less, or raise limits.%s.",
            text_equal(breach->detail, "/sandbox") ? "HOME (/sandbox)" : breach->detail, size.text,
            text_equal(breach->detail, "/workspace") ? "workspace" : "tmp");
    case BREACH_OUTPUT:
        return mem_printf(breach->stopped
                              ? "the run was stopped for printing %.0f bytes, past %s. Print less, "
                                "or write to a file in /workspace."
                              : "%.0f bytes were printed, and only the first and last are shown "
                                "(limits.output is %s). Print less, or write to a file in "
                                "/workspace and read it in parts.",
                          breach->observed, size.text);
    default:
        return mem_printf("%s", breach->detail);
    }
}

/* What happened and what to do about it, in a sentence or two that begin with the kind. */
static char *explain_breach(const struct breach *breach)
{
    autofree char *words = explain(breach);
    return mem_printf("Limit %s: %s%s", breach_kind_name(breach->kind), words,
                      breach->shared ? " Another call that ran at the same time may be the cause."
                                     : "");
}

/* A caller to whom the output was streamed has all of it, whatever the cap. */
static bool is_moot(const struct breach *breach, bool streamed)
{
    return breach->kind == BREACH_OUTPUT && streamed && !breach->stopped;
}

static struct json *breach_kinds(const struct result *result, bool streamed)
{
    autojson struct json *kinds = json_new_array();
    for (size_t i = 0; i < result->breaches.count; i++)
        if (!is_moot(&result->breaches.items[i], streamed))
            json_append(kinds, json_new_string(breach_kind_name(result->breaches.items[i].kind)));
    return json_length(kinds) ? TAKE(kinds) : NULL;
}

static struct json *notices_of(const struct result *result, bool streamed)
{
    autojson struct json *notices = json_new_array();
    for (size_t i = 0; i < result->breaches.count; i++) {
        const struct breach *breach = &result->breaches.items[i];
        autofree char *words = explain_breach(breach);
        /* `error` and `timeoutSeconds` already describe this breach. */
        bool known = breach->kind == BREACH_WALL_TIME;
        if (!known && !is_moot(breach, streamed))
            json_append(notices, json_new_string(words));
    }
    STRV_FOREACH (notice, &result->notices)
        json_append(notices, json_new_string(notice));
    return json_length(notices) ? TAKE(notices) : NULL;
}

static struct json *structure(const struct call *call, bool streamed, bool compact)
{
    const struct result *result = &call->result;
    struct json *fields = json_new_object();
    json_set_string(
        fields, "status",
        result_status_name(result->status < STATUS_CANCELLED ? result->status : STATUS_ERROR));
    json_set(fields, "stdout", streamed ? NULL : split_lines(&result->out, compact));
    json_set(fields, "stderr", streamed ? NULL : split_lines(&result->err, compact));
    bool process_ended = result->process && !result->is_running;
    if (result->exit_code > 0 || (process_ended && result->exit_code == 0))
        json_set_int(fields, "exitCode", result->exit_code);
    if (result->process)
        json_set_int(fields, "process", result->process);
    if (result->is_running)
        json_set_bool(fields, "running", true);

    json_set(fields, "breaches", breach_kinds(result, streamed));
    const struct breach *timeout = breach_find(&result->breaches, BREACH_WALL_TIME);
    if (timeout)
        json_set_double(fields, "timeoutSeconds", timeout->limit);

    json_set_string(fields, "error", result->error);
    json_set(fields, "notices", notices_of(result, streamed));
    if (result->changed)
        json_set(fields, "changed", json_copy(result->changed));
    if (result->changed_count > (int64_t)json_length(result->changed))
        json_set_int(fields, "changedCount", result->changed_count);
    if (call->run)
        json_set_int(fields, "run", call->run);
    if (result->duration >= 0)
        json_set_int(fields, "durationMs", (int64_t)(result->duration * 1e3 + 0.5));
    json_set_string(fields, "cwd", streamed ? result->cwd : NULL);
    if (streamed && result->cpu >= 0)
        json_set_int(fields, "cpuMs", (int64_t)(result->cpu * 1e3 + 0.5));
    if (streamed && result->peak_memory >= 0)
        json_set_int(fields, "peakMemory", result->peak_memory);
    return fields;
}

static void narrate(struct buf *text, const struct result *result, const struct json *fields,
                    bool compact)
{
    if (json_get(fields, "stdout") || json_get(fields, "stderr"))
        add_output(text, result, compact);
    if (result->error) {
        begin_line(text);
        buf_add_text(text, result->error);
    }
    const struct breach *timeout = breach_find(&result->breaches, BREACH_WALL_TIME);
    if (timeout) {
        autofree char *words = explain_breach(timeout);
        begin_line(text);
        buf_add_text(text, words);
    }
    if (result->process) {
        begin_line(text);
        buf_printf(text, "Process %lld %s.", (long long)result->process,
                   result->is_running  ? "is running in the background"
                   : result->exit_code ? "has ended"
                                       : "has ended with exit code 0");
    }
    add_lines(text, json_get(fields, "notices"));
}

/* For a client that is not sent the structured form. */
static void add_changed(struct buf *text, const struct call *call)
{
    const struct result *result = &call->result;
    long long more = result->changed_count - (int64_t)json_length(result->changed);
    begin_line(text);
    buf_printf(text, "Run %lld changed ",
               (long long)(result->is_relayed ? result->process : call->run));
    json_write(text, result->changed);
    if (more)
        buf_printf(text, " and %lld more", more);
}

static void add_toon(struct buf *text, const struct json *fields)
{
    buf_add_text(text, "```toon\n");
    toon_write(text, fields);
    buf_add_text(text, "```");
}

enum render_style render_style_for_client(const char *client)
{
    /* These show the model the structured form, as escaped JSON, whenever there is one. */
    bool drops_text = text_equal(client, "claude-code") || text_equal(client, "codex-mcp-client");
    return drops_text ? RENDER_TEXT : RENDER_FOR_AGENT;
}

/* Some frameworks end an agent's run after two errors in a row. */
static bool is_error(const struct call *call)
{
    return call->result.status != STATUS_SUCCESS &&
           !(call->tool->exit_code_is_answer && call->result.only_exit_code_failed);
}

struct json *render_result(const struct call *call, enum render_style style)
{
    const struct result *result = &call->result;
    const char *mode = settings_text(call->profile->settings, "output_mode");
    bool compact = call->tool->compactable && !text_equal(mode, "exact");
    autojson struct json *fields = structure(call, style == RENDER_STREAMED, compact);
    bool for_agent = style == RENDER_FOR_AGENT || style == RENDER_TEXT;
    autobuf struct buf text = {0};
    if (compact && for_agent && text_equal(mode, "toon"))
        add_toon(&text, fields);
    else
        narrate(&text, result, fields, compact);
    if (style == RENDER_TEXT && !text.length && !result->images)
        buf_add_text(&text, "(no output)");
    if (style == RENDER_TEXT && result->changed && !(compact && text_equal(mode, "toon")))
        add_changed(&text, call);

    struct json *reply = json_new_object();
    struct json *content = json_set(reply, "content", json_new_array());
    struct json *block = json_append(content, json_new_object());
    json_set_string(block, "type", "text");
    json_set(block, "text", json_new_bytes(buf_text(&text), text.length));
    JSON_FOREACH (image, result->images)
        json_append(content, json_copy(image));
    /* Some clients drop the images of a result that has both. */
    if (!for_agent || (style == RENDER_FOR_AGENT && !result->images))
        json_set(reply, "structuredContent", TAKE(fields));
    json_set_bool(reply, "isError", is_error(call));
    return reply;
}
