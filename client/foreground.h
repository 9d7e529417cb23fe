/* One call run from a terminal: its output as it comes, Ctrl-C to stop it, and its exit status. */
#pragma once

#include "client/mount_option.h"
#include "client/project.h"
#include "client/verb.h"

/* The options of every verb that runs a call in the foreground. */
/* clang-format off */
#define FOREGROUND_OPTIONS                                                                         \
    {"--timeout", "TIME", "stop it after this long (30s unless the profile says otherwise)", NULL}, \
    {"--profile", "NAME", "use this profile of the config", NULL},                                 \
    {"--workspace", "DIR[:ro]", "mount this folder as /workspace", NULL},                          \
    OPTION_PROJECT,                                                                                \
    OPTION_MOUNT,                                                                                  \
    {"--keep", "NAME", "run in the kept workspace of this name", NULL},                            \
    {"--json", NULL, "print the result as JSON, and not the output as it comes", NULL}
/* clang-format on */

/* Takes over `arguments`. Returns the exit status. */
int foreground_call(const struct options *options, const char *tool, struct json *arguments);
/* Reads a file, or with "-" stdin, that has to fit in a message. */
int foreground_read(const char *path, struct buf *out, struct error *err);
