#include "daemon/upstream/transport.h"

#include <errno.h>

#include "base/utf8.h"
#include "proto/lines.h"

#define STDERR_KEPT  (16 * KIB) /* more than is shown, so that no secret is cut before redaction */
#define STDERR_SHOWN 1500

static void fail_unreadable(struct transport *transport, const struct line *line, const char *why)
{
    const struct skim *found = lines_skim(line, &(struct skim){0});
    autojson struct json *id = found->is_response ? skim_id(found) : NULL;
    autofree char *words = mem_printf("its answer cannot be used: %s", why);
    if (id)
        transport->handlers->failed(transport->context, json_int(id, 0), words);
}

void transport_deliver(struct transport *transport, const struct line *line)
{
    if (!transport->handlers || lines_is_blank(line))
        return;
    autojson struct json *message = NULL;
    struct error err;
    int result = line->overflow
                     ? error_set(&err, E2BIG, "it is larger than 16 MiB; ask for less at a time")
                     : json_parse(line->text, line->length, &message, &err);
    if (result < 0) {
        fail_unreadable(transport, line, err.text);
    } else if (json_type(message) != JSON_ARRAY) {
        transport->handlers->message(transport->context, message);
    } else {
        JSON_FOREACH (item, message) {
            autojson struct json *copy = json_copy(item);
            if (transport->handlers)
                transport->handlers->message(transport->context, copy);
        }
    }
}

void transport_bound_stderr(struct buf *errors)
{
    if (errors->length > STDERR_KEPT)
        buf_consume(errors, errors->length - STDERR_KEPT);
}

void transport_add_stderr(const struct transport *transport, const struct buf *errors,
                          struct buf *out)
{
    autobuf struct buf all = {0};
    secrets_redact(transport->definition->secrets, &all, buf_text(errors), errors->length);
    buf_trim(&all);
    if (all.length > STDERR_SHOWN)
        buf_consume(&all, all.length - STDERR_SHOWN);
    utf8_add_repaired(out, buf_text(&all), all.length);
}

char *transport_explain_stderr(const struct transport *transport, const struct buf *errors)
{
    autobuf struct buf tail = {0};
    transport_add_stderr(transport, errors, &tail);
    return tail.length ? mem_printf(". The end of its stderr:\n%s", buf_text(&tail))
                       : mem_strdup(", and wrote nothing to stderr");
}
