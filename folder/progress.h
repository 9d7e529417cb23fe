/* Shows the daemon that a long piece of work is advancing, so that it can tell a large folder from
 * one that does not answer. */
#pragma once

#include <stddef.h>

struct progress {
    int socket; /* -1 if nobody waits */
    size_t unreported;
};

/* Counts paths or changes that have been dealt with, and sends a space for each thousand. */
void progress_add(struct progress *progress, size_t count);
