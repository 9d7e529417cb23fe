/* `sandboxctl install --shell`: puts the hook into a client's settings, and takes it out. Each
 * function prints what it did, and returns the exit status. `entry` is the server's, whose
 * arguments the hook gets too. */
#pragma once

#include "cli/options.h"

/* Changes nothing. Checks that the hook can be installed, and asks the user if that is needed. */
int shell_prepare(const struct options *options, const struct json *entry);
int shell_install(const struct options *options, const struct json *entry);
/* Says nothing if there is no hook. */
int shell_remove(const struct options *options);
