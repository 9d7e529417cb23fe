#include "daemon/workspace/parked.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/text.h"
#include "daemon/workspace/parking_places.h"

#define NOTICES    ".notices"
#define UNRESTORED ".unrestored-%u"

char *parked_path_in(const char *folder, int64_t session, const char *suffix)
{
    return mem_printf("%s/%" PRId64 "%s", folder, session, suffix);
}

char *parked_path(const struct env *env, int64_t session, const char *suffix)
{
    for (unsigned place = PARKING_PLACES - 1;; place--) {
        autofree char *folder = parking_places_find(env, place);
        autofree char *path = folder ? parked_path_in(folder, session, suffix) : NULL;
        if (place == 0 || (path && file_exists(path)))
            return TAKE(path);
    }
}

static char *unrestored_path(const struct env *env, int64_t session, unsigned number)
{
    autofree char *suffix = mem_printf(UNRESTORED, number);
    return parked_path(env, session, suffix);
}

static unsigned count_unrestored(const struct env *env, int64_t session)
{
    for (unsigned count = 0;; count++) {
        autofree char *path = unrestored_path(env, session, count + 1);
        if (!file_exists(path))
            return count;
    }
}

static void remove_file(const struct env *env, int64_t session, const char *suffix)
{
    autofree char *path = parked_path(env, session, suffix);
    if (unlink(path) == 0)
        parking_places_tidy(env);
}

bool parked_has_archive(const struct env *env, int64_t session)
{
    autofree char *path = parked_path(env, session, PARKED_ARCHIVE);
    return file_exists(path);
}

void parked_remove_archive(const struct env *env, int64_t session)
{
    remove_file(env, session, PARKED_ARCHIVE);
}

void parked_reserve(const struct env *env, int64_t session, unsigned place)
{
    if (parking_places_make(env, place) < 0)
        return;
    autofree char *folder = parking_places_path(env, place);
    autofree char *path = parked_path_in(folder, session, PARKED_PARTIAL);
    mknod(path, S_IFREG | 0600, 0);
}

void parked_release(const struct env *env, int64_t session)
{
    remove_file(env, session, PARKED_PARTIAL);
    parking_places_tidy(env);
}

void parked_remove_all(const struct env *env, int64_t session)
{
    remove_file(env, session, PARKED_ARCHIVE);
    remove_file(env, session, PARKED_PARTIAL);
    remove_file(env, session, NOTICES);
    for (unsigned number = count_unrestored(env, session); number; number--) {
        autofree char *suffix = mem_printf(UNRESTORED, number);
        remove_file(env, session, suffix);
    }
}

static void make_orphan(const char *path)
{
    autobuf struct buf suffix = {0};
    buf_add_char(&suffix, '.');
    text_add_random(&suffix, 4);
    autofree char *folder = paths_parent(path);
    autofree char *orphan = parked_path_in(folder, 0, buf_text(&suffix));
    if (rename(path, orphan) == 0)
        log_warning("%s belongs to no session of this audit, and is kept as %s", path, orphan);
}

void parked_disown(const struct env *env, int64_t session)
{
    autofree char *archive = parked_path(env, session, PARKED_ARCHIVE);
    make_orphan(archive);
    for (unsigned number = count_unrestored(env, session); number; number--) {
        autofree char *path = unrestored_path(env, session, number);
        make_orphan(path);
    }
    remove_file(env, session, NOTICES);
}

int parked_set_aside(const struct env *env, int64_t session)
{
    autofree char *path = parked_path(env, session, PARKED_ARCHIVE);
    autofree char *folder = paths_parent(path);
    autofree char *suffix = mem_printf(UNRESTORED, count_unrestored(env, session) + 1);
    autofree char *aside = parked_path_in(folder, session, suffix);
    return file_exists(path) && rename(path, aside) < 0 ? -errno : 0;
}

char *parked_last_unrestored(const struct env *env, int64_t session)
{
    unsigned count = count_unrestored(env, session);
    return count ? unrestored_path(env, session, count) : NULL;
}

static bool write_notices(const char *folder, int64_t session, const char *text)
{
    autofree char *path = parked_path_in(folder, session, NOTICES);
    autoclose int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool written = fd >= 0 && file_write_all(fd, text, strlen(text)) == 0;
    if (!written)
        unlink(path);
    return written;
}

void parked_save_notices(const struct env *env, int64_t session, const struct strv *notices)
{
    remove_file(env, session, NOTICES);
    if (!notices->count)
        return;
    autofree char *text = strv_join(notices, "\n");
    for (unsigned place = 0; place < PARKING_PLACES; place++) {
        if (parking_places_make(env, place) < 0)
            continue;
        autofree char *folder = parking_places_path(env, place);
        if (write_notices(folder, session, text))
            return;
    }
    log_warning("cannot save a notice, so session %" PRId64 " will not hear of a loss", session);
}

void parked_take_notices(const struct env *env, int64_t session, struct strv *notices)
{
    autofree char *path = parked_path(env, session, NOTICES);
    autobuf struct buf text = {0};
    if (file_read(path, 64 * KIB, &text) == 0 && text.length)
        strv_split(notices, buf_text(&text), "\n");
    remove_file(env, session, NOTICES);
}

static size_t remove_orphans_in(const char *path, const struct strv *owners, double age)
{
    DIR *folder = opendir(path);
    if (!folder)
        return 0;
    size_t left = 0;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        autofree char *id = mem_copy(entry->d_name, strspn(entry->d_name, "0123456789"));
        struct stat info;
        if (!*id || strv_contains(owners, id) ||
            fstatat(dirfd(folder), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (difftime(time(NULL), info.st_mtime) < age)
            left++;
        else
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    closedir(folder);
    return left;
}

size_t parked_remove_orphans(const struct env *env, const struct strv *owners, double age)
{
    size_t left = 0;
    for (unsigned place = 0; place < PARKING_PLACES; place++) {
        autofree char *folder = parking_places_find(env, place);
        left += folder ? remove_orphans_in(folder, owners, age) : 0;
    }
    parking_places_tidy(env);
    return left;
}
