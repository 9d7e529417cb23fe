#include "folder/hard_links.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <string.h>

#include "base/paths.h"
#include "base/text.h"
#include "folder/beneath.h"

#define FOLDER_NAMES_MAX 400 /* a folder that holds more is mounted whole */
#define NAMES_MAX        1000
#define PATH_LENGTH_MAX  3000 /* so is a deeper one, since no mount could name all in it */

struct inode {
    dev_t device;
    ino_t number;
};

/* The files that get one kind of mount. Paths are the sandbox's. */
struct guarded {
    bool is_hidden;
    struct strv tops;
    void *inodes; /* a search tree of the files at or beneath those */
    bool has_links;
    struct strv names; /* their other ones */
};

struct hard_links {
    struct {
        int root;
        const char *inside;
    } folders[2];
    size_t folder_count;
    struct progress *progress;
    struct guarded unwritable; /* the hidden files are among them */
    struct guarded hidden;
    bool is_stale;
    bool was_raced;
};

struct walk {
    struct guarded *guarded;
    struct progress *progress;
    const struct strv *skipped;
    const char *inside; /* the mounted folder that is being walked */
    bool is_search;     /* for other names; otherwise it collects inodes */
};

static int compare_inodes(const void *a, const void *b)
{
    const struct inode *left = a;
    const struct inode *right = b;
    if (left->device != right->device)
        return left->device > right->device ? 1 : -1;
    return (left->number > right->number) - (left->number < right->number);
}

static bool has_inode(const struct guarded *guarded, const struct stat *info)
{
    return tfind(&(struct inode){info->st_dev, info->st_ino}, &guarded->inodes, compare_inodes);
}

/* Package managers link whole trees to one store, so following these would lock a project's own
 * packages whenever a protected folder has a copy of them. */
static bool is_installed(const char *path)
{
    static const char *const folders[] = {"/node_modules/", "/site-packages/",
                                          "/.claude/worktrees/"};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (strstr(path, folders[i]))
            return true;
    return false;
}

/* An empty file has nothing to hide, and pnpm links all such files to each other. */
static void add_inode(struct guarded *guarded, const struct stat *info)
{
    if (guarded->is_hidden && !info->st_size)
        return;
    struct inode inode = {info->st_dev, info->st_ino};
    guarded->has_links |= info->st_nlink > 1;
    if (!has_inode(guarded, info) &&
        !tsearch(mem_copy(&inode, sizeof inode), &guarded->inodes, compare_inodes))
        abort();
}

/* Replaces the names from number `first` on with their folder. */
static void merge_names(struct strv *names, size_t first, const char *folder)
{
    while (names->count > first)
        mem_replace(&names->items[--names->count], NULL);
    STRV_ADD(names, folder);
}

static void walk_entry(const struct walk *walk, int parent, const char *name, const char *path);

static void walk_contents(const struct walk *walk, int folder, const char *path)
{
    size_t first = walk->guarded->names.count;
    DIR *listing = beneath_list(folder, "");
    int mode = listing ? -1 : beneath_unlock(folder);
    if (mode >= 0)
        listing = beneath_list(folder, "");
    for (const struct dirent *entry; listing && walk->guarded->names.count - first <= NAMES_MAX &&
                                     (entry = beneath_next(listing));) {
        autofree char *child = beneath_join(path, entry->d_name);
        walk_entry(walk, folder, entry->d_name, child);
    }
    if (listing)
        closedir(listing);
    beneath_relock(folder, mode);
}

static void walk_folder(const struct walk *walk, int parent, const char *name, const char *path)
{
    struct strv *names = &walk->guarded->names;
    size_t first = names->count;
    bool is_too_deep = strlen(path) > PATH_LENGTH_MAX;
    autoclose int folder = is_too_deep ? -1 : beneath_open(parent, name, O_PATH | O_DIRECTORY);
    bool is_unseen = is_too_deep || (folder < 0 && (errno == EMFILE || errno == ENFILE));
    if (folder >= 0)
        walk_contents(walk, folder, path);
    if (walk->is_search && (is_unseen || names->count - first > FOLDER_NAMES_MAX))
        merge_names(names, first, path);
}

