#include "client/verb.h"

#include <errno.h>
#include <stdio.h>

#include "client/complain.h"

int verb_fail(int result, const struct error *err)
{
    complain("%s", err->text);
    return result == -ECONNREFUSED ? EXIT_NOT_RUNNING : 1;
}

int verb_usage(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    autofree char *words = mem_vprintf(format, args);
    va_end(args);
    complain("%s", words);
    return EXIT_USAGE;
}

int verb_request(const char *method, struct json *params, bool start_daemon, struct json **result,
                 struct error *err)
{
    autojson struct json *owned = params;
    autojson struct json *hello = connection_control_hello();
    autoconnection struct connection connection = {.fd = -1};
    int status = connection_open(&connection, hello, start_daemon, NULL, err);
    return status < 0 ? status : connection_ask(&connection, method, TAKE(owned), result, err);
}

int verb_ask(const char *method, struct json *params, struct json **result)
{
    struct error err;
    int status = verb_request(method, params, false, result, &err);
    return status < 0 ? verb_fail(status, &err) : 0;
}

int verb_parse_count(const char *text, const char *what, int64_t *count)
{
    char *end;
    long long value = strtoll(text, &end, 10);
    if (*end || value < 1 || value > 1LL << 53)
        return verb_usage("%s must be a whole number from 1, not \"%s\"", what, text);
    *count = value;
    return 0;
}

int verb_print_json(const struct json *value)
{
    autofree char *text = json_text(value);
    return puts(text) < 0;
}
