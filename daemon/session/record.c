#include "daemon/session/record.h"

#include <string.h>

#include "base/credentials.h"
#include "base/log.h"
#include "daemon/call/censor.h"
#include "daemon/env/retention.h"
#include "db/audit_format.h"

#define ERROR_MAX    (8 * KIB)
#define REFUSED_MAX  (4 * KIB) /* of each text in a row that waits in memory */
#define ROW_OVERHEAD 256       /* bytes, about */

static struct censor censor_for(const struct call *call, const char *cap)
{
    const struct config *config = call->session->env->config;
    return (struct censor){config->redaction, (size_t)settings_number(config->settings, cap),
                           false};
}

/* Only the daemon's owner may mark runs as the doctor's, since audit reviews leave those out. */
static bool is_probe(const struct session *session)
{
    return session->hello->is_doctor && identity_is_owner(&session->identity);
}

/* A copy of the arguments without their secret, or NULL if they hold none. */
static struct json *withhold_secret(const struct call *call)
{
    const char *name = call->tool->secret_argument ? call->tool->secret_argument(call) : NULL;
    if (!name || !json_get(call->arguments, name))
        return NULL;
    struct json *arguments = json_copy(call->arguments);
    json_set_string(arguments, name, REDACTED);
    return arguments;
}

/* The row borrows its texts from `input` and `rest`, which are cut to about `room` bytes. */
static struct audit_start describe(const struct call *call, size_t room, struct buf *input,
                                   char **rest)
{
    autojson struct json *withheld = withhold_secret(call);
    const struct json *arguments = withheld ? withheld : call->arguments;
    /* The input is the tool's main argument as it was written, or failing that, all of them. */
    const struct json *subject =
        call->tool->subject ? json_get(arguments, call->tool->subject) : NULL;
    subject = json_string(subject) ? subject : NULL;
    struct censor censor = censor_for(call, "audit.max_input");
    censor.room = room;
    autojson struct json *others = censor_arguments(&censor, arguments, subject);
    *rest = subject && json_length(others) ? json_text(others) : NULL;
    autofree char *whole = subject ? NULL : json_text(arguments);
    censor.room = room;
    if (subject)
        censor_text(&censor, input, json_string(subject), json_length(subject));
    else
        json_write(input, others);

    return (struct audit_start){
        .session = call->session->id,
        .parent = call->parent ? call->parent->run : 0,
        .tool = is_probe(call->session) ? AUDIT_DOCTOR : call->name,
        .input = {buf_text(input), input->length, whole ? strlen(whole) : json_length(subject)},
        .input_name = subject ? call->tool->subject : NULL,
        .arguments = *rest,
        .abridged = censor.abridged || withheld,
        .may_free_space = call->session->workspace->folder != NULL,
    };
}

int record_start(struct call *call, struct error *err)
{
    struct env *env = call->session->env;
    int result = session_record(call->session, err);
    if (result < 0)
        return result;
    autobuf struct buf input = {0};
    autofree char *rest = NULL;
    struct audit_start row =
        describe(call, censor_for(call, "audit.max_input").room, &input, &rest);
    int64_t run = audit_start_run(env->audit, &row, err);
    call->run = run < 0 ? 0 : run;
    retention_note_growth(call->session->services->retention,
                          ROW_OVERHEAD + input.length + (rest ? strlen(rest) : 0));
    return run < 0 ? (int)run : 0;
}

void record_refusal(const struct call *call)
{
    const struct session *session = call->session;
    size_t room = censor_for(call, "audit.max_input").room;
    autobuf struct buf input = {0};
    autofree char *rest = NULL;
    struct audit_start row = describe(call, room < REFUSED_MAX ? room : REFUSED_MAX, &input, &rest);
    struct audit_session owner = {
        .uid = session->identity.uid,
        .pid = session->identity.pid,
        .client = session->client,
        .profile = call->profile->name,
    };
    autobuf struct buf error = {0};
    redaction_add(session->env->config->redaction, &error, call->result.error,
                  strlen(call->result.error), REFUSED_MAX);
    log_write(LOG_LEVEL_WARNING, &(struct log_fields){session->id, 0, NULL},
              "a refused call is not on record yet: %s", buf_text(&error));
    audit_add_refusal(session->env->audit, &owner, &row, result_status_name(call->result.status),
                      buf_text(&error));
}

static struct audit_text stream_text(const struct call *call, const struct buf *text,
                                     uint64_t printed, struct buf *kept)
{
    struct censor censor = censor_for(call, "audit.max_output");
    censor_text(&censor, kept, buf_text(text), text->length);
    retention_note_growth(call->session->services->retention, kept->length);
    return (struct audit_text){buf_text(kept), kept->length, printed ? printed : text->length};
}

static size_t own_breaches(const struct result *result)
{
    return result->is_relayed ? 0 : result->breaches.count;
}

int record_outcome(const struct call *call, struct error *err)
{
    const struct result *result = &call->result;
    struct audit_breach breaches[BREACH_KINDS];
    autostrv struct strv details = {0};
    for (size_t i = 0; i < own_breaches(result); i++) {
        const struct breach *breach = &result->breaches.items[i];
        autobuf struct buf detail = {0};
        redaction_add(call->session->env->config->redaction, &detail, breach->detail,
                      strlen(breach->detail), ERROR_MAX);
        STRV_ADD(&details, buf_text(&detail));
        breaches[i] = (struct audit_breach){
            .kind = breach_kind_name(breach->kind),
            .limit = breach->limit,
            .observed = breach->observed,
            .scope = breach->shared ? "sandbox" : "run",
            .source = breach_source_name(breach->source),
            .detail = detail.length ? details.items[i] : NULL,
        };
    }
    autobuf struct buf out = {0};
    autobuf struct buf errors = {0};
    autobuf struct buf error = {0};
    if (result->error)
        redaction_add(call->session->env->config->redaction, &error, result->error,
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
        .out = stream_text(call, result->exact_out.length ? &result->exact_out : &result->out,
                           result->out_bytes, &out),
        .err = stream_text(call, result->exact_err.length ? &result->exact_err : &result->err,
                           result->err_bytes, &errors),
        .breaches = breaches,
        .breach_count = own_breaches(result),
    };
    return audit_finish_run(call->session->env->audit, call->run, &outcome, err);
}

void record_log_breaches(const struct call *call)
{
    for (size_t i = 0; i < own_breaches(&call->result); i++) {
        const struct breach *breach = &call->result.breaches.items[i];
        struct log_fields fields = {call->session->id, call->run, breach_kind_name(breach->kind)};
        log_write(LOG_LEVEL_WARNING, &fields, "breach of %s: limit %.12g, observed %.12g %s",
                  fields.breach, breach->limit, breach->observed, breach->detail);
    }
}
