#include "folder/saves.h"

#include <fcntl.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "base/list.h"
#include "base/text.h"
#include "folder/beneath.h"

#define FRESH_SECONDS 1

struct save {
    TAILQ_ENTRY(save) link;
    char *path;
    int file;       /* as O_PATH; it keeps the inode from being used again */
    bool was_fresh; /* made just before the rename, as a program's temporary file is */
    struct buf content;
};

struct saves {
    int root;
    TAILQ_HEAD(, save) all;
};

/* Times do not show every write through mmap, so they stand in only for what cannot be read. */
static struct buf read_content(int file)
{
    autofree char *link = mem_printf("/proc/self/fd/%d", file);
    struct buf content = {0};
    struct stat info;
    if (file_read(link, MIB, &content) < 0 && fstat(file, &info) == 0)
        buf_add(&content, &info.st_ctim, sizeof info.st_ctim);
    return content;
}

static bool is_in_place(const struct saves *saves, const struct save *save)
{
    struct stat ours;
    struct stat now;
    return fstat(save->file, &ours) == 0 && beneath_stat(saves->root, save->path, &now) &&
           ours.st_dev == now.st_dev && ours.st_ino == now.st_ino;
}

static bool is_open_elsewhere(int file)
{
    autofree char *link = mem_printf("/proc/self/fd/%d", file);
    autoclose int fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 || fcntl(fd, F_SETLEASE, F_WRLCK) < 0;
}

static bool has_other_names(int file)
{
    struct stat info;
    return fstat(file, &info) < 0 || info.st_nlink > 1;
}

static bool is_fresh(int root, const char *path)
{
    struct timespec earlier;
    clock_gettime(CLOCK_REALTIME, &earlier);
    earlier.tv_sec -= FRESH_SECONDS;
    return !beneath_was_born_by(root, path, earlier);
}

static void forget(struct saves *saves, struct save *save)
{
    TAILQ_REMOVE(&saves->all, save, link);
    close(save->file);
    buf_free(&save->content);
    free(save->path);
    free(save);
}

bool saves_add(struct saves *saves, const char *path)
{
    LIST_EACH_SAFE (struct save, save, &saves->all) {
        if (!text_equal(save->path, path))
            continue;
        if (is_in_place(saves, save))
            return false;
        forget(saves, save);
    }
    autoclose int file = beneath_open(saves->root, path, O_PATH);
    struct stat info;
    if (file < 0 || fstat(file, &info) < 0 || !S_ISREG(info.st_mode))
        return false;
    struct save *save = mem_alloc(sizeof *save);
    save->path = mem_strdup(path);
    save->was_fresh = is_fresh(saves->root, path);
    save->content = read_content(file);
    save->file = mem_take_fd(&file);
    TAILQ_INSERT_TAIL(&saves->all, save, link);
    return true;
}

void saves_check(struct saves *saves, struct strv *changed)
{
    LIST_EACH_SAFE (struct save, save, &saves->all) {
        bool is_out_of_reach =
            save->was_fresh && !has_other_names(save->file) && !is_open_elsewhere(save->file);
        autobuf struct buf before = save->content;
        save->content = read_content(save->file);
        bool is_same = before.length == save->content.length &&
                       memcmp(buf_text(&before), buf_text(&save->content), before.length) == 0;
        if (!is_in_place(saves, save) || (is_same && is_out_of_reach))
            forget(saves, save);
        else if (!is_same)
            STRV_ADD(changed, save->path);
    }
}

void saves_clear(struct saves *saves)
{
    LIST_EACH_SAFE (struct save, save, &saves->all)
        forget(saves, save);
}

struct saves *saves_new(int root)
{
    struct saves *saves = mem_alloc(sizeof *saves);
    saves->root = root;
    TAILQ_INIT(&saves->all);
    return saves;
}

void saves_free(struct saves *saves)
{
    saves_clear(saves);
    free(saves);
}
