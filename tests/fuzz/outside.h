/* All that a daemon can reach beyond its own folder, replaced at link time (see meson.build).
 *
 * While `outside` is set, no program is started, no name is resolved and no folder is mounted. A
 * sandbox and a tunnel are socket pairs, and libcurl connects only to `web_socket`, once for each
 * request. What would run on a thread runs on the loop, so that an input always takes the same way.
 * While it is NULL, the real functions are called. */
#pragma once

#include "daemon/net/allowlist.h"

struct event_base;

struct outside {
    const char *web_socket;
    /* Called when the daemon would start its loop, which runs to its end afterwards. */
    void (*drive)(void);
    /* These two take over `fd`, or return false to refuse. */
    bool (*start_guest)(int fd);
    bool (*connect)(int fd, const struct address *address, uint16_t port);
    /* Adds the addresses of its host, if there are any. */
    void (*look_up)(struct destination *place);
    const char *folder; /* the only one that a hello may name; or NULL */

    struct event_base *loop; /* set when the daemon has been made */
};

extern struct outside *outside;
