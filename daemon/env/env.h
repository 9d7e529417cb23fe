/* What every part of the daemon may use: the event loop, the config, the state folder and the
 * audit. The daemon owns it, and keeps it until the loop has ended. */
#pragma once

#include "base/free_space.h"
#include "base/list.h"
#include "daemon/config/config.h"
#include "db/audit.h"
#include "pool/pool_env.h"

struct env {
    struct event_base *loop;
    struct pool_env pool_env;
    char *socket_path;
    char *state_folder;
    struct config *config; /* a reload replaces it: keep no pointer into it across the loop */
    struct audit *audit;
    struct http *http;
    struct parking_places *parking_places;
    bool stopping;
};

/* The state folder's disk, with the config's min_free. */
struct free_space env_free_space(const struct env *env);
/* Writes an event to the log and the audit. `session` and `run` may be 0 for none. */
int env_event(const struct env *env, const char *kind, int64_t session, int64_t run,
              const char *format, ...) PRINTF(5, 6);
