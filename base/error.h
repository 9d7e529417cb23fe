/* Errors for people: what failed, the value involved, and what to do next.
 *
 * A function that can fail returns a negative errno (or NULL) and fills the caller's `struct
 * error`, which lives on the stack and needs no freeing. Callers add context on the way up. `err`
 * may be NULL when the message is not wanted. */
#pragma once

#include "base/mem.h"

struct error {
    char text[2048];
};

/* Returns -code. */
int error_set(struct error *err, int code, const char *format, ...) PRINTF(3, 4);
/* Appends ": " and what errno means, and returns -errno. */
int error_errno(struct error *err, const char *format, ...) PRINTF(2, 3);
/* Puts "context: " in front of the message, and returns `result`. */
int error_wrap(struct error *err, int result, const char *format, ...) PRINTF(3, 4);
