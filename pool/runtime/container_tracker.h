/* Which of an engine's containers, or a namespace's pods, are this daemon's, and removing those
 * that have no sandbox.
 *
 * A container is ours if it has all of our labels; no other is ever passed to the engine. While any
 * may exist, a folder in the state folder says so, and tells the next daemon to sweep. */
#pragma once

#include "base/error.h"
#include "pool/pool_env.h"

struct container_tracker;

/* The arguments with which one kind of client lists and removes containers. */
struct tracker_commands {
    const char *noun; /* "containers" */
    /* Appends the arguments that print the names of those with all these labels, one to a line. */
    void (*add_listing)(struct strv *arguments, const struct strv *labels);
    const char *const *removal; /* the arguments before the names */
    double timeout;             /* as in struct command_plan */
};

/* `name` is unique among trackers. `client` is a program and the options that it always needs.
 * `settled` is called, from the loop, each time that the last removal or sweep under way ends. */
struct container_tracker *tracker_new(const struct pool_env *pool_env, const char *name,
                                      const struct strv *client,
                                      const struct tracker_commands *commands,
                                      void (*settled)(void *context), void *context);
/* Calls `found` for each tracker that an earlier daemon left unswept and whose name starts with
 * `prefix`. */
void tracker_find_unswept(const char *prefix,
                          void (*found)(void *context, const struct strv *client), void *context);
/* It must not be busy. */
void tracker_free(struct container_tracker *tracker);

/* Whether an earlier daemon, or a removal that failed, may have left containers behind. */
bool tracker_needs_sweep(const struct container_tracker *tracker);
bool tracker_is_busy(const struct container_tracker *tracker);
/* Narrows what is ours, where another tracker of this daemon may see the same containers. */
void tracker_add_label(struct container_tracker *tracker, const char *name, const char *value);
/* What marks a container as ours, each as NAME=VALUE. */
const struct strv *tracker_labels(const struct container_tracker *tracker);
/* Call it before the container is created. Returns the folder to start its client in. */
const char *tracker_add(struct container_tracker *tracker, const char *name, struct error *err);
/* Stops tracking it, and removes it from the engine unless it is known to be `gone`. */
void tracker_remove(struct container_tracker *tracker, const char *name, bool gone);
/* Removes every container of ours that is not tracked. */
void tracker_sweep(struct container_tracker *tracker);
