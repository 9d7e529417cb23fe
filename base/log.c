#include "base/log.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/text.h"

static const struct {
    const char *name;
    enum log_level level;
} names[] = {
    {"error", LOG_LEVEL_ERROR}, {"warning", LOG_LEVEL_WARNING}, {"info", LOG_LEVEL_INFO},
    {"debug", LOG_LEVEL_DEBUG}, {"critical", LOG_LEVEL_ERROR},  {"warn", LOG_LEVEL_WARNING},
};

static void to_stderr(enum log_level level, const struct log_fields *fields, const char *message)
{
    char stamp[32];
    struct tm utc;
    time_t now = time(NULL);
    strftime(stamp, sizeof stamp, "%F %T", gmtime_r(&now, &utc));

    size_t name = 0;
    while (name + 1 < COUNT_OF(names) && names[name].level != level)
        name++;

    autobuf struct buf line = {0};
    buf_printf(&line, "%s %s: ", stamp, names[name].name);
    if (fields->session)
        buf_printf(&line, "session %" PRId64 ": ", fields->session);
    if (fields->run)
        buf_printf(&line, "run %" PRId64 ": ", fields->run);
    buf_printf(&line, "%s\n", message);
    buf_write(&line, STDERR_FILENO);
}

static enum log_level threshold = LOG_LEVEL_INFO;
static log_sink *current_sink = to_stderr;
static char *(*current_filter)(const char *message) = mem_strdup;

int log_set_level(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(name, names[i].name) == 0) {
            threshold = names[i].level;
            return 0;
        }
    }
    return -EINVAL;
}

void log_set_sink(log_sink *sink)
{
    current_sink = sink;
}

void log_set_filter(char *(*filter)(const char *message))
{
    current_filter = filter;
}

void log_write(enum log_level level, const struct log_fields *fields, const char *format, ...)
{
    if (level > threshold)
        return;
    va_list args;
    va_start(args, format);
    autofree char *words = mem_vprintf(format, args);
    va_end(args);
    autofree char *message = current_filter(words);

    autobuf struct buf inert = {0};
    text_add_inert(&inert, message, strlen(message), false);
    current_sink(level, fields ? fields : &(struct log_fields){0}, buf_text(&inert));
}
