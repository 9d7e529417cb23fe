#include "client/hook/session_root.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"

#define MAX_IDLE (30L * 24 * 3600) /* seconds */

static void forget_idle_sessions(const char *folder)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return;
    struct stat info;
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (fstatat(dirfd(listing), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISLNK(info.st_mode) && time(NULL) - info.st_mtime > MAX_IDLE)
            unlinkat(dirfd(listing), entry->d_name, 0);
    closedir(listing);
}

/* Each session has a symbolic link, which is made in one step, so the first of two hooks wins. */
char *session_root_settle(const char *session, const char *start, const char *found,
                          struct error *err)
{
    autofree char *folder = paths_in_state("shell-roots");
    autofree char *key = mem_printf("%s\n%s", session ? session : "", start);
    autofree char *name = text_digest(key);
    autofree char *link = mem_printf("%s/%s", folder, name);
    if (utimensat(AT_FDCWD, link, NULL, AT_SYMLINK_NOFOLLOW) < 0) {
        forget_idle_sessions(folder);
        if ((errno = -file_make_folders(folder)) || (symlink(found, link) < 0 && errno != EEXIST)) {
            error_errno(err, "cannot note this session's project in %s", folder);
            return NULL;
        }
    }
    char root[PATH_MAX];
    ssize_t length = readlink(link, root, sizeof root);
    if (length < 0)
        error_errno(err, "cannot read this session's project from %s", link);
    return length < 0 ? NULL : mem_copy(root, (size_t)length);
}
