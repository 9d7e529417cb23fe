#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "base/units.h"
#include "client/audit/actions.h"
#include "db/audit_prune.h"

int action_prune(struct review *review)
{
    const char *age = options_get(review->options, "--older-than");
    const char *size = options_get(review->options, "--max-size");
    const char *path = review->source->path;
    struct audit_bounds bounds = {0};
    if (!age && !size)
        return verb_usage("prune takes --older-than TIME, --max-size SIZE, or both");
    if (json_length(review->query))
        return verb_usage("prune takes no filters, only --older-than and --max-size");
    if (age && units_parse_duration(age, &bounds.age, review->err) < 0)
        return verb_usage("--older-than: %s", review->err->text);
    if (size && units_parse_size(size, &bounds.size, review->err) < 0)
        return verb_usage("--max-size: %s", review->err->text);
    if (size && bounds.size < 256 * KIB)
        return verb_usage("--max-size is at least 256k; give a unit, as in 500m");
    if (!path)
        return error_set(review->err, EPERM, "only the daemon's owner may prune its audit");
    bounds.age = age && bounds.age == 0 ? 0.001 : bounds.age; /* "older than now" is everything */

    int64_t deleted = file_exists(path) ? audit_prune(path, &bounds, review->err) : 0;
    if (deleted >= 0)
        printf(review->as_json ? "{\"deleted\":%" PRId64 "}\n" : "deleted %" PRId64 " runs\n",
               deleted);
    return deleted < 0 ? (int)deleted : 0;
}
