/* What history leaves out of a folder. Paths are relative to it. */
#pragma once

#include "proto/json.h"

/* Whether the folder at `path` can be made again: node_modules, __pycache__, a virtual environment,
 * or one with a CACHEDIR.TAG. */
bool exclusions_is_cache(int root, const char *path);
/* Whether one of the `hide` globs matches the path, or a folder above it. */
bool exclusions_is_hidden(const struct json *hide, const char *path);
