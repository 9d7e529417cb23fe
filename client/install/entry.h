/* Builds the shim's entry for a client's config, and merges it with an existing entry. */
#pragma once

#include "cli/options.h"

/* From --profile and --workspace. `type` may be NULL. Returns NULL if they cannot be used. */
struct json *entry_new(const char *type, const struct options *options, struct error *err);
/* Whether `entry` starts a shim, wherever that is installed. */
bool entry_is_ours(const struct json *entry);
/* Copies the arguments of `old` to `entry`, except for the options that `entry` sets. */
int entry_inherit(struct json *entry, const struct json *old, struct error *err);
