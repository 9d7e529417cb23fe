#include "client/process_table.h"

#include <inttypes.h>

#include "client/table.h"

static char *format_age(const struct json *value)
{
    int64_t seconds = json_int(value, 0);
    if (seconds < 60)
        return mem_printf("%" PRId64 "s", seconds);
    if (seconds < 3600)
        return mem_printf("%" PRId64 "m", seconds / 60);
    return mem_printf("%" PRId64 "h%02" PRId64 "m", seconds / 3600, seconds / 60 % 60);
}

static const struct column columns[] = {
    {"ID", "id"},
    {"WORKSPACE", "workspace", .is_wide = true},
    {"PROFILE", "profile"},
    {"STATE", "state"},
    {"AGE", "seconds", format_age},
    {"COMMAND", "command"},
    {0},
};

void process_table_print(const struct json *processes)
{
    table_print(columns, processes);
}
