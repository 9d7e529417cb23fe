/* The folders that a session asks for with --mount. Each is judged as a read-only workspace is. */
#pragma once

#include "daemon/config/client_hello.h"
#include "daemon/config/identity.h"

/* Returns an array of "source:target", with the links in each source resolved; or NULL with the
 * reason. It looks at the folders, so it may wait on a hung mount. */
struct json *host_mounts_allow(const struct client_hello *hello, const struct json *roots,
                               const struct json *hide, const struct identity *peer,
                               const struct strv *secrets, struct error *err);
