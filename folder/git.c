#include "folder/git.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "folder/beneath.h"

#define BLANKS          " \t\r"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-"

/* A subsection is written as "*". Other keys may name a program, now or in a later git. */
static const char harmless_keys[] =
    " core.repositoryformatversion core.filemode core.bare core.logallrefupdates core.ignorecase"
    " core.precomposeunicode core.symlinks core.autocrlf core.eol core.safecrlf core.quotepath"
    " core.sparsecheckout core.sparsecheckoutcone index.sparse extensions.objectformat"
    " extensions.refstorage extensions.worktreeconfig extensions.relativeworktrees user.name"
    " user.email init.defaultbranch pull.rebase pull.ff push.default push.autosetupremote"
    " fetch.prune merge.ff merge.conflictstyle color.ui gc.auto advice.detachedhead"
    " lfs.repositoryformatversion remote.pushdefault remote.*.fetch remote.*.push remote.*.mirror"
    " remote.*.tagopt remote.*.promisor remote.*.partialclonefilter branch.*.merge branch.*.rebase"
    " branch.*.description submodule.active submodule.*.active submodule.*.branch"
    " submodule.*.shallow submodule.*.ignore ";
static const char address_keys[] =
    " remote.*.url remote.*.pushurl branch.*.remote branch.*.pushremote submodule.*.url ";

struct config_reader {
    const char *at;
    struct buf section;
    struct buf key; /* with its section, in lower case */
    struct buf value;
    bool malformed;
};

static void reader_free(struct config_reader *reader)
{
    buf_free(&reader->section);
    buf_free(&reader->key);
    buf_free(&reader->value);
}

static void read_name(struct config_reader *reader, struct buf *name)
{
    size_t length = strspn(reader->at, NAME_CHARACTERS);
    reader->malformed |= length == 0;
    while (length--)
        buf_add_char(name, (char)tolower((unsigned char)*reader->at++));
}

/* A subsection follows a dot, or is quoted, or both. */
static void read_section(struct config_reader *reader)
{
    const char *at = reader->at + 1;
    buf_truncate(&reader->section, 0);
    for (size_t length = strspn(at, NAME_CHARACTERS); length; length--)
        buf_add_char(&reader->section, (char)tolower((unsigned char)*at++));
    bool has_subsection = *at == '.';
    at += strspn(at, NAME_CHARACTERS ".");
    at += strspn(at, BLANKS);
    if (*at == '"') {
        for (at++; *at && *at != '"' && *at != '\n'; at++)
            at += at[0] == '\\' && at[1] && at[1] != '\n';
        at += *at == '"';
        has_subsection = true;
    }
    buf_add_text(&reader->section, has_subsection ? ".*" : "");
    reader->malformed |= *at != ']' || !reader->section.length;
    reader->at = at + (*at == ']');
}

static char unescape(char letter)
{
    return (char)(letter == 'n' ? '\n' : letter == 't' ? '\t' : letter == 'b' ? '\b' : letter);
}

/* Blanks at either end count only if they are quoted. */
static void read_value(struct config_reader *reader)
{
    struct buf *value = &reader->value;
    const char *at = reader->at;
    size_t kept = 0;
    bool quoted = false;
    for (; *at && *at != '\n' && (quoted || !strchr("#;", *at)); at++) {
        bool is_blank = !quoted && strchr(BLANKS, *at);
        if (*at == '"')
            quoted = !quoted;
        else if (text_after(at, "\\\r\n"))
            at += 2;
        else if (*at == '\\' && at[1] && *++at != '\n')
            buf_add_char(value, unescape(*at));
        else if (!strchr("\\\n", *at) && (!is_blank || value->length))
            buf_add_char(value, *at);
        kept = is_blank ? kept : value->length;
    }
    buf_truncate(value, kept);
    reader->malformed |= quoted;
    reader->at = at;
}

static bool read_entry(struct config_reader *reader)
{
    while (!reader->malformed && *(reader->at += strspn(reader->at, " \t\r\n"))) {
        if (strchr("#;", *reader->at)) {
            reader->at += strcspn(reader->at, "\n");
        } else if (*reader->at == '[') {
            read_section(reader);
        } else {
            buf_truncate(&reader->key, 0);
            buf_truncate(&reader->value, 0);
            buf_printf(&reader->key, "%s.", buf_text(&reader->section));
            read_name(reader, &reader->key);
            reader->at += strspn(reader->at, " \t");
            if (*reader->at == '=') {
                reader->at++;
                read_value(reader);
            }
            return true;
        }
    }
    return false;
}

