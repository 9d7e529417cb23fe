/* What `sandboxctl servers` asks: which servers a client would have, whether they work, and which
 * functions have been saved. A server that is tested is started for that alone. */
#pragma once

#include "daemon/session/session.h"

struct inquiry;

/* Called once, on a later turn of the loop. `rows` is NULL if `error` is not. */
typedef void inquiry_answered(void *context, const struct json *rows, const char *error);

struct inquiry_asker {
    const struct identity *identity;
    int64_t visible_uid; /* whose saved tools it may see and remove; negative for everyone's */
    inquiry_answered *answered;
    void *context;
};

/* `params` has "action" (list, test, saved or forget), "name", "profile", "env" and "cwd". */
struct inquiry *control_servers_start(struct env *env, const struct services *services,
                                      const struct inquiry_asker *asker, const struct json *params);
/* May be called at any time, also from the callback. NULL is allowed. */
void control_servers_free(struct inquiry *inquiry);
