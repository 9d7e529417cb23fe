/* The path and query of a request for a service. Servers disagree about how a path is decoded, so
 * one is refused if any common reading of it has a dot segment. */
#pragma once

#include "base/error.h"

int service_target_check(const char *target, struct error *err);
/* For policy and the record: with the path's printable ASCII decoded, and no repeated slashes. */
char *service_target_plain(const char *target);
