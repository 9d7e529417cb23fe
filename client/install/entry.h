/* What a client's entry for the shim says, and how it takes in what is already there. */
#pragma once

#include "cli/options.h"

/* From --profile and --workspace. `type` may be NULL. Returns NULL if they cannot be used. */
struct json *entry_new(const char *type, const struct options *options, struct error *err);
/* Whether `entry` starts a shim, wherever that is installed. */
bool entry_is_ours(const struct json *entry);
/* Gives `entry` the arguments of `old`, but for the options that it sets itself. */
int entry_inherit(struct json *entry, const struct json *old, struct error *err);
