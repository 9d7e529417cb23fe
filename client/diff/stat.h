/* The table of `sandboxctl diff --stat`. */
#pragma once

#include "client/diff/display.h"
#include "proto/json.h"

struct stat_table {
    const struct display *display;
    size_t files;
    int64_t added;
    int64_t removed;
};

/* Prints one of the rows about a file that diff_query() gives. */
void stat_print_file(struct stat_table *table, const struct json *file);
void stat_print_total(const struct stat_table *table);
