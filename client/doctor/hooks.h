/* Checks that the hooks of `sandboxctl install --shell` are in force. */
#pragma once

#include "proto/json.h"

/* Reports on each client that has one. Returns false if one is not in force. */
bool hooks_check(struct json *checks);
