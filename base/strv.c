#include "base/strv.h"

#include <string.h>

#include "base/buf.h"

static void push(struct strv *strv, char *text)
{
    strv->items = mem_resize(strv->items, strv->count + 2, sizeof *strv->items);
    strv->items[strv->count++] = text;
    strv->items[strv->count] = NULL;
}

void strv_add_all(struct strv *strv, const char *const *texts)
{
    for (; *texts; texts++)
        push(strv, mem_strdup(*texts));
}

void strv_extend(struct strv *strv, const struct strv *more)
{
    STRV_FOREACH (text, more)
        push(strv, mem_strdup(text));
}

void strv_printf(struct strv *strv, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    push(strv, mem_vprintf(format, args));
    va_end(args);
}

void strv_split(struct strv *strv, const char *text, const char *separators)
{
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        push(strv, mem_copy(text, length));
        text += length;
    }
}

bool strv_contains(const struct strv *strv, const char *text)
{
    STRV_FOREACH (item, strv)
        if (strcmp(item, text) == 0)
            return true;
    return false;
}

char *strv_join(const struct strv *strv, const char *separator)
{
    struct buf joined = {0};
    for (size_t i = 0; i < strv->count; i++) {
        buf_add_text(&joined, i ? separator : "");
        buf_add_text(&joined, strv->items[i]);
    }
    return buf_take(&joined);
}

void strv_free(struct strv *strv)
{
    for (size_t i = 0; i < strv->count; i++)
        free(strv->items[i]);
    free(strv->items);
    *strv = (struct strv){0};
}
