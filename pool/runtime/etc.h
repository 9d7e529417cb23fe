/* Chooses what a bubblewrap sandbox sees of the host's /etc: the settings that programs under /usr
 * need, without any that are private. Each path costs a mount, so a folder is mounted whole if it
 * has several files and all of them are shown. */
#pragma once

#include "base/spawn.h"
#include "pool/mounts.h"

struct etc;

struct etc *etc_new(const struct pool_env *pool_env);
/* Appends bubblewrap's options, but none for what `mounts` covers. The caller closes the
 * descriptors that this adds. The choice is made again only
 * when a file behind it has changed. */
int etc_add_options(struct etc *etc, const struct mounts *mounts, struct spawn *spawn,
                    struct error *err);
void etc_free(struct etc *etc);
