/* The daemon's log. A message is always one line, whatever was formatted into it. */
#pragma once

#include <stdint.h>

#include "base/mem.h"

/* The values are syslog's priorities. */
enum log_level {
    LOG_LEVEL_ERROR = 3,
    LOG_LEVEL_WARNING = 4,
    LOG_LEVEL_INFO = 6,
    LOG_LEVEL_DEBUG = 7,
};

/* What a message is about. Zero and NULL mean "does not apply". */
struct log_fields {
    int64_t session;
    int64_t run;
    const char *breach;
};

typedef void log_sink(enum log_level level, const struct log_fields *fields, const char *message);

/* Takes Python's and syslog's names in either case. Returns 0 or -EINVAL. */
int log_set_level(const char *name);
/* Sends messages somewhere other than stderr. */
void log_set_sink(log_sink *sink);
/* Has each message rewritten first. The filter returns a new string. */
void log_set_filter(char *(*filter)(const char *message));
void log_write(enum log_level level, const struct log_fields *fields, const char *format, ...)
    PRINTF(3, 4);

#define log_error(...)   log_write(LOG_LEVEL_ERROR, NULL, __VA_ARGS__)
#define log_warning(...) log_write(LOG_LEVEL_WARNING, NULL, __VA_ARGS__)
#define log_info(...)    log_write(LOG_LEVEL_INFO, NULL, __VA_ARGS__)
#define log_debug(...)   log_write(LOG_LEVEL_DEBUG, NULL, __VA_ARGS__)
