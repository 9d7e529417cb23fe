/* Cuts and redacts what goes on record, and remembers whether any of it differs from the real
 * thing. */
#pragma once

#include "daemon/config/redaction.h"

struct censor {
    const struct redaction *redaction;
    size_t room; /* bytes that may still be kept */
    bool abridged;
    struct pattern_budget budget; /* for all its texts together; starts zeroed */
};

/* `out` starts empty. */
void censor_text(struct censor *censor, struct buf *out, const char *text, size_t length);
/* A copy of all but the member `skipped`. Each has an equal share of the room, so that a large one
 * cannot push another off the record. */
struct json *censor_arguments(struct censor *censor, const struct json *arguments,
                              const struct json *skipped);
