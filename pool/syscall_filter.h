/* The seccomp filter for sandboxes.
 *
 * It lists what is refused, and refuses with an errno: a filter that kills, or a narrow list of
 * what is allowed, breaks ordinary libraries. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"
#include "base/error.h"

/* The BPF program, which is never freed. A sandbox that can write to a host folder gets more
 * rules. */
const struct buf *syscall_filter_program(bool writes_to_host, struct error *err);
/* A new descriptor that reads as that program, or -errno. */
int syscall_filter_open(bool writes_to_host, struct error *err);
