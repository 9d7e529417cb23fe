#include "tests/fuzz/tree.h"

#include <fcntl.h>
#include <fts.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "folder/beneath.h"

#define DEPTH_MAX 5 /* of a path in a script */

static const char letters[] = "abcxsghkHomvntwiCI";
static const char *const names[] = {
    "a",         "b",      "a b",       "\xFF\n",    "secret",  ".git",         "hooks",
    "config",    "HEAD",   "objects",   ".mcp.json", ".vscode", "node_modules", "CACHEDIR.TAG",
    "worktrees", "gitdir", "commondir", "index",
};

static char top[PATH_MAX];
static char beside[PATH_MAX];
static char *beside_at_first;

static const char *name_of(char letter)
{
    const char *known = strchr(letters, letter);
    return names[known ? (size_t)(known - letters) : (size_t)letter % 4];
}

char *tree_path(const char *text)
{
    struct buf path = {0};
    for (size_t i = 0; i < DEPTH_MAX && text[i] && text[i] != ' '; i++)
        buf_printf(&path, "%s%s", i ? "/" : "", name_of(text[i]));
    return buf_take(&path);
}

/* The host's path, once each of its parents is known to be a folder and no link; or NULL. */
static char *reach(const char *text)
{
    autofree char *path = tree_path(text);
    if (!*path)
        return NULL;
    autofree char *full = beneath_join(top, path);
    for (char *slash = full + strlen(top); (slash = strchr(slash + 1, '/')); *slash = '/') {
        struct stat info;
        *slash = '\0';
        mkdir(full, 0755);
        if (lstat(full, &info) < 0 || !S_ISDIR(info.st_mode))
            return NULL;
    }
    return TAKE(full);
}

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static FTS *walk(char *path)
{
    FTS *tree = fts_open((char *[]){path, NULL}, FTS_PHYSICAL | FTS_NOCHDIR, by_name);
    HOLDS(tree);
    return tree;
}

static void remove_all(char *path)
{
    FTS *tree = walk(path);
    for (const FTSENT *entry; (entry = fts_read(tree));)
        if (entry->fts_info != FTS_D)
            remove(entry->fts_path);
    fts_close(tree);
}

static void write_file(const char *path, const char *text)
{
    autobuf struct buf content = {0};
    for (; *text; text++)
        buf_add_text(&content, *text == '@' ? top : *text == '\t' ? "\n" : (char[]){*text, 0});
    autoclose int fd =
        open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0644);
    if (fd >= 0)
        file_write_all(fd, buf_text(&content), content.length);
}

/* Returns a negative number if it cannot be done. */
static int take_step(char letter, char *path, const char *rest)
{
    autofree char *target = tree_path(rest);
    autofree char *absolute = beneath_join(top, target);
    autofree char *other = strchr("kv", letter) ? reach(rest) : NULL;
    struct stat info;
    switch (letter) {
    case 'f':
        write_file(path, rest);
        return 0;
    case 'd':
        return mkdir(path, 0755);
    case 'p':
        return mkfifo(path, 0644);
    case 'l':
        return symlink(*target ? target : beside, path);
    case 'y':
        return symlink(absolute, path);
    case 'k':
        return other ? link(other, path) : -1;
    case 'v':
        return other ? rename(path, other) : -1;
    case 'z':
        return lstat(path, &info) < 0 || S_ISLNK(info.st_mode) ? -1
                                                               : chmod(path, 0700 | (*rest & 077));
    default:
        remove_all(path);
        return 0;
    }
}

bool tree_change(const char *line)
{
    if (!*line || !strchr("fdplykvzr", *line))
        return false;
    const char *space = strchr(line, ' ');
    autofree char *path = reach(line + 1);
    if (path)
        take_step(*line, path, space ? space + 1 : "");
    return true;
}

static char *describe(char *folder)
{
    struct buf text = {0};
    FTS *tree = walk(folder);
    for (const FTSENT *entry; (entry = fts_read(tree));) {
        char target[PATH_MAX] = "";
        autobuf struct buf content = {0};
        if (entry->fts_info == FTS_DP)
            continue;
        if (entry->fts_info == FTS_SL)
            HOLDS(readlink(entry->fts_path, target, sizeof target - 1) > 0);
        if (entry->fts_info == FTS_F)
            HOLDS(file_read(entry->fts_path, MIB, &content) == 0);
        autofree char *digest = text_digest(buf_text(&content));
        buf_printf(&text, "%s/ %o %s %s\n", entry->fts_path + strlen(folder),
                   entry->fts_statp->st_mode, digest, *target == '/' ? "outside" : target);
    }
    fts_close(tree);
    return buf_take(&text);
}

char *tree_describe(void)
{
    return describe(top);
}

void tree_check_outside(void)
{
    autofree char *now = describe(beside);
    HOLDS(text_equal(now, beside_at_first));
}

const char *tree_make(void)
{
    snprintf(top, sizeof top, "%s/work", fuzz_folder());
    snprintf(beside, sizeof beside, "%s/beside", fuzz_folder());
    fuzz_start_afresh();
    fuzz_instead_of_resolving = fuzz_resolve_inside;
    fuzz_put_file("beside/a", "mine", strlen("mine"));
    fuzz_put_file("beside/.mcp.json", "mine", strlen("mine"));
    HOLDS(mkdir(top, 0755) == 0);
    free(beside_at_first);
    beside_at_first = describe(beside);
    return top;
}
