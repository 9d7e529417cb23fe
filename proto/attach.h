/* What `sandboxctl shell` and `sandboxctl forward` agree on with the daemon. Their bytes cross the
 * socket as blocks of lines.h. docs/terminal.md has the messages. */
#pragma once

#include "base/mem.h"

#define ATTACH_SHELL_METHOD   "sandboxd/shell"
#define ATTACH_FORWARD_METHOD "sandboxd/forward"
#define ATTACH_RESIZE         "sandboxd/resize"

/* The bytes that each sandboxd/want-input lets a shell's client send. */
#define ATTACH_KEYS_GRANT (32 * KIB)
/* The most bytes in the one block that it lets a forwarded port's client send. */
#define ATTACH_PIECE (240 * KIB)
