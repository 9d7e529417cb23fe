#include "daemon/schema/fence.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/text.h"

#define BLANKS " \t\r\n"

static const struct {
    const char *tags;
    const char *tool;
} languages[] = {
    [LANGUAGE_PYTHON] = {" python python3 py py3 ipython ", "run_python"},
    [LANGUAGE_SHELL] = {" bash sh shell zsh console ", "run_command"},
};

static int check_language(const char *info, const struct argument *argument, struct error *err)
{
    info += strspn(info, " \t");
    autofree char *tag = mem_copy(info, strcspn(info, BLANKS));
    for (char *letter = tag; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    for (enum language other = LANGUAGE_PYTHON; *tag && other < COUNT_OF(languages); other++)
        if (other != argument->language && text_is_among(tag, languages[other].tags))
            return error_set(err, EINVAL, "Argument '%s' is a block of %s; give that to %s",
                             argument->name, tag, languages[other].tool);
    return 0;
}

/* Whether the first fence between `body` and `end` closes the block. One that names a language
 * opens a block of its own, as in a script that writes Markdown. */
static bool closes_early(const char *body, const char *end, const char *fence, size_t width)
{
    autofree char *line_start = mem_printf("\n%.*s", (int)width, fence);
    const char *inner = memmem(body, (size_t)(end - body), line_start, width + 1);
    return inner && isspace((unsigned char)inner[width + 1]);
}

int fence_remove(struct json *arguments, const struct argument *argument, struct error *err)
{
    const struct json *value = json_get(arguments, argument->name);
    const char *fence = json_string(value) + strspn(json_string(value), BLANKS);
    size_t width = strspn(fence, *fence == '~' ? "~" : "`");
    const char *body = width >= 3 ? strchr(fence, '\n') : NULL;
    if (!body || memchr(fence + width, *fence, (size_t)(body - fence) - width))
        return 0;

    const char *last = json_string(value) + json_length(value);
    while (last > body + 1 && isspace((unsigned char)last[-1]))
        last--;
    const char *end = last;
    while (end[-1] == *fence)
        end--;
    if ((size_t)(last - end) < width || closes_early(body, end, fence, width))
        return error_set(err, EINVAL,
                         "Argument '%s' starts with a Markdown fence, but is not one whole block; "
                         "send the code alone",
                         argument->name);
    if (check_language(fence + width, argument, err) < 0)
        return -EINVAL;
    json_set(arguments, argument->name, json_new_bytes(body + 1, (size_t)(end - body - 1)));
    return 0;
}
