#include "client/copy/receive.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/text.h"
#include "base/units.h"
#include "client/copy/entry.h"

#define RESERVE_MIN MIB

struct entry {
    mode_t mode;
    uint64_t size;
    struct timespec times[2];
    char name[NAME_MAX + 1];

    int folder;
    const char *path; /* for messages */
    unsigned depth;
};

static int make(struct channel *channel, const struct entry *entry, struct error *err);

static int damaged(struct error *err)
{
    return error_set(err, EPROTO, "the sandbox sent an entry that is not valid");
}

/* `text` has room for `size` bytes, with the NUL. */
static int read_text(struct channel *channel, uint64_t length, char *text, size_t size,
                     struct error *err)
{
    if (length >= size)
        return damaged(err);
    text[length] = '\0';
    int result = channel_read(channel, text, length, err);
    return result == 0 && strlen(text) < length ? damaged(err) : result;
}

static int read_entry(struct channel *channel, struct entry *entry, struct error *err)
{
    struct entry_head head;
    int result = channel_read(channel, &head, sizeof head, err);
    if (result < 0)
        return result;
    entry->mode = le32toh(head.mode);
    entry->size = le64toh(head.size);
    entry->times[0] = (struct timespec){.tv_nsec = UTIME_OMIT};
    entry->times[1] = (struct timespec){(time_t)le64toh(head.seconds), le32toh(head.nanoseconds)};
    return read_text(channel, le32toh(head.name_length), entry->name, sizeof entry->name, err);
}

/* As with cp, a file system that has no modes or times still takes the content. */
static void set_attributes(int fd, const struct entry *entry)
{
    fchmod(fd, entry->mode & ENTRY_PERMISSIONS);
    futimens(fd, entry->times);
}

static char *draft_name(void)
{
    struct buf name = {0};
    buf_add_text(&name, ".sandboxd-");
    text_add_random(&name, 8);
    return buf_take(&name);
}

static int publish(const struct entry *entry, const char *draft, struct error *err)
{
    if (renameat(entry->folder, draft, entry->folder, entry->name) < 0)
        return error_errno(err, "cannot write %s", entry->path);
    return 0;
}

/* A sparse file costs the sandbox nothing, and could fill the host's disk. */
static int check_room(const struct entry *entry, struct error *err)
{
    struct statvfs usage;
    if (fstatvfs(entry->folder, &usage) < 0 || !usage.f_blocks ||
        entry->size <= (uint64_t)usage.f_bavail * usage.f_frsize)
        return 0;
    return error_set(err, ENOSPC, "cannot write %s: it has %s, and only %s are free there",
                     entry->path, units_size(entry->size).text,
                     units_size((uint64_t)usage.f_bavail * usage.f_frsize).text);
}

/* The draft has no name where the file system allows that, so that even SIGKILL leaves nothing. */
static int make_file(struct channel *channel, const struct entry *entry, struct error *err)
{
    int result = check_room(entry, err);
    if (result < 0)
        return result;
    autofree char *draft = draft_name();
    autoclose int fd = openat(entry->folder, ".", O_WRONLY | O_TMPFILE | O_CLOEXEC, 0600);
    autofree char *unnamed = fd < 0 ? NULL : mem_printf("/proc/self/fd/%d", fd);
    if (fd < 0)
        fd = openat(entry->folder, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0)
        return error_errno(err, "cannot write %s", entry->path);

    if (entry->size >= RESERVE_MIN) /* it works without, but writing is quicker with it */
        fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, (off_t)entry->size);
    result = channel_read_file(channel, fd, entry->size, entry->path, err);
    set_attributes(fd, entry);
    if (result == 0 && unnamed &&
        linkat(AT_FDCWD, unnamed, entry->folder, draft, AT_SYMLINK_FOLLOW) < 0)
        result = error_errno(err, "cannot write %s", entry->path);
    if (result < 0 || (result = publish(entry, draft, err)) < 0)
        unlinkat(entry->folder, draft, 0);
    return result;
}

