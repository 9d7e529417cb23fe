/* Lists the toolchains that a sandbox of the profile is shown, if it has that setting. */
#pragma once

#include "proto/json.h"

void toolchains_check(struct json *checks, const char *profile);
