/* What `sandboxctl cp` and the daemon agree on. docs/copying.md has the messages and the format. */
#pragma once

#include "base/mem.h"

#define COPY_IN_METHOD  "sandboxd/copy-in"
#define COPY_OUT_METHOD "sandboxd/copy-out"

#define COPY_PIECE  (500 * KIB) /* the most that answers one request of the guest */
#define COPY_WINDOW 8           /* the guest's requests that may be open at once */
