#include "daemon/config/redaction.h"

#include "base/utf8.h"

/* Bytes scanned past the cut, so that a secret which crosses it is still recognised. */
#define OVERHANG (16 * KIB)

struct redaction {
    bool credentials;
    size_t count;
    struct pattern *patterns[];
};

struct redaction *redaction_new(const struct json *patterns, bool credentials, struct error *err)
{
    struct redaction *redaction =
        mem_alloc(sizeof *redaction + json_length(patterns) * sizeof(void *));
    redaction->credentials = credentials;
    JSON_FOREACH (source, patterns) {
        if (!(redaction->patterns[redaction->count++] = pattern_new(json_string(source), err))) {
            redaction_free(redaction);
            return NULL;
        }
    }
    return redaction;
}

void redaction_free(struct redaction *redaction)
{
    for (size_t i = 0; redaction && i < redaction->count; i++)
        pattern_free(redaction->patterns[i]);
    free(redaction);
}

bool redaction_is_on(const struct redaction *redaction)
{
    return redaction->credentials || redaction->count > 0;
}

bool redaction_add_within(const struct redaction *redaction, struct buf *out, const char *text,
                          size_t length, size_t most, struct pattern_budget *budget)
{
    autobuf struct buf work = {0};
    size_t replaced = 0;
    size_t seen = utf8_floor(text, length, most + (redaction_is_on(redaction) ? OVERHANG : 0));
    buf_add(&work, text, seen);
    for (size_t i = 0; i < redaction->count; i++)
        replaced += pattern_replace(redaction->patterns[i], &work, REDACTED, budget);
    if (redaction->credentials) {
        autobuf struct buf before = work;
        work = (struct buf){0};
        replaced += credentials_redact(&work, buf_text(&before), before.length, seen < length);
    }
    utf8_add_repaired(out, buf_text(&work), utf8_floor(buf_text(&work), work.length, most));
    return replaced || length > most;
}

bool redaction_add(const struct redaction *redaction, struct buf *out, const char *text,
                   size_t length, size_t most)
{
    struct pattern_budget budget = pattern_budget_for(length < most ? length : most);
    return redaction_add_within(redaction, out, text, length, most, &budget);
}

char *redaction_of_name(const struct redaction *redaction, const char *name)
{
    return redaction->credentials ? credentials_redacted(name) : mem_strdup(name);
}
