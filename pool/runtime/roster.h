/* Which of an engine's containers are this daemon's, and removing those that have no sandbox.
 *
 * A container is ours if it has both of our labels; no other is ever named to the engine. While
 * any may exist, a folder in the state folder says so, and tells the next daemon to sweep. */
#pragma once

#include "base/error.h"
#include "pool/site.h"

struct roster;

/* `settled` is called, from the loop, each time that the last removal or sweep under way ends. */
struct roster *roster_new(const struct site *site, const char *program,
                          void (*settled)(void *context), void *context);
/* It must not be busy. */
void roster_free(struct roster *roster);

/* Whether an earlier daemon, or a removal that failed, may have left containers behind. */
bool roster_needs_sweep(const struct roster *roster);
bool roster_is_busy(const struct roster *roster);
/* Appends the options that mark a container as ours. */
void roster_labels(const struct roster *roster, struct strv *argv);
/* Call it before the container is created. Returns the folder to start its client in. */
const char *roster_add(struct roster *roster, const char *name, struct error *err);
/* Takes it off the roster, and removes it from the engine unless it is known to be `gone`. */
void roster_remove(struct roster *roster, const char *name, bool gone);
/* Removes every container of ours that is not on the roster. */
void roster_sweep(struct roster *roster);
