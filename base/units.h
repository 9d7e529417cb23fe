/* Sizes and durations as people write them. Every size suffix is a power of 1024. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/* "4096", "512m", "1.5G", "64MiB", "1 GB". */
int units_parse_size(const char *text, uint64_t *bytes, struct error *err);
/* "30", "0.5", "250ms", "30s", "5 min", "1h", "7d". */
int units_parse_duration(const char *text, double *seconds, struct error *err);
/* A number that is not negative, with no unit. */
int units_parse_number(const char *text, double *number, struct error *err);

/* Returned by value, so that `units_size(n).text` can be an argument of printf. */
struct units_text {
    char text[32];
};
struct units_text units_size(uint64_t bytes);
struct units_text units_duration(double seconds);
