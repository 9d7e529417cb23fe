/* Sends a file or a folder of the host to the guest. */
#pragma once

#include "client/copy/channel.h"

/* `path` itself may be a link, and is followed. Links inside a folder are sent as links. */
int send_path(struct channel *channel, const char *path, struct error *err);
