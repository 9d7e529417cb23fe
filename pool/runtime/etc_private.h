/* Tells which of the host's settings in /etc a sandbox may not see. Anything uncertain counts as
 * private. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

/* Judges by the name, the owner, the mode and a file's text. `info` is from lstat(). A folder that
 * is not private may still hold files that are. */
bool etc_private(const char *path, const struct stat *info);
