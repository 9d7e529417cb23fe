/* A stdio server in a sandbox. Its life is one run, in a session of its own. The record has its
 * connections, its breaches and the end of its stderr, but neither its messages nor its secrets. */
#pragma once

#include "daemon/upstream/transport.h"

extern const struct transport_kind transport_sandbox;
