#include "daemon/upstream/transport.h"

#include <errno.h>

#include "proto/lines.h"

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
