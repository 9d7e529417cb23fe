#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/utf8.h"

static void store(struct error *err, const char *cause, const char *format, va_list args)
    PRINTF(3, 0);

static void store(struct error *err, const char *cause, const char *format, va_list args)
{
    autofree char *words = mem_vprintf(format, args);
    autofree char *whole = cause ? mem_printf("%s: %s", words, cause) : TAKE(words);
    size_t length = utf8_floor(whole, strlen(whole), sizeof err->text - 1);
    memcpy(err->text, whole, length);
    err->text[length] = '\0';
}

int error_set(struct error *err, int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (err)
        store(err, NULL, format, args);
    va_end(args);
    return -code;
}

/* Any call can meet this limit, and its caller has no better advice. */
static const char *describe(int code)
{
    return code == EMFILE
               ? "Too many open files; raise the limit (ulimit -n, or LimitNOFILE in the unit)"
               : strerror(code);
}

int error_errno(struct error *err, const char *format, ...)
{
    int code = errno ? errno : EIO;
    va_list args;
    va_start(args, format);
    if (err)
        store(err, describe(code), format, args);
    va_end(args);
    return -code;
}

int error_wrap(struct error *err, int result, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    if (err)
        store(err, err->text, format, args);
    va_end(args);
    return result;
}
