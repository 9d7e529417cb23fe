/* --project: which folder is the project. The daemon decides whether it may be mounted. */
#pragma once

#include "cli/options.h"

#define OPTION_PROJECT                                                                             \
    {                                                                                              \
        "--project", NULL, "mount the current folder, or its repository's root", NULL              \
    }

/* The root of the repository that holds `start`, or else `start`. NULL if that does not exist. */
char *project_find(const char *start);
/* Fails if `start` reaches its `project` by a link in another repository. Code that could write to
 * that one would have chosen the next workspace. */
int project_check_links(const char *start, const char *project, struct error *err);
/* Fails if --project comes with an option that contradicts it. */
int project_check_options(const struct options *options, struct error *err);
/* With --project, sets the hello's folder. */
int project_add_to_hello(const struct options *options, struct json *hello, struct error *err);
/* Sets it from the first local folder among a client's MCP roots. Returns whether there is one. */
bool project_use_roots(struct json *hello, const struct json *roots);
