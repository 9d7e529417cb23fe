/* Prints JSON objects as a table for a terminal. Control characters in the cells are escaped. */
#pragma once

#include "proto/json.h"

struct column {
    const char *heading;
    const char *key;
    /* Optional: the cell's text, in place of the value's own. */
    char *(*format)(const struct json *value);
    bool is_status; /* a run's; coloured on a terminal, unless NO_COLOR is set */
    bool is_wide;   /* it has a name to copy, so it is never cut */
};

/* `columns` ends with one whose heading is NULL. The last is cut to fit a terminal. */
void table_print(const struct column *columns, const struct json *rows);
/* Prints one line, with control characters escaped. */
void table_print_line(const char *format, ...) PRINTF(1, 2);
/* The same, cut to fit a terminal. */
void table_print_row(const char *format, ...) PRINTF(1, 2);
