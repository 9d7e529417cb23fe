/* What both ends of the daemon's socket agree on. docs/architecture.md has the messages. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Raised only by a change that an older peer could not ignore. */
#define HELLO_PROTOCOL 1

#define HELLO_METHOD "sandboxd/hello"  /* the first request on every connection */
#define HELLO_END    "sandboxd/end"    /* no more is coming: answer what was asked, then close */
#define HELLO_OUTPUT "sandboxd/output" /* a piece of a run's output, for a peer that asked */
#define HELLO_UNDO   "sandboxd/undo"   /* the request of `sandboxctl undo` */
#define HELLO_SIGNAL "sandboxd/signal" /* from `sandbox-shell run`, for its command */
/* For a peer that streams its standard input: the run wants a piece, and here is one. */
#define HELLO_WANT_INPUT "sandboxd/want-input"
#define HELLO_INPUT      "sandboxd/input"
#define HELLO_INPUT_MAX  65536 /* bytes in a piece */

/* The command that makes the daemon on that socket restart as the installed version. */
const char *hello_restart_command(const char *socket_path);

/* A variable of mcp-server-code-execution-mode. */
struct hello_variable {
    const char *name;
    const char *setting; /* the setting that it stands for, if it is one */
    bool per_session;    /* otherwise it is the daemon's, and only the daemon's value counts */
};

/* Ends with a row whose name is NULL. */
extern const struct hello_variable hello_variables[];

#define HELLO_KEEP_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"

/* Fails unless `name` can be that of a kept workspace. */
int hello_check_keep(const char *name, struct error *err);
