/* A batch's counts, and the line that shows them on standard error if that is a terminal. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct batch_progress {
    size_t done;
    size_t failed;  /* of those done: any status but success */
    size_t not_run; /* of those failed */

    /* Private. */
    bool on_terminal;
    bool visible;
    double started_at;
    double drawn_at;
};

struct batch_progress batch_progress_start(void);
/* Redraws the line, at most ten times a second. */
void batch_progress_draw(struct batch_progress *progress, size_t running);
/* Erases the line, so that something else can be printed on the terminal. */
void batch_progress_erase(struct batch_progress *progress);
/* Leaves the final counts on a line of their own. */
void batch_progress_finish(struct batch_progress *progress);
