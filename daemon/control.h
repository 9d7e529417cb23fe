/* The methods behind sandboxctl. A peer sees and controls only its own uid's sessions, unless it
 * is an administrator: the daemon's owner, or root. */
#pragma once

#include "daemon/peer.h"

void control_receive(struct peer *peer, const struct line *line);
bool control_is_admin(const struct peer *peer);
