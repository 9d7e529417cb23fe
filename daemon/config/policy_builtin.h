/* The commands that destroy files or history, which policy asks about in a mounted folder. */
#pragma once

#include "base/pattern.h"

/* What a destructive call can destroy. Each includes those before it. */
enum loss {
    LOSS_NONE,
    LOSS_OF_FILES,    /* in the folder */
    LOSS_OF_GIT_DATA, /* which a linked worktree keeps outside the folder */
    LOSS_ELSEWHERE,   /* on another host, where undo does not reach */
};

struct builtin_command {
    enum loss loss;
    const char *source;
    const struct pattern *pattern;
};

/* The greatest loss comes first, and a row of zeroes last. Compiled on first use, and kept. */
const struct builtin_command *policy_builtin_commands(void);