/* ".." may come only at the start: after a name, which may be a link, it could lead anywhere. */
static bool stays_inside(const char *target, unsigned depth)
{
    autostrv struct strv parts = {0};
    strv_split(&parts, target, "/");
    unsigned ups = 0;
    bool descended = false;
    STRV_FOREACH (part, &parts) {
        bool is_up = text_equal(part, "..");
        if (is_up && descended)
            return false;
        ups += is_up;
        descended |= !is_up && !text_equal(part, ".");
    }
    return target[0] != '/' && ups < depth;
}

static int make_link(struct channel *channel, const struct entry *entry, struct error *err)
{
    char target[PATH_MAX] = "";
    int result = read_text(channel, entry->size, target, sizeof target, err);
    if (result < 0)
        return result;
    if (!stays_inside(target, entry->depth)) {
        autofree char *why =
            mem_printf("it is a link to %s, which may be outside the copy", target);
        channel_leave_out(channel, entry->path, why);
        return 0;
    }
    autofree char *draft = draft_name();
    if (symlinkat(target, entry->folder, draft) < 0)
        return error_errno(err, "cannot write %s", entry->path);
    utimensat(entry->folder, draft, entry->times, AT_SYMLINK_NOFOLLOW);
    if ((result = publish(entry, draft, err)) < 0)
        unlinkat(entry->folder, draft, 0);
    return result;
}

static int make_children(struct channel *channel, const struct entry *parent, int fd,
                         struct error *err)
{
    for (;;) {
        struct entry entry = {.folder = fd, .depth = parent->depth + 1};
        int result = read_entry(channel, &entry, err);
        if (result < 0 || !entry.mode)
            return result;
        if (entry.depth > ENTRY_DEPTH_MAX || strchr(entry.name, '/') ||
            text_equal(entry.name, ".") || text_equal(entry.name, ".."))
            return damaged(err);
        autofree char *path = mem_printf("%s/%s", parent->path, entry.name);
        entry.path = path;
        if ((result = make(channel, &entry, err)) < 0)
            return result;
    }
}

/* A folder that exists is the user's, and keeps its mode. */
static int make_folder(struct channel *channel, const struct entry *entry, struct error *err)
{
    bool is_new = mkdirat(entry->folder, entry->name, 0700) == 0;
    if (!is_new && errno != EEXIST)
        return error_errno(err, "cannot make %s", entry->path);
    autoclose int fd =
        openat(entry->folder, entry->name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot copy a folder to %s", entry->path);
    int result = make_children(channel, entry, fd, err);
    if (is_new && result == 0)
        set_attributes(fd, entry);
    return result;
}

static int make(struct channel *channel, const struct entry *entry, struct error *err)
{
    if (S_ISREG(entry->mode))
        return make_file(channel, entry, err);
    if (S_ISDIR(entry->mode))
        return make_folder(channel, entry, err);
    if (S_ISLNK(entry->mode))
        return make_link(channel, entry, err);
    channel_leave_out(channel, entry->path, ENTRY_SPECIAL);
    return 0;
}

int receive_path(struct channel *channel, const char *path, struct error *err)
{
    autofree char *for_parent = mem_strdup(path);
    autofree char *for_name = mem_strdup(path);
    autoclose int folder = open(dirname(for_parent), O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return error_errno(err, "cannot write %s", path);
    struct entry entry = {.folder = folder, .path = path};
    int result = read_entry(channel, &entry, err);
    if (result < 0)
        return result;
    if (text_equal(strrchr(path, '/'), "/") && !S_ISDIR(entry.mode))
        return error_set(err, ENOTDIR, "there is no folder %s; make it first", path);
    if (snprintf(entry.name, sizeof entry.name, "%s", basename(for_name)) > NAME_MAX)
        return error_set(err, ENAMETOOLONG, "cannot write %s: its name is too long", path);
    return make(channel, &entry, err);
}
