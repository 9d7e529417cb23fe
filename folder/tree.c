#include "folder/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/file.h"
#include "base/spawn.h"
#include "base/text.h"
#include "folder/beneath.h"
#include "folder/unnamed.h"
#include "proto/json.h"

#define MEASURE_DEPTH 2048 /* no path can name what is deeper */
#define DELETE_DEPTH  64   /* what is deeper is moved to the top */
#define BLOCK         512

/* In a user namespace of its own, a process can read its user's locked folders as they are. Without
 * one they are unlocked for a moment, which history may take for a run's change. It waits until a
 * folder is locked, because Ubuntu grants nothing there and logs each attempt. */
static void gain_access_to_own_files(void)
{
    static bool tried;
    if (tried)
        return;
    tried = true;
    autofree char *uids = mem_printf("%u %u 1", geteuid(), geteuid());
    autofree char *gids = mem_printf("%u %u 1", getegid(), getegid());
    if (geteuid() == 0 || unshare(CLONE_NEWUSER) < 0)
        return;
    file_put("/proc/self/setgroups", "deny");
    file_put("/proc/self/uid_map", uids);
    file_put("/proc/self/gid_map", gids);
}

static uint64_t measure_entry(const struct unnamed_folder *top, int parent, const char *name,
                              unsigned depth);

static uint64_t measure_contents(const struct unnamed_folder *top, int parent, const char *name,
                                 unsigned depth)
{
    autoclose int folder = beneath_open(parent, name, O_PATH | O_DIRECTORY);
    DIR *listing = beneath_list(folder, "");
    if (!listing && errno == EACCES) {
        gain_access_to_own_files();
        listing = beneath_list(folder, "");
    }
    int mode = listing ? -1 : beneath_unlock(folder);
    if (!listing)
        listing = beneath_list(folder, "");
    uint64_t bytes = 0;
    for (const struct dirent *entry; listing && (entry = beneath_next(listing));)
        bytes += measure_entry(top, folder, entry->d_name, depth + 1);
    if (listing)
        closedir(listing);
    beneath_relock(folder, mode);
    return bytes;
}

/* An empty file counts as one block, since it uses an inode. */
static uint64_t measure_entry(const struct unnamed_folder *top, int parent, const char *name,
                              unsigned depth)
{
    struct stat info;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    uint64_t bytes = BLOCK * (uint64_t)(info.st_blocks ? info.st_blocks : 1);
    bytes -= MIN(bytes, unnamed_counted(top, info.st_ino));
    if (!S_ISDIR(info.st_mode))
        return bytes / (info.st_nlink ? info.st_nlink : 1);
    return bytes + (depth < MEASURE_DEPTH ? measure_contents(top, parent, name, depth) : 0);
}

static uint64_t measure_folder(const struct unnamed_folder *folder)
{
    autofree char *parent_path = beneath_parent(folder->path);
    autoclose int parent = open(parent_path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return folder->bytes + measure_contents(folder, parent, beneath_name(folder->path), 0);
}

int tree_measure_main(void)
{
    autobuf struct buf input = {0};
    while (buf_read(&input, STDIN_FILENO, 64 * KIB) > 0)
        continue;
    autojson struct json *list = NULL;
    if (json_parse(buf_text(&input), input.length, &list, NULL) < 0)
        return 1;
    spawn_raise_fd_limit();
    autofree struct unnamed_folder *folders =
        mem_resize(NULL, json_length(list) + 1, sizeof *folders);
    size_t count = 0;
    JSON_FOREACH (item, list)
        folders[count++] =
            (struct unnamed_folder){json_get_string(item, "path"), json_get_string(item, "target")};
    unnamed_find(folders, count);
    autojson struct json *sizes = json_new_array();
    for (size_t i = 0; i < count; i++) {
        json_append(sizes, json_new_int((int64_t)measure_folder(&folders[i])));
        unnamed_free(&folders[i]);
    }
    autofree char *text = json_text(sizes);
    return puts(text) < 0;
}

static size_t delete_contents(int top, int folder, unsigned depth);

/* Returns how many entries it deleted or moved. */
static size_t delete_entry(int top, int parent, const char *name, unsigned depth)
{
    if (unlinkat(parent, name, 0) == 0)
        return 1;
    autoclose int folder = beneath_open(parent, name, O_PATH | O_DIRECTORY);
    if (folder < 0)
        return 0;
    beneath_unlock(folder);
    if (depth == DELETE_DEPTH) {
        autobuf struct buf moved = {0};
        text_add_random(&moved, 8);
        return renameat(parent, name, top, buf_text(&moved)) == 0;
    }
    size_t count = delete_contents(top, folder, depth + 1);
    return count + (unlinkat(parent, name, AT_REMOVEDIR) == 0);
}

static size_t delete_contents(int top, int folder, unsigned depth)
{
    DIR *listing = beneath_list(folder, "");
    if (!listing)
        return 0;
    size_t count = 0;
    for (const struct dirent *entry; (entry = beneath_next(listing));)
        count += delete_entry(top, folder, entry->d_name, depth);
    closedir(listing);
    return count;
}

int tree_empty_main(const char *folder)
{
    autoclose int top = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (top < 0 || flock(top, LOCK_EX) < 0)
        return errno != ENOENT;
    while (delete_contents(top, top, 0))
        continue;
    return 0;
}
