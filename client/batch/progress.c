#include "client/batch/progress.h"

#include <stdio.h>
#include <unistd.h>

#include "base/clock.h"

#define DRAW_INTERVAL 0.1 /* seconds */
#define ERASE_LINE    "\r\033[K"

struct batch_progress batch_progress_start(void)
{
    return (struct batch_progress){.on_terminal = isatty(STDERR_FILENO), .started_at = clock_now()};
}

void batch_progress_draw(struct batch_progress *progress, size_t running)
{
    double now = clock_now();
    if (!progress->on_terminal || (progress->visible && now - progress->drawn_at < DRAW_INTERVAL))
        return;
    fprintf(stderr, ERASE_LINE "%zu done, %zu failed, %zu running, %.0f s", progress->done,
            progress->failed, running, now - progress->started_at);
    progress->visible = true;
    progress->drawn_at = now;
}

void batch_progress_erase(struct batch_progress *progress)
{
    if (progress->visible)
        fputs(ERASE_LINE, stderr);
    progress->visible = false;
}

void batch_progress_finish(struct batch_progress *progress)
{
    batch_progress_erase(progress);
    if (progress->on_terminal)
        fprintf(stderr, "%zu done, %zu failed, in %.1f s\n", progress->done, progress->failed,
                clock_now() - progress->started_at);
}
