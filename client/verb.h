/* sandboxctl's verbs. Each is a constant descriptor in a file of its own under verbs/, and a row
 * in meson.build. */
#pragma once

#include "cli/program.h"
#include "client/connection.h"

#define EXIT_NOT_RUNNING 3
#define EXIT_TIMEOUT     124
#define EXIT_NOT_RUN     125 /* the failure was sandboxd's, or a limit's, and not the code's */

#define OPTION_JSON                                                                                \
    {                                                                                              \
        "--json", NULL, "print JSON", NULL                                                         \
    }

extern const struct program ctl_program;

/* One control request, on a connection of its own. It takes over `params`. */
int verb_request(const char *method, struct json *params, bool start_daemon, struct json **result,
                 struct error *err);
/* The same, but never starts a daemon. On failure it prints why, and returns the exit status. */
int verb_ask(const char *method, struct json *params, struct json **result);
/* These say what is wrong, and return the exit status. */
int verb_fail(int result, const struct error *err);
int verb_usage(const char *format, ...) PRINTF(1, 2);
/* Parses an id or a count: a whole number from 1. Returns 0, or what verb_usage() does. */
int verb_parse_count(const char *text, const char *what, int64_t *count);
int verb_print_json(const struct json *value);
