/* The bytecode of the host's own Python, kept in a file so that a new daemon need not compile it.
 *
 * The file has a SHA-256, the interpreter's version, a NUL and the bytecode. The hash covers the
 * rest and the guest's source, so a file that is damaged, or from another build, is ignored. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

/* Appends the version, the NUL and the bytecode. Returns false if the file is of no use. */
bool bytecode_file_read(const char *path, struct buf *out);
/* A failure is not reported, since it costs only time. */
void bytecode_file_write(const char *path, const char *version, const char *data, size_t length);
