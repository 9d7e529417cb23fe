/* The doctor's checks for Kubernetes, where the cluster provides part of the isolation. */
#pragma once

#include "proto/json.h"

/* Both append to `checks`. This one returns false if the profile's pods can reach each other. */
bool pods_check_network(struct json *checks, const char *profile);
void pods_check_pids(struct json *checks, const char *profile);
