/* The sockets on the host's loopback that a forwarded port listens on. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct listeners {
    int fds[2]; /* on 127.0.0.1 and ::1; the second is -1 on a host with no IPv6 */
    uint16_t port;
};

#define autolisteners CLEANUP(listeners_close)

/* With `port` 0, the kernel chooses one. The caller closes them, also after a failure. */
int listeners_open(struct listeners *listeners, uint16_t port, struct error *err);
void listeners_close(struct listeners *listeners);
