/* Time as seconds in a double. */
#pragma once

#include <time.h>

/* Since some fixed moment; never steps back. */
static inline double clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}