void git_config_paths(const char *text, struct strv *hooks, struct strv *includes)
{
    const char *after_mark = text_after(text, "\xEF\xBB\xBF");
    CLEANUP(reader_free) struct config_reader reader = {after_mark ? after_mark : text};
    while (read_entry(&reader)) {
        if (!reader.value.length)
            continue;
        if (text_equal(buf_text(&reader.key), "core.hookspath"))
            STRV_ADD(hooks, buf_text(&reader.value));
        if (text_is_among(buf_text(&reader.key), " include.path includeif.*.path "))
            STRV_ADD(includes, buf_text(&reader.value));
    }
}

char *git_config_work_tree(const char *text)
{
    char *path = NULL;
    CLEANUP(reader_free) struct config_reader reader = {text};
    while (read_entry(&reader))
        if (text_equal(buf_text(&reader.key), "core.worktree"))
            mem_replace(&path, buf_text(&reader.value));
    return path;
}

void git_global_configs(uid_t user, struct strv *paths)
{
    const struct passwd *account = user == geteuid() ? NULL : getpwuid(user);
    const char *home = account ? account->pw_dir : paths_variable("HOME");
    STRV_ADD(paths, "/etc/gitconfig");
    if (home) {
        strv_printf(paths, "%s/.gitconfig", home);
        strv_printf(paths, "%s/.config/git/config", home);
    }
    if (paths_variable("XDG_CONFIG_HOME"))
        strv_printf(paths, "%s/git/config", paths_variable("XDG_CONFIG_HOME"));
    STRV_ADD(paths, paths_variable("GIT_CONFIG_GLOBAL"));
}

void git_global_hooks(const struct strv *configs, struct strv *hooks)
{
    autostrv struct strv files = {0};
    strv_extend(&files, configs);
    for (size_t i = 0; i < files.count && i < GIT_INCLUDES_MAX; i++) {
        autobuf struct buf text = {0};
        struct stat info;
        if (stat(files.items[i], &info) < 0 || !S_ISREG(info.st_mode) ||
            file_read(files.items[i], MIB, &text) < 0)
            continue;
        autostrv struct strv includes = {0};
        autofree char *parent = paths_parent(files.items[i]);
        git_config_paths(buf_text(&text), hooks, &includes);
        STRV_FOREACH (path, &includes) {
            autofree char *file =
                strchr("/~", *path) ? paths_absolute(path) : beneath_join(parent, path);
            STRV_ADD(&files, file);
        }
    }
}

static bool entry_is_harmless(const char *key, const char *value)
{
    if (text_is_among(key, address_keys)) /* "NAME::" runs a remote helper */
        return *value != '-' && !strstr(value, "::") && !strstr(value, "://-") &&
               !strchr(value, '\r');
    if (text_equal(key, "submodule.*.path"))
        return *value != '-' && *value != '/' && !strstr(value, "..") && !strchr(value, '\r');
    if (text_equal(key, "submodule.*.update"))
        return text_is_among(value, " checkout rebase merge none ");
    if (text_is_among(key, " commit.gpgsign tag.gpgsign "))
        return text_equal(value, "false");
    return text_is_among(key, harmless_keys);
}

/* Whether a relative path from a folder `depth` deep climbs only at its start, and stays inside. */
static bool stays_inside(const char *path, size_t depth)
{
    for (; depth && text_after(path, "../"); depth--)
        path += strlen("../");
    return *path != '/' && *path != '~' && !strstr(path, "..");
}

bool git_config_is_harmless(const char *text, size_t depth)
{
    CLEANUP(reader_free) struct config_reader reader = {text};
    while (read_entry(&reader)) {
        const char *key = buf_text(&reader.key);
        const char *value = buf_text(&reader.value);
        if (text_equal(key, "core.worktree") ? !stays_inside(value, depth)
                                             : !entry_is_harmless(key, value))
            return false;
    }
    return !reader.malformed;
}

