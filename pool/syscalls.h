/* The seccomp filter for sandboxes.
 *
 * It lists what is refused, and refuses with an errno: a filter that kills, or a narrow list of
 * what is allowed, breaks ordinary libraries. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* A new descriptor that reads as the BPF program, or -errno. A sandbox that can write to a host
 * folder gets more rules. */
int syscalls_filter(bool writes_to_host, struct error *err);
