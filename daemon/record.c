#include "daemon/record.h"

#include <string.h>

#include "base/log.h"
#include "base/text.h"
#include "daemon/retention.h"

#define ARGUMENTS_MAX 256
#define ARGUMENT_MAX  (128 * KIB) /* of each but the main one */
#define ERROR_MAX     (8 * KIB)
#define ROW_OVERHEAD  256 /* bytes, about */

/* Makes the text that is stored, and remembers whether any of it differs from the real thing. */
struct censor {
    const struct redaction *redaction;
    size_t room;
    bool abridged;
};

static struct censor censor_for(const struct call *call, const char *cap)
{
    const struct config *config = call->session->daemon->config;
    return (struct censor){config->redaction, (size_t)settings_number(config->settings, cap),
                           false};
}

static void admit(struct censor *censor, struct buf *out, const char *text, size_t length)
{
    censor->abridged |= redaction_add(censor->redaction, out, text, length, censor->room);
    censor->room -= out->length < censor->room ? out->length : censor->room;
}

/* Secrets are often told by what stands before them: "--token X" in an argv, "KEY=X" in an env. */
static bool secret_by_position(const struct censor *censor, const struct json *before,
                               const struct json *item)
{
    const char *lead = json_key(item) ? json_key(item) : json_scalar(before);
    if (!lead || !json_scalar(item) || !redaction_is_on(censor->redaction))
        return false;
    autofree char *pair =
        mem_printf("%.200s%c%.4000s", lead, json_key(item) ? '=' : ' ', json_scalar(item));
    autobuf struct buf together = {0};
    autobuf struct buf apart = {0};
    size_t split = strnlen(lead, 200) + 1;
    redaction_add(censor->redaction, &together, pair, strlen(pair), MIB);
    redaction_add(censor->redaction, &apart, pair, split, MIB);
    redaction_add(censor->redaction, &apart, pair + split, strlen(pair + split), MIB);
    return !text_equal(buf_text(&together), buf_text(&apart));
}

/* A string that is cut ends with its length, and the whole is still JSON. */
static struct json *admit_value(struct censor *censor, const struct json *value)
{
    if (json_string(value)) {
        autobuf struct buf text = {0};
        bool cut = json_length(value) > censor->room;
        admit(censor, &text, json_string(value), json_length(value));
        if (cut)
            buf_printf(&text, "[... %zu bytes in all]", json_length(value));
        return json_new_bytes(buf_text(&text), text.length);
    }
    if (json_type(value) < JSON_ARRAY)
        return json_copy(value);
    struct json *copy = json_type(value) == JSON_ARRAY ? json_new_array() : json_new_object();
    const struct json *before = NULL;
    JSON_FOREACH (item, value) {
        size_t cost = (json_key(item) ? strlen(json_key(item)) : 0) + 4 +
                      (json_type(item) == JSON_NUMBER ? json_length(item) : 0);
        bool secret = cost <= censor->room && secret_by_position(censor, before, item);
        censor->abridged |= secret || cost > censor->room;
        if (cost > censor->room)
            break;
        censor->room -= cost;
        json_add(copy, json_key(item),
                 secret ? json_new_string(REDACTED) : admit_value(censor, item));
        before = item;
    }
    return copy;
}

/* Each has an equal share of the room, so that a large one cannot push another off the record. */
static struct json *admit_arguments(struct censor *censor, const struct json *arguments,
                                    const struct json *skipped)
{
    size_t count = json_length(arguments) < ARGUMENTS_MAX ? json_length(arguments) : ARGUMENTS_MAX;
    size_t share = censor->room / (count ? count : 1);
    struct json *kept = json_new_object();
    JSON_FOREACH (member, arguments) {
        bool fits = json_length(kept) < count && strlen(json_key(member)) < KIB;
        bool secret = member != skipped && fits && secret_by_position(censor, NULL, member);
        censor->abridged |= secret || (member != skipped && !fits);
        censor->room = share < ARGUMENT_MAX ? share : ARGUMENT_MAX;
        if (member != skipped && fits)
            json_add(kept, json_key(member),
                     secret ? json_new_string(REDACTED) : admit_value(censor, member));
    }
    return kept;
}

int record_start(struct call *call, struct error *err)
{
    struct daemon *daemon = call->session->daemon;
    int result = session_record(call->session, err);
    if (result < 0)
        return result;

    /* The input is the tool's main argument as it was written, or failing that, all of them. */
    const struct json *subject =
        call->tool->subject ? json_get(call->arguments, call->tool->subject) : NULL;
    subject = json_string(subject) ? subject : NULL;
    struct censor censor = censor_for(call, "audit.max_input");
    autojson struct json *others = admit_arguments(&censor, call->arguments, subject);
    autofree char *rest = subject && json_length(others) ? json_text(others) : NULL;
    autofree char *whole = subject ? NULL : json_text(call->arguments);
    autobuf struct buf input = {0};
    censor.room = censor_for(call, "audit.max_input").room;
    if (subject)
        admit(&censor, &input, json_string(subject), json_length(subject));
    else
        json_write(&input, others);

    struct audit_start row = {
        .session = call->session->id,
        .parent = call->parent ? call->parent->run : 0,
        .tool = call->name,
        .input = {buf_text(&input), input.length, whole ? strlen(whole) : json_length(subject)},
        .input_name = subject ? call->tool->subject : NULL,
        .arguments = rest,
        .abridged = censor.abridged,
    };
    int64_t run = audit_start_run(daemon->audit, &row, err);
    call->run = run < 0 ? 0 : run;
    retention_note_growth(daemon->retention,
                          ROW_OVERHEAD + input.length + (rest ? strlen(rest) : 0));
    return run < 0 ? (int)run : 0;
}

static struct audit_text stream_text(const struct call *call, const struct buf *text,
                                     uint64_t printed, struct buf *kept)
{
    struct censor censor = censor_for(call, "audit.max_output");
    admit(&censor, kept, buf_text(text), text->length);
    retention_note_growth(call->session->daemon->retention, kept->length);
    return (struct audit_text){buf_text(kept), kept->length, printed ? printed : text->length};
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
    autobuf struct buf out = {0};
    autobuf struct buf errors = {0};
    autobuf struct buf error = {0};
    if (result->error)
        redaction_add(call->session->daemon->config->redaction, &error, result->error,
                      strlen(result->error), ERROR_MAX);
    struct audit_outcome outcome = {
        .status = result_status_name(result->status),
        .exit_code = result->exit_code,
        .duration_ms = result->duration * 1e3,
        .cpu_ms = result->cpu * 1e3,
        .peak_memory = result->peak_memory,
        .runtime = result->runtime,
        .enforcement = result->enforcement,
        .error = result->error ? buf_text(&error) : NULL,
        .out = stream_text(call, &result->out, result->out_bytes, &out),
        .err = stream_text(call, &result->err, result->err_bytes, &errors),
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
        log_write(LOG_LEVEL_WARNING, &fields, "breach of %s: limit %.12g, observed %.12g %s",
                  fields.breach, breach->limit, breach->observed, breach->detail);
    }
}
