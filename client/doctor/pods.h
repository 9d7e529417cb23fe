/* What the doctor checks only on Kubernetes, where some walls are the cluster's to provide. */
#pragma once

#include "proto/json.h"

/* Both append to `checks`. This one returns false if the profile's pods are not kept apart. */
bool pods_check_network(struct json *checks, const char *profile);
void pods_check_pids(struct json *checks, const char *profile);
