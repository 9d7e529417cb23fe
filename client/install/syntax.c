#include "client/install/syntax.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"

void syntax_splice(struct buf *text, const char *start, const char *end, const char *with)
{
    autofree char *rest = mem_strdup(end);
    buf_truncate(text, (size_t)(start - buf_text(text)));
    buf_add_text(text, with);
    buf_add_text(text, rest);
}

void syntax_add_value(struct buf *out, const struct json *value)
{
    if (json_type(value) != JSON_ARRAY) {
        json_write(out, value);
        return;
    }
    buf_add_char(out, '[');
    JSON_FOREACH (item, value) {
        json_write(out, item);
        buf_add_text(out, json_next(item) ? ", " : "");
    }
    buf_add_char(out, ']');
}

const char *syntax_after_bom(const char *text)
{
    const char *rest = text_after(text, "\xEF\xBB\xBF");
    return rest ? rest : text;
}

const char *syntax_newline(const char *text)
{
    const char *first = strchr(text, '\n');
    return first && first > text && first[-1] == '\r' ? "\r\n" : "\n";
}

int syntax_fault(const char *text, const char *at, const char *what, struct error *err)
{
    size_t line = 1;
    for (; text < at; text++)
        line += *text == '\n';
    return error_set(err, EBADMSG, "line %zu: %s", line, what);
}
