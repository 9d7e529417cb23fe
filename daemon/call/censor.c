#include "daemon/call/censor.h"

#include <string.h>

#include "base/text.h"

#define ARGUMENTS_MAX 256
#define ARGUMENT_MAX  (128 * KIB) /* of each but the main one */

static bool redact(struct censor *censor, struct buf *out, const char *text, size_t length,
                   size_t most)
{
    if (censor->budget.seconds <= 0)
        censor->budget = pattern_budget_for(MIB);
    return redaction_add_within(censor->redaction, out, text, length, most, &censor->budget);
}

/* `key` is NULL for an item of an array. */
static void add_member(struct censor *censor, struct json *container, const char *key,
                       struct json *value)
{
    autofree char *name = key ? redaction_of_name(censor->redaction, key) : NULL;
    censor->abridged |= key && !text_equal(name, key);
    json_add(container, name, value);
}

void censor_text(struct censor *censor, struct buf *out, const char *text, size_t length)
{
    censor->abridged |= redact(censor, out, text, length, censor->room);
    censor->room -= out->length < censor->room ? out->length : censor->room;
}

/* Secrets are often recognised by the text before them: "--token X" in an argv, "KEY=X" in an env.
 */
static bool secret_by_position(struct censor *censor, const struct json *before,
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
    redact(censor, &together, pair, strlen(pair), MIB);
    redact(censor, &apart, pair, split, MIB);
    redact(censor, &apart, pair + split, strlen(pair + split), MIB);
    return !text_equal(buf_text(&together), buf_text(&apart));
}

/* A string that is cut ends with its length, and the whole is still JSON. */
static struct json *censor_value(struct censor *censor, const struct json *value)
{
    if (json_string(value)) {
        autobuf struct buf text = {0};
        bool cut = json_length(value) > censor->room;
        censor_text(censor, &text, json_string(value), json_length(value));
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
        add_member(censor, copy, json_key(item),
                   secret ? json_new_string(REDACTED) : censor_value(censor, item));
        before = item;
    }
    return copy;
}

struct json *censor_arguments(struct censor *censor, const struct json *arguments,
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
            add_member(censor, kept, json_key(member),
                       secret ? json_new_string(REDACTED) : censor_value(censor, member));
    }
    return kept;
}
