#include "pool/toolchains_git.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/utf8.h"

#define FILES_MAX 32
#define FILE_MAX  (256 * KIB)
#define VALUE_MAX 512

struct reading {
    const char *home;
    char *git_folder; /* or NULL */
    struct json *identity;
    int files_left;
};

/* Reads up to the end of the line, by git's rules for quotes, escapes and comments. */
static char *take_value(const char **at)
{
    autobuf struct buf value = {0};
    size_t kept = 0; /* the length without trailing space */
    bool quoted = false;
    const char *next = *at;
    for (; *next && *next != '\n' && (quoted || !strchr("#;", *next)); next++) {
        bool is_space = !quoted && isspace((unsigned char)*next);
        if (*next == '"') {
            quoted = !quoted;
        } else if (*next == '\\' && next[1]) {
            if (*++next != '\n')
                buf_add_char(&value, (char)(strchr("ntb", *next) ? ' ' : *next));
        } else if (!is_space || value.length) {
            buf_add_char(&value, *next);
        }
        kept = is_space ? kept : value.length;
    }
    *at = strchrnul(next, '\n');
    return mem_copy(buf_text(&value), kept);
}

static char *locate(const struct reading *reading, const char *file, const char *path)
{
    autofree char *folder = paths_parent(file);
    if (text_after(path, "~/"))
        return mem_printf("%s%s", reading->home, path + 1);
    return path[0] == '/' ? mem_strdup(path) : mem_printf("%s/%s", folder, path);
}

/* Of the conditions of includeIf, only gitdir is understood. */
static bool is_included(const struct reading *reading, const char *file, const char *section)
{
    if (strcasecmp(section, "include") == 0)
        return true;
    const char *quote = strchr(section, '"');
    if (strncasecmp(section, "includeIf", strlen("includeIf")) != 0 || !quote ||
        !reading->git_folder)
        return false;
    autofree char *condition = mem_copy(quote + 1, strcspn(quote + 1, "\""));
    const char *folded = text_after(condition, "gitdir/i:");
    const char *named = folded ? folded : text_after(condition, "gitdir:");
    if (!named || !*named)
        return false;
    const char *relative = text_after(named, "./");
    autofree char *start = relative || strchr("/~", named[0])
                               ? locate(reading, file, relative ? relative : named)
                               : mem_printf("*/%s", named);
    autofree char *pattern = mem_printf("%s%s", start, start[strlen(start) - 1] == '/' ? "*" : "");
    return fnmatch(pattern, reading->git_folder, folded ? FNM_CASEFOLD : 0) == 0;
}

static void read_file(struct reading *reading, const char *file);

static void apply(struct reading *reading, const char *file, const char *section, const char *key,
                  const char *value)
{
    size_t length = strlen(value);
    if (strcasecmp(section, "user") == 0 && text_is_among(key, " name email ")) {
        if (length <= VALUE_MAX && utf8_valid_length(value, length) == length)
            json_set_string(reading->identity, key, value);
    } else if (text_equal(key, "path") && is_included(reading, file, section)) {
        autofree char *included = locate(reading, file, value);
        read_file(reading, included);
    }
}

static void read_file(struct reading *reading, const char *file)
{
    autobuf struct buf content = {0};
    if (reading->files_left-- <= 0 || file_read(file, FILE_MAX, &content) < 0)
        return;
    autofree char *section = mem_strdup("");
    const char *after_mark = text_after(buf_text(&content), "\xEF\xBB\xBF");
    const char *at = after_mark ? after_mark : buf_text(&content);
    while (*(at += strspn(at, " \t\r\n"))) {
        size_t length = strcspn(at, *at == '[' ? "]\n" : " \t=#;\n");
        if (*at == '[') {
            free(section);
            section = mem_copy(at + 1, length - 1);
            at += length + (at[length] == ']');
            continue;
        }
        autofree char *key = mem_copy(at, length);
        for (char *letter = key; *letter; letter++)
            *letter = (char)tolower((unsigned char)*letter);
        at += length + strspn(at + length, " \t");
        bool has_value = *at == '=';
        at += has_value;
        autofree char *value = take_value(&at);
        if (has_value && *key)
            apply(reading, file, section, key, value);
    }
}

struct json *toolchains_git_identity(const struct json *user, const char *project)
{
    autofree char *daemons_home = paths_home();
    autofree char *git_folder = project ? mem_printf("%s/.git", project) : NULL;
    const char *home = json_get_string(user, "HOME");
    struct reading reading = {home ? home : daemons_home, git_folder, json_new_object(), FILES_MAX};
    const char *global = json_get_string(user, "GIT_CONFIG_GLOBAL");
    const char *settings = json_get_string(user, "XDG_CONFIG_HOME");
    autofree char *first = settings ? mem_printf("%s/git/config", settings)
                                    : mem_printf("%s/.config/git/config", reading.home);
    autofree char *second = mem_printf("%s/.gitconfig", reading.home);
    if (!global)
        read_file(&reading, first);
    read_file(&reading, global ? global : second);
    return reading.identity;
}
