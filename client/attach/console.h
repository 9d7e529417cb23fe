/* The user's terminal, while a shell in a sandbox has it. */
#pragma once

#include <termios.h>

#include "client/attach/modes.h"
#include "proto/json.h"

/* A zeroed struct is a terminal that has not been touched. */
struct console {
    bool is_raw;
    struct termios saved;
    struct modes modes;
};

/* Passes every key on as it is. Call it again after SIGCONT: in the background it is stopped, and
 * takes nothing. */
void console_take(struct console *console);
/* Puts back the settings and the modes that it had, if it was taken. */
void console_restore(struct console *console);
/* One write to standard output. Returns how many bytes were shown, or -errno. */
ssize_t console_show(struct console *console, const char *output, size_t length);
/* An object with "rows" and "columns". */
struct json *console_size(void);
/* The user's TERM if a sandbox is likely to know it, or else a close one. */
const char *console_type(void);
