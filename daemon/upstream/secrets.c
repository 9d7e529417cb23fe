#include "daemon/upstream/secrets.h"

#include <string.h>

#include "base/utf8.h"

#define SECRET_MIN 6 /* bytes; shorter values would match ordinary text */

void secrets_add(struct json *secrets, const char *name, const char *value)
{
    if (strlen(value) < SECRET_MIN)
        return;
    /* A tool that returns JSON has it with escapes. */
    autofree char *quoted = json_text(json_add(secrets, name, json_new_string(value)));
    if (strlen(quoted) != strlen(value) + 2)
        json_add(secrets, name, json_new_bytes(quoted + 1, strlen(quoted) - 2));
}

void secrets_add_url(struct json *secrets, const char *word)
{
    const char *scheme_end = strstr(word, "://");
    const char *host = scheme_end ? scheme_end + 3 : "";
    const char *at = memrchr(host, '@', strcspn(host, "/"));
    autofree char *login = at ? mem_copy(host, (size_t)(at - host)) : NULL;
    if (login)
        secrets_add(secrets, "login", login);
    if (login && strchr(login, ':'))
        secrets_add(secrets, "password", strchr(login, ':') + 1);
}

void secrets_add_arguments(struct json *secrets, const struct strv *argv)
{
    static const char *const telling[] = {"key", "token", "secret", "password"};
    for (char **word = argv->items; *word; word++) {
        autofree char *option = mem_copy(*word, strcspn(*word, "="));
        const char *value = strchr(*word, '=') ? strchr(*word, '=') + 1 : word[1];
        secrets_add_url(secrets, *word);
        for (size_t i = 0; i < COUNT_OF(telling) && value && option[0] == '-'; i++)
            if (strcasestr(option, telling[i]))
                secrets_add(secrets, telling[i], value);
    }
}

/* The longest secret that `text` starts with, or NULL. */
static const struct json *secret_at(const struct json *secrets, const char *text, size_t length)
{
    const struct json *found = NULL;
    JSON_FOREACH (secret, secrets) {
        size_t size = json_length(secret);
        if (size <= length && size > json_length(found) &&
            memcmp(text, json_string(secret), size) == 0)
            found = secret;
    }
    return found;
}

void secrets_redact(const struct json *secrets, struct buf *out, const char *text, size_t length)
{
    size_t copied = 0;
    for (size_t at = 0; at < length && json_length(secrets);) {
        const struct json *secret = secret_at(secrets, text + at, length - at);
        if (!secret) {
            at++;
            continue;
        }
        utf8_add_repaired(out, text + copied, at - copied);
        buf_printf(out, "${%s}", json_key(secret));
        copied = at += json_length(secret);
    }
    utf8_add_repaired(out, text + copied, length - copied);
}
