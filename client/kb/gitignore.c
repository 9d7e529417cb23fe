#include "client/kb/gitignore.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/strv.h"
#include "base/text.h"
#include "base/utf8.h"

#define GITIGNORE_MAX MIB

struct gitignore_rule {
    size_t depth;      /* of the folder that it applies in */
    struct strv parts; /* a pattern for each name in a path from there */
    bool negated;
    bool folders_only;
};

static void add_parts(struct strv *parts, const char *path)
{
    for (size_t length; *(path += strspn(path, "/")); path += length)
        strv_printf(parts, "%.*s", (int)(length = strcspn(path, "/")), path);
}

static size_t depth_of(const char *folder)
{
    autostrv struct strv parts = {0};
    add_parts(&parts, folder);
    return parts.count;
}

static void add_rule(struct gitignore *ignore, size_t depth, char *line)
{
    size_t length = strlen(line);
    while (length && line[length - 1] == ' ' && (length == 1 || line[length - 2] != '\\'))
        line[--length] = '\0';
    if (!length || *line == '#')
        return;
    struct gitignore_rule rule = {depth, .negated = *line == '!',
                                  .folders_only = line[length - 1] == '/'};
    line[length - rule.folders_only] = '\0';
    if (!strchr(line, '/'))
        STRV_ADD(&rule.parts, "**");
    size_t implied = rule.parts.count;
    add_parts(&rule.parts, line + rule.negated);
    if (rule.parts.count == implied) {
        strv_free(&rule.parts);
        return;
    }
    /* At the end, two stars stand for at least one name. */
    if (text_equal(rule.parts.items[rule.parts.count - 1], "**"))
        STRV_ADD(&rule.parts, "*");
    ignore->rules = mem_resize(ignore->rules, ignore->count + 1, sizeof rule);
    ignore->rules[ignore->count++] = rule;
}

static int add_file(struct gitignore *ignore, const char *folder, const char *name,
                    struct error *err)
{
    autofree char *path = mem_printf("%s/%s", folder, name);
    autobuf struct buf file = {0};
    errno = -file_read(path, GITIGNORE_MAX, &file);
    if (errno == ENOENT || errno == ENOTDIR || errno == EISDIR)
        return 0;
    if (errno)
        return error_errno(err, "cannot tell what is ignored without reading %s", path);
    autobuf struct buf text = {0};
    utf8_add_document(&text, buf_text(&file), file.length);
    autofree char *lines = text_without_nuls(buf_text(&text), text.length);
    size_t depth = depth_of(folder);
    for (char *rest = lines; rest;)
        add_rule(ignore, depth, strsep(&rest, "\r\n"));
    return 0;
}

int gitignore_enter(struct gitignore *ignore, const char *folder, struct error *err)
{
    return add_file(ignore, folder, ".gitignore", err);
}

/* Returns 1 if `folder` is in a repository, 0 if it is not, or -errno. */
static int add_inherited(struct gitignore *ignore, const char *folder, struct error *err)
{
    autofree char *git = mem_printf("%s/.git", folder);
    if (file_exists(git))
        return add_file(ignore, folder, ".git/info/exclude", err) < 0 ? -EIO : 1;
    if (depth_of(folder) == 0)
        return 0;
    autofree char *parent = paths_parent(folder);
    int result = add_inherited(ignore, parent, err);
    return result > 0 && gitignore_enter(ignore, parent, err) < 0 ? -EIO : result;
}

int gitignore_start(struct gitignore *ignore, const char *folder, struct error *err)
{
    int result = add_inherited(ignore, folder, err);
    return result < 0 ? result : 0;
}

static void drop_from(struct gitignore *ignore, size_t depth)
{
    while (ignore->count && ignore->rules[ignore->count - 1].depth >= depth)
        strv_free(&ignore->rules[--ignore->count].parts);
}

void gitignore_leave(struct gitignore *ignore, const char *folder)
{
    drop_from(ignore, depth_of(folder));
}

/* "**" matches any number of names. After a mismatch, the last "**" takes one more name. */
static bool rule_matches(const struct gitignore_rule *rule, const struct strv *names)
{
    const struct strv *parts = &rule->parts;
    size_t part = 0;
    size_t retry_part = 0;
    size_t retry_name = 0;
    for (size_t name = rule->depth; name < names->count;) {
        if (part < parts->count && text_equal(parts->items[part], "**")) {
            retry_part = ++part;
            retry_name = name;
        } else if (part < parts->count && fnmatch(parts->items[part], names->items[name], 0) == 0) {
            part++;
            name++;
        } else if (retry_part) {
            part = retry_part;
            name = ++retry_name;
        } else {
            return false;
        }
    }
    return part == parts->count;
}

bool gitignore_matches(const struct gitignore *ignore, const char *path, bool is_folder)
{
    autostrv struct strv names = {0};
    add_parts(&names, path);
    for (size_t i = ignore->count; i-- > 0;) {
        const struct gitignore_rule *rule = &ignore->rules[i];
        if ((is_folder || !rule->folders_only) && rule_matches(rule, &names))
            return !rule->negated;
    }
    return false;
}

void gitignore_free(struct gitignore *ignore)
{
    drop_from(ignore, 0);
    free(ignore->rules);
}
