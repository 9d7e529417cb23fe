/* One run of an engine's command-line client, in the background, bounded in time and in output.
 *
 * A command ends exactly once, with its `done` callback, and is freed when that returns. Failing
 * to start is reported the same way, so no callback is made from inside a command_*() call. */
#pragma once

#include "base/buf.h"
#include "base/spawn.h"

#define COMMAND_TIMEOUT 120.0 /* seconds, for one that only asks or removes */

struct event_base;
struct command;

struct command_result {
    bool succeeded;
    bool missing;           /* there is no such program */
    const char *output;     /* its stdout; empty if the plan has `progress` */
    const char *error_text; /* why it failed, usually from its stderr */
};

struct command_plan {
    const char *program;          /* looked up on PATH */
    const char *const *arguments; /* ends with NULL */
    const char *const *withheld;  /* optional, likewise: variables that it is not to see */
    double timeout;               /* seconds; 0 is COMMAND_TIMEOUT */
    bool dies_with_daemon;
    const char *input; /* optional: its stdin */

    /* Optional: the latest line that it has written to either stream. */
    void (*progress)(void *context, const char *line);
    /* Optional: each line of its stdout, in place of `output`. It must not cancel the command. */
    void (*line)(void *context, const char *line);
    void (*done)(void *context, const struct command_result *result);
    void *context;
};

#define COMMAND_WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

struct command *command_start(struct event_base *loop, const struct command_plan *plan);
/* Kills it; no callback is made. NULL is allowed. */
void command_cancel(struct command *command);

/* Appends the daemon's environment, as an engine's client should see it. */
void command_environment(struct strv *env, const char *const *withheld);
/* A client's stderr on one line, without its warnings and hints. */
char *command_error_summary(const char *errors);
