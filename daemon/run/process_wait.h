/* A call of the `process` tool that waits: for the end of the process, for a text in its output,
 * for a port, or for its time to pass. Then it is answered with the unread output. */
#pragma once

#include "daemon/run/process.h"

struct process_wait_options {
    double seconds;
    const char *until; /* NULL for none; it must last as long as the call */
    int port;          /* 0 for none */
    bool only_new;     /* the text does not count in output that came before this call */
};

void process_wait_start(struct call *call, struct process *process,
                        const struct process_wait_options *options);
