/* Where a patch is written: a buffer that is handed on whenever it has filled. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

struct output {
    /* Takes the next piece. A negative result ends the output. NULL discards everything. */
    int (*deliver)(void *context, const char *data, size_t length);
    void *context;
    bool as_comment; /* starts each line with "# ", so that `git apply` passes over it */
    int result;      /* the first failure of `deliver` */

    struct buf pending;
    bool in_line;
};

void output_add(struct output *out, const char *data, size_t length);
void output_printf(struct output *out, const char *format, ...) PRINTF(2, 3);
/* Delivers what is pending, frees the buffer, and returns `result`. */
int output_flush(struct output *out);
