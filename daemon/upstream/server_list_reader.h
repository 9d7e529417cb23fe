/* Loads a lineup off the event loop: its files and the programs' PATH may be on a hung mount. */
#pragma once

#include "base/offload.h"
#include "daemon/upstream/server_list.h"

/* Takes over the lineup. */
typedef void lineup_read(void *context, struct lineup *lineup);

/* The arguments are lineup_load()'s, and are copied. */
struct offload *lineup_reader_start(struct event_base *loop, const struct json *configured,
                                    const char *config_path,
                                    const struct surroundings *surroundings, lineup_read *done,
                                    void *context, struct error *err);
