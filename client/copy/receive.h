/* Makes the file or folder that the guest sends. None of what it sends is trusted.
 *
 * An entry has a name and no path, and is made in a folder that is open already, so nothing is
 * written through a link or outside the target. A file gets its name only once it is whole. */
#pragma once

#include "client/copy/channel.h"

/* Makes `path` itself, whatever name the guest gives it. With a final slash it must be a folder. */
int receive_path(struct channel *channel, const char *path, struct error *err);
