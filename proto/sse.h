/* Cuts a stream of server-sent events into their data, in bounded memory.
 *
 * Give input to sse_add(), then call sse_next() until it returns 0. A zeroed struct with
 * `lines.limit` set is ready for use. Names and comments are ignored. */
#pragma once

#include "proto/lines.h"

struct sse {
    struct lines lines;
    char *last_id; /* of the last whole event, from which the stream resumes; or NULL */
    double retry;  /* seconds to wait before it resumes, as last set by the stream */

    /* Private. */
    struct buf data;
    char *id;
    bool begun;
    bool after_cr;
    bool returned;
};

void sse_add(struct sse *sse, const char *data, size_t length);
/* Returns 1 with the next event's data, valid until the next call; 0 if more input is needed; or
 * -EMSGSIZE, after which the stream is of no more use. */
int sse_next(struct sse *sse, struct line *data);
/* Prepares for a new connection: drops any unfinished event, and keeps `last_id` and `retry`. */
void sse_restart(struct sse *sse);
void sse_free(struct sse *sse);
