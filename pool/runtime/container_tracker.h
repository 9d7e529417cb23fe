/* Which of an engine's containers, or a namespace's pods, are this daemon's, and removing those
 * that have no sandbox.
 *
 * A container is ours if it has all of our labels; no other is ever named to the engine. While
 * any may exist, a folder in the state folder says so, and tells the next daemon to sweep. */
#pragma once

#include "base/error.h"
#include "pool/site.h"

struct roster;

/* How a kind of client is spoken to. */
struct roster_verbs {
    const char *things; /* "containers" */
    /* Appends the arguments that print the names of those with all these labels, one to a line. */
    void (*add_listing)(struct strv *arguments, const struct strv *labels);
    const char *const *removal; /* the arguments before the names */
    double timeout;             /* as in struct command_plan */
};

/* `name` is unique among rosters. `client` is a program and the options that it always needs.
 * `settled` is called, from the loop, each time that the last removal or sweep under way ends. */
struct roster *roster_new(const struct site *site, const char *name, const struct strv *client,
                          const struct roster_verbs *verbs, void (*settled)(void *context),
                          void *context);
/* Finds the client of each roster, with a name that starts so, that an earlier daemon left unswept.
 */
void roster_recall(const char *prefix, void (*found)(void *context, const struct strv *client),
                   void *context);
/* It must not be busy. */
void roster_free(struct roster *roster);

/* Whether an earlier daemon, or a removal that failed, may have left containers behind. */
bool roster_needs_sweep(const struct roster *roster);
bool roster_is_busy(const struct roster *roster);
/* Narrows what is ours, where another roster of this daemon may see the same containers. */
void roster_add_label(struct roster *roster, const char *name, const char *value);
/* What marks a container as ours, each as NAME=VALUE. */
const struct strv *roster_labels(const struct roster *roster);
/* Call it before the container is created. Returns the folder to start its client in. */
const char *roster_add(struct roster *roster, const char *name, struct error *err);
/* Takes it off the roster, and removes it from the engine unless it is known to be `gone`. */
void roster_remove(struct roster *roster, const char *name, bool gone);
/* Removes every container of ours that is not on the roster. */
void roster_sweep(struct roster *roster);