bool git_is_repository(int root, const char *path)
{
    return text_equal(beneath_name(path), ".git") ||
           (beneath_has(root, path, "HEAD") &&
            (beneath_has(root, path, "objects") || beneath_has(root, path, "commondir")));
}

static bool holds_only_samples(int root, const char *path)
{
    DIR *listing = beneath_list(root, path);
    if (!listing)
        return false;
    const struct dirent *entry;
    while ((entry = beneath_next(listing)) && fnmatch("*.sample", entry->d_name, 0) == 0)
        continue;
    closedir(listing);
    return !entry;
}

bool git_path_is_harmless(int root, const char *path)
{
    const char *name = beneath_name(path);
    autofree char *parent = beneath_parent(path);
    if (!text_equal(name, ".gitmodules") && !git_is_repository(root, parent))
        return false;
    if (text_equal(name, "hooks"))
        return holds_only_samples(root, path);
    autofree char *text = beneath_read(root, path);
    struct stat info;
    if (!text || !beneath_stat(root, path, &info) || info.st_nlink != 1)
        return false;
    if (text_equal(name, "commondir")) {
        autofree char *worktrees = beneath_parent(parent);
        autofree char *repository = beneath_parent(worktrees);
        return text_equal(text, "../..") && text_equal(beneath_name(worktrees), "worktrees") &&
               git_is_repository(root, repository);
    }
    size_t depth = 0;
    for (const char *at = path; *at; at++)
        depth += *at == '/';
    return text_is_among(name, " config config.worktree .gitmodules ") &&
           git_config_is_harmless(text, depth);
}

/* The path that the file `name` in `folder` holds after `prefix`, made absolute. */
static char *read_pointer(const char *folder, const char *name, const char *prefix)
{
    autoclose int root = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    autofree char *text = beneath_read(root, name);
    const char *path = text ? text_after(text, prefix) : NULL;
    if (!path)
        return NULL;
    return *path == '/' ? mem_strdup(path) : beneath_join(folder, path);
}

static char *follow_pointer(const char *folder, const char *name, const char *prefix)
{
    autofree char *path = read_pointer(folder, name, prefix);
    return path ? realpath(path, NULL) : NULL;
}

/* Code may have written .git, so the link back to it must be out of code's reach: neither in the
 * folder, nor leading through it, where code can make symbolic links. */
static bool links_back(const char *registration, const char *folder)
{
    autofree char *way = read_pointer(registration, "gitdir", "");
    if (!way || paths_within(registration, folder) || !text_equal(beneath_name(way), ".git"))
        return false;
    *strrchr(way, '/') = '\0';
    autofree char *end = realpath(way, NULL);
    for (char *slash; (slash = strrchr(way, '/')) && slash > way;) {
        *slash = '\0';
        autofree char *real = realpath(way, NULL);
        if (!real || paths_within(real, folder))
            return false;
    }
    return text_equal(end, folder);
}

char *git_worktree_registration(const char *folder)
{
    autofree char *registration = follow_pointer(folder, ".git", "gitdir: ");
    if (!registration)
        return NULL;
    autofree char *worktrees = paths_parent(registration);
    autofree char *repository = paths_parent(worktrees);
    autofree char *common = follow_pointer(registration, "commondir", "");
    autoclose int root = open(repository, O_PATH | O_DIRECTORY | O_CLOEXEC);
    struct stat ours;
    struct stat theirs;
    bool agreed = links_back(registration, folder) && text_equal(common, repository) &&
                  text_equal(beneath_name(worktrees), "worktrees") && git_is_repository(root, "") &&
                  stat(folder, &ours) == 0 && fstat(root, &theirs) == 0 &&
                  ours.st_uid == theirs.st_uid;
    return agreed ? TAKE(registration) : NULL;
}

void git_worktrees_inside(const char *repository, struct strv *folders)
{
    autoclose int root = open(repository, O_PATH | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = beneath_list(root, "worktrees");
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = beneath_next(listing));) {
        autofree char *registration = mem_printf("%s/worktrees/%s", repository, entry->d_name);
        autofree char *back = follow_pointer(registration, "gitdir", "");
        autofree char *folder = back ? paths_parent(back) : NULL;
        if (folder && paths_within(folder, repository) && !text_equal(folder, repository) &&
            !strv_contains(folders, folder))
            STRV_ADD(folders, folder);
    }
    closedir(listing);
}
