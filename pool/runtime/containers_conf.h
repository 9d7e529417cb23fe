/* Podman's containers.conf for sandboxes: the user's, without what it adds to every container.
 *
 * No option of `podman run` takes away a configured volume, mount or device. So the client is given
 * a file in the state folder that empties those settings, and keeps the rest, such as the runtime.
 */
#pragma once

#include "base/error.h"
#include "base/strv.h"

/* The file's folder, which holds nothing else. The caller frees it. */
char *containers_conf_folder(void);
/* Brings the file up to date, and appends the client's environment, which names it.
 * `has_override`: Podman can read one more file after its own, and replace a list from there. */
int containers_conf_apply(struct strv *env, bool has_override, struct error *err);
