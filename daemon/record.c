#include "daemon/record.h"

#include <string.h>

#include "base/log.h"
#include "base/utf8.h"

#define INPUT_MAX    (1 * MIB)
#define ARGUMENT_MAX (64 * KIB)
#define OUTPUT_MAX   (1 * MIB)
#define MEMBERS_MAX  64

static struct audit_text capped(const char *text, size_t length, uint64_t full_length, size_t most)
{
    return (struct audit_text){text, utf8_floor(text, length, most), full_length};
}

/* A long value gives way to its start and its length, so that the whole is still JSON. */
static struct json *abridge(const struct json *value)
{
    autofree char *written = json_string(value) ? NULL : json_text(value);
    const char *text = written ? written : json_string(value);
    size_t length = written ? strlen(written) : json_length(value);
    if (length <= ARGUMENT_MAX)
        return json_copy(value);
    autobuf struct buf start = {0};
    buf_add(&start, text, utf8_floor(text, length, ARGUMENT_MAX));
    buf_printf(&start, "[... %zu bytes in all]", length);
    return json_new_bytes(buf_text(&start), start.length);
}

static char *other_arguments(const struct json *arguments, const struct json *subject)
{
    autojson struct json *rest = json_new_object();
    JSON_FOREACH (member, arguments)
        if (member != subject && json_length(rest) < MEMBERS_MAX && strlen(json_key(member)) < KIB)
            json_add(rest, json_key(member), abridge(member));
    return json_length(rest) ? json_text(rest) : NULL;
}

int record_start(struct call *call, struct error *err)
{
    int result = session_record(call->session, err);
    if (result < 0)
        return result;

    /* The input is the tool's main argument as it was written, or failing that, all of them. */
    const struct json *subject =
        call->tool->subject ? json_get(call->arguments, call->tool->subject) : NULL;
    autofree char *whole = json_string(subject) ? NULL : json_text(call->arguments);
    autofree char *rest = whole ? NULL : other_arguments(call->arguments, subject);
    size_t length = whole ? strlen(whole) : json_length(subject);
    struct audit_start row = {
        .session = call->session->id,
        .parent = call->parent ? call->parent->run : 0,
        .tool = call->name,
        .input = capped(whole ? whole : json_string(subject), length, length, INPUT_MAX),
        .arguments = rest,
    };
    int64_t run = audit_start_run(call->session->daemon->audit, &row, err);
    call->run = run < 0 ? 0 : run;
    return run < 0 ? (int)run : 0;
}

static struct audit_text stream_text(const struct buf *text, uint64_t printed)
{
    return capped(buf_text(text), text->length, printed ? printed : text->length, OUTPUT_MAX);
}

int record_outcome(const struct call *call, struct error *err)
{
    const struct result *result = &call->result;
    struct audit_breach breaches[BREACH_KINDS];
    for (size_t i = 0; i < result->breaches.count; i++) {
        const struct breach *breach = &result->breaches.items[i];
        breaches[i] = (struct audit_breach){
            .kind = breach_kind_name(breach->kind),
            .limit = breach->limit,
            .observed = breach->observed,
            .scope = breach->shared ? "sandbox" : "run",
            .source = breach_source_name(breach->source),
            .detail = *breach->detail ? breach->detail : NULL,
        };
    }
    struct audit_outcome outcome = {
        .status = result_status_name(result->status),
        .exit_code = result->exit_code,
        .duration_ms = result->duration * 1e3,
        .cpu_ms = result->cpu * 1e3,
        .peak_memory = result->peak_memory,
        .runtime = result->runtime,
        .enforcement = result->enforcement,
        .error = result->error,
        .out = stream_text(&result->out, result->out_bytes),
        .err = stream_text(&result->err, result->err_bytes),
        .breaches = breaches,
        .breach_count = result->breaches.count,
    };
    return audit_finish_run(call->session->daemon->audit, call->run, &outcome, err);
}

void record_log_breaches(const struct call *call)
{
    for (size_t i = 0; i < call->result.breaches.count; i++) {
        const struct breach *breach = &call->result.breaches.items[i];
        struct log_fields fields = {call->session->id, call->run, breach_kind_name(breach->kind)};
        log_write(LOG_LEVEL_WARNING, &fields, "breach of %s: limit %.15g, observed %.15g %s",
                  fields.breach, breach->limit, breach->observed, breach->detail);
    }
}
