/* Follows the modes that programs switch in a terminal by escape sequences, such as the alternate
 * screen and mouse reports. Only those that were switched are set back, since leaving a mode that
 * is not on can move the cursor. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

/* A zeroed struct is a terminal in its usual modes. The members are private. */
struct modes {
    enum {
        MODES_TEXT,
        MODES_ESCAPE,
        MODES_SEQUENCE
    } state;
    char parameters[64];
    size_t length;
    uint32_t switched; /* a bit for each private mode that is not as usual */
    uint32_t used;     /* a bit for each other kind of sequence that has come */
    bool has_keypad;
    bool saw_escape;
};

void modes_follow(struct modes *modes, const char *output, size_t length);
/* Each appends sequences: those that set the terminal back, and those that then return to where the
 * program was. */
void modes_add_reset(const struct modes *modes, struct buf *out);
void modes_add_return(const struct modes *modes, struct buf *out);
