/* Lists the toolchains that a sandbox is shown, if its profile has that setting. */
#pragma once

#include "proto/json.h"

/* For a probe. pool/guest/init/setup_toolchains.py writes the file. */
#define TOOLCHAINS_LIST_CODE                                                                       \
    "import os\n"                                                                                  \
    "if os.path.exists(path := '/sandbox/toolchains'):\n"                                          \
    "    print(open(path).read() or 'none was found on PATH')\n"

/* `fields` is the result of that code. */
void toolchains_report(struct json *checks, const struct json *fields);
