/* The methods behind sandboxctl. A peer sees and controls only its own uid's sessions, unless it
 * is an administrator: the daemon's owner, or root. */
#pragma once

#include "daemon/socket/peer.h"

void control_receive(struct peer *peer, const struct line *line);
/* Gives up the request that it has not answered yet, if there is one. */
void control_drop_pending(struct peer *peer);
bool control_is_admin(const struct peer *peer);
