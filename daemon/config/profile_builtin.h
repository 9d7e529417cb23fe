/* The built-in profiles, and which of them a profile of the config is built on. */
#pragma once

#include "proto/json.h"

/* An object of profiles by name, each as it would stand in the config. */
struct json *profile_builtin_all(void);
/* Sets *base to the member of `all` that the profile `name` starts from, or to NULL. `written` is
 * what the config says of that profile, or NULL. Fails for a bad "extends". */
int profile_builtin_base(const struct json *all, const char *name, const struct json *written,
                         const struct json **base, struct error *err);
