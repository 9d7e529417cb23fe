#include "pool/runtime/etc_links.h"

#include <dirent.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/paths.h"
#include "base/text.h"

/* A folder that has links into /etc has one near its top, so most are not read any deeper. */
#define FIRST_DEPTH 2
#define FULL_DEPTH  5
#define ENTRIES_MAX 5000 /* for each program */

static const char *const program_parents[] = {"/usr/lib", "/usr/lib/jvm", "/usr/share"};

/* These are large, and hold no settings. */
static const char *const skipped[] = {"__pycache__", "dist-packages", "site-packages", "doc",
                                      "legal",       "node_modules",  "man",           "include"};

struct search {
    const char *settings; /* the program's folder in /etc */
    struct strv *targets;
    int entries_left;
};

static bool is_searched(const struct dirent *entry)
{
    for (size_t i = 0; i < COUNT_OF(skipped); i++)
        if (text_equal(entry->d_name, skipped[i]))
            return false;
    return entry->d_name[0] != '.' && (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN);
}

static void add_link(struct search *search, DIR *folder, const char *name)
{
    char text[PATH_MAX] = {0};
    if (readlinkat(dirfd(folder), name, text, sizeof text - 1) < 0)
        return;
    const char *from_root = text;
    while (text_after(from_root, "../"))
        from_root += strlen("../");
    autofree char *absolute = mem_printf("/%s", from_root);
    autofree char *target = paths_clean(absolute);
    if (target && paths_within(target, search->settings) && !strv_contains(search->targets, target))
        STRV_ADD(search->targets, target);
}

static void search_folder(struct search *search, const char *path, int depth)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; search->entries_left-- > 0 && (entry = readdir(folder));) {
        if (entry->d_type == DT_LNK || entry->d_type == DT_UNKNOWN)
            add_link(search, folder, entry->d_name);
        if (depth > 1 && is_searched(entry)) {
            autofree char *child = mem_printf("%s/%s", path, entry->d_name);
            search_folder(search, child, depth - 1);
        }
    }
    closedir(folder);
}

static void search_program(const char *parent, const char *program, const char *name,
                           struct strv *targets)
{
    autofree char *path = mem_printf("%s/%s", parent, program);
    autofree char *settings = mem_printf("/etc/%s", name);
    struct search search = {settings, targets, ENTRIES_MAX};
    size_t before = targets->count;
    search_folder(&search, path, FIRST_DEPTH);
    if (targets->count > before)
        search_folder(&search, path, FULL_DEPTH);
}

static void list_folders(const char *path, struct strv *names)
{
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));)
        if (is_searched(entry))
            STRV_ADD(names, entry->d_name);
    closedir(folder);
}

void etc_links_find(struct strv *targets)
{
    autostrv struct strv names = {0};
    list_folders("/etc", &names);
    for (size_t i = 0; i < COUNT_OF(program_parents); i++) {
        autostrv struct strv programs = {0};
        list_folders(program_parents[i], &programs);
        STRV_FOREACH (program, &programs)
            for (size_t n = 0; n < names.count; n++)
                if (text_after(program, names.items[n]))
                    search_program(program_parents[i], program, names.items[n], targets);
    }
}
