#include "client/diff/stat.h"

#include <inttypes.h>
#include <stdio.h>

#define COUNT_WIDTH 7

static void print_count(const struct stat_table *table, enum line_kind kind, int64_t count)
{
    autofree char *text = mem_printf("%c%" PRId64, kind == LINE_ADDED ? '+' : '-', count);
    printf("%s%*s%s ", display_colour(table->display, kind), COUNT_WIDTH, count ? text : "",
           display_colour(table->display, LINE_CONTEXT));
}

/* The counts come first, so that the columns line up without knowing the longest path. */
void stat_print_file(struct stat_table *table, const struct json *file)
{
    const char *note = json_get_string(file, "note");
    table->files++;
    table->added += json_get_int(file, "added", 0);
    table->removed += json_get_int(file, "removed", 0);
    printf("%-8s ", json_get_string(file, "kind"));
    print_count(table, LINE_ADDED, json_get_int(file, "added", 0));
    print_count(table, LINE_REMOVED, json_get_int(file, "removed", 0));
    printf(note ? " %s (%s)\n" : " %s\n", json_get_string(file, "path"), note);
}

void stat_print_total(const struct stat_table *table)
{
    printf("%zu path%s changed, %" PRId64 " line%s added, %" PRId64 " removed\n", table->files,
           table->files == 1 ? "" : "s", table->added, table->added == 1 ? "" : "s",
           table->removed);
}
