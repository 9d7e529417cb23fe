/* The method behind `sandboxctl network`. Each user, root included, acts on their own hosts. */
#pragma once

#include "daemon/session/session.h"

/* Does the "action" of `params`, with its "host", "profile" and "workspace". Returns the rows that
 * it listed, allowed or forgot. */
struct json *control_network_act(struct sessions *sessions, const struct identity *identity,
                                 const struct json *params, struct error *err);
