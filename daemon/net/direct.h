/* The entries of network.allow that programs can reach without the proxy, because the guest
 * answers in their place. This grants nothing: the daemon judges each connection. */
#pragma once

#include "proto/json.h"

/* For valid entries: an array of objects, each with a `host` and `port` to ask the daemon for, and
 * the `address` to answer at. With `named`, the sandbox's /etc/hosts must lead the host there. */
struct json *direct_listeners(const struct json *entries);