static void walk_entry(const struct walk *walk, int parent, const char *name, const char *path)
{
    struct guarded *guarded = walk->guarded;
    struct stat info;
    progress_add(walk->progress, 1);
    if ((!walk->is_search && is_installed(path + strlen(walk->inside))) ||
        fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return;
    bool is_wanted = S_ISREG(info.st_mode) && (!walk->is_search || has_inode(guarded, &info));
    if ((!is_wanted && !S_ISDIR(info.st_mode)) ||
        (walk->is_search &&
         (strv_contains(&guarded->tops, path) || strv_contains(walk->skipped, path))))
        return;
    if (S_ISDIR(info.st_mode))
        walk_folder(walk, parent, name, path);
    else if (walk->is_search)
        STRV_ADD(&guarded->names, path);
    else
        add_inode(guarded, &info);
}

static void collect(const struct walk *walk, int root)
{
    autofree char *prefix = mem_printf("%s/", walk->inside);
    STRV_FOREACH (top, &walk->guarded->tops) {
        const char *path = text_after(top, prefix);
        autofree char *above = path ? beneath_parent(path) : NULL;
        autoclose int parent = above ? beneath_open(root, above, O_PATH | O_DIRECTORY) : -1;
        if (parent >= 0)
            walk_entry(walk, parent, beneath_name(top), top);
    }
}

static void guarded_clear(struct guarded *guarded)
{
    strv_free(&guarded->tops);
    strv_free(&guarded->names);
    tdestroy(TAKE(guarded->inodes), free);
    guarded->has_links = false;
}

static bool same_paths(const struct strv *a, const struct strv *b)
{
    for (size_t i = 0; i < a->count && i < b->count; i++)
        if (!text_equal(a->items[i], b->items[i]))
            return false;
    return a->count == b->count;
}

/* Returns whether it had to look. */
static bool refresh(const struct hard_links *links, struct guarded *guarded,
                    const struct strv *tops, const struct strv *skipped)
{
    if (!links->is_stale && same_paths(tops, &guarded->tops))
        return false;
    guarded_clear(guarded);
    strv_extend(&guarded->tops, tops);
    struct walk walk = {guarded, links->progress, skipped};
    for (size_t i = 0; i < links->folder_count; i++) {
        walk.inside = links->folders[i].inside;
        collect(&walk, links->folders[i].root);
    }
    walk.is_search = true;
    for (size_t i = 0; i < links->folder_count && guarded->has_links; i++)
        walk_contents(&walk, links->folders[i].root, links->folders[i].inside);
    return true;
}

int hard_links_add_to_plan(struct hard_links *links, struct view_plan *plan,
                           const struct strv *skipped, bool code_runs, struct error *err)
{
    autostrv struct strv unwritable = {0};
    strv_extend(&unwritable, &plan->read_only);
    strv_extend(&unwritable, &plan->hidden);
    bool looked = refresh(links, &links->unwritable, &unwritable, skipped);
    refresh(links, &links->hidden, &plan->hidden, skipped);
    links->was_raced |= looked && code_runs;
    links->is_stale = false;
    const struct strv *names = hard_links_names(links);
    strv_extend(&plan->read_only, names);
    strv_extend(&plan->hidden, &links->hidden.names);
    if (names->count <= NAMES_MAX && links->hidden.names.count <= NAMES_MAX)
        return 0;
    names = names->count > NAMES_MAX ? names : &links->hidden.names;
    return error_set(err, E2BIG,
                     "over %d of its paths, such as %s, are hard links to protected or hidden "
                     "files; delete them, or replace them with copies",
                     NAMES_MAX, names->items[0]);
}

/* Returns as hard_links_note(). */
static bool note_path(struct hard_links *links, struct guarded *guarded, const char *path,
                      const struct stat *info, bool is_followed)
{
    STRV_FOREACH (name, &guarded->names)
        links->is_stale |= paths_within(name, path);
    if (!S_ISREG(info->st_mode))
        return false;
    bool is_guarded = false;
    STRV_FOREACH (top, &guarded->tops)
        is_guarded |= is_followed && paths_within(path, top);
    bool is_known = has_inode(guarded, info);
    if (is_guarded)
        add_inode(guarded, info);
    links->is_stale |= info->st_nlink > 1 && (is_guarded || is_known);
    return info->st_nlink > 1 && is_guarded && !is_known;
}

bool hard_links_note(struct hard_links *links, int root, const char *inside, const char *path)
{
    if (!links->unwritable.tops.count)
        return false;
    autofree char *whole = beneath_join(inside, path);
    struct stat info = {0};
    beneath_stat(root, path, &info);
    bool is_followed = !is_installed(whole + strlen(inside));
    note_path(links, &links->hidden, whole, &info, is_followed);
    return note_path(links, &links->unwritable, whole, &info, is_followed);
}

void hard_links_doubt(struct hard_links *links)
{
    links->is_stale |= links->unwritable.tops.count > 0;
}

void hard_links_begin(struct hard_links *links, bool is_new_sandbox)
{
    /* No notice says that a name has become a file's only one. */
    if (links->was_raced || (is_new_sandbox && hard_links_names(links)->count))
        hard_links_doubt(links);
    links->was_raced = false;
}

bool hard_links_are_stale(const struct hard_links *links)
{
    return links->is_stale;
}

const struct strv *hard_links_names(const struct hard_links *links)
{
    return &links->unwritable.names;
}

const struct strv *hard_links_hidden_names(const struct hard_links *links)
{
    return &links->hidden.names;
}

void hard_links_add_folder(struct hard_links *links, int root, const char *inside)
{
    links->folders[links->folder_count].root = root;
    links->folders[links->folder_count++].inside = inside;
}

struct hard_links *hard_links_new(struct progress *progress)
{
    struct hard_links *links = mem_alloc(sizeof *links);
    links->progress = progress;
    links->hidden.is_hidden = true;
    return links;
}

void hard_links_free(struct hard_links *links)
{
    if (!links)
        return;
    guarded_clear(&links->unwritable);
    guarded_clear(&links->hidden);
    free(links);
}
