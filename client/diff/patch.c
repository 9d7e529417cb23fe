#include "client/diff/patch.h"

#include <string.h>
#include <sys/stat.h>

#include "base/strv.h"
#include "base/text.h"
#include "client/diff/binary.h"

mode_t patch_mode(mode_t mode)
{
    if (S_ISREG(mode))
        return S_IFREG | (mode & S_IXUSR ? 0755 : 0644);
    return S_ISLNK(mode) ? S_IFLNK : 0;
}

/* Whether Windows would take `name` for `reserved`, which git checks on every system. */
static bool is_named(const char *name, const char *reserved)
{
    if (strncasecmp(name, reserved, strlen(reserved)) != 0)
        return false;
    const char *rest = name + strlen(reserved);
    rest += strspn(rest, ". ");
    return !*rest || *rest == ':';
}

bool patch_is_refused(const char *path, bool is_link)
{
    autostrv struct strv names = {0};
    strv_split(&names, path, "/\\");
    STRV_FOREACH (name, &names) {
        bool is_modules = is_named(name, ".gitmodules") || is_named(name, "gitmod~1");
        if (is_named(name, ".git") || is_named(name, "git~1") || (is_link && is_modules))
            return true;
    }
    return false;
}

char *patch_quote(const char *prefix, const char *path)
{
    autobuf struct buf inert = {0};
    text_add_inert(&inert, path, strlen(path), false);
    bool is_readable = inert.length == strlen(path);
    if (is_readable && !strpbrk(path, "\"\\ "))
        return mem_printf("%s%s", prefix, path);
    struct buf quoted = {0};
    buf_printf(&quoted, "\"%s", prefix);
    for (const unsigned char *c = (const unsigned char *)path; *c; c++) {
        if (*c == '"' || *c == '\\')
            buf_printf(&quoted, "\\%c", *c);
        else if (*c == '\n' || *c == '\t')
            buf_add_text(&quoted, *c == '\n' ? "\\n" : "\\t");
        else
            buf_printf(&quoted, is_readable || (*c >= ' ' && *c <= '~') ? "%c" : "\\%03o", *c);
    }
    buf_add_char(&quoted, '"');
    return buf_take(&quoted);
}

static size_t size_of(const struct patch_side *side)
{
    return (size_t)(side->content.end - side->content.start);
}

bool patch_is_binary(const struct patch *patch)
{
    return memchr(patch->before.content.start, '\0', size_of(&patch->before)) ||
           memchr(patch->after.content.start, '\0', size_of(&patch->after));
}

static bool write_section(struct output *out, const struct patch *patch, struct line_counts *counts)
{
    const struct patch_side *old = &patch->before;
    const struct patch_side *new = &patch->after;
    bool is_same = size_of(old) == size_of(new) &&
                   !memcmp(old->content.start, new->content.start, size_of(old));
    if (is_same && old->mode == new->mode)
        return false;
    autofree char *a = patch_quote("a/", patch->path);
    autofree char *b = patch_quote("b/", patch->path);
    output_printf(out, "diff --git %s %s\n", a, b);
    if (!old->mode)
        output_printf(out, "new file mode %o\n", new->mode);
    else if (!new->mode)
        output_printf(out, "deleted file mode %o\n", old->mode);
    else if (old->mode != new->mode)
        output_printf(out, "old mode %o\nnew mode %o\n", old->mode, new->mode);
    if (is_same)
        return true;

    const char *from = old->mode ? a : "/dev/null";
    const char *to = new->mode ? b : "/dev/null";
    if (!patch_is_binary(patch)) {
        output_printf(out, "--- %s\n+++ %s\n", from, to);
        hunks_write(out, old->content, new->content, counts);
    } else if (patch->with_binary) {
        binary_write_index(out, old->mode ? &old->content : NULL, new->mode ? &new->content : NULL);
        binary_write_patch(out, old->content, new->content);
    } else {
        output_printf(out, "Binary files %s and %s differ\n", from, to);
    }
    return true;
}

bool patch_write(struct output *out, const struct patch *patch, struct line_counts *counts)
{
    if (S_ISLNK(patch->before.mode) == S_ISLNK(patch->after.mode))
        return write_section(out, patch, counts);
    /* git changes a file's type only by deleting it and adding another. */
    static const char nothing[] = "";
    struct patch deletion = *patch;
    struct patch addition = *patch;
    deletion.after = addition.before = (struct patch_side){0, {nothing, nothing}};
    write_section(out, &deletion, counts);
    write_section(out, &addition, counts);
    return true;
}
