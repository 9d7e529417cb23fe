/* Truncates and redacts text for the audit, and remembers whether it changed any. */
#pragma once

#include "daemon/config/redaction.h"

struct censor {
    const struct redaction *redaction;
    size_t room; /* bytes that may still be kept */
    bool abridged;
    struct pattern_budget budget; /* shared by all its texts; starts zeroed */
};

/* `out` starts empty. */
void censor_text(struct censor *censor, struct buf *out, const char *text, size_t length);
/* A copy of all but the member `skipped`. Each has an equal share of the room, so that a large one
 * cannot push another off the record. */
struct json *censor_arguments(struct censor *censor, const struct json *arguments,
                              const struct json *skipped);
