/* --mount DIR[:TARGET], as sandbox-mcp and sandboxctl take it. */
#pragma once

#include "cli/options.h"

#define OPTION_MOUNT                                                                               \
    {                                                                                              \
        "--mount", "DIR[:TARGET]", "add this folder, read-only; may be given several times", NULL  \
    }

/* Appends each --mount, with DIR made absolute. Fails for one that is not of that form. */
int mount_option_list(const struct options *options, struct strv *mounts, struct error *err);
/* Sets the hello's "mounts", if there are any. */
int mount_option_add_to_hello(const struct options *options, struct json *hello, struct error *err);
