#include "folder/watch.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdalign.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "folder/beneath.h"

#define EVENTS                                                                                     \
    (IN_CREATE | IN_DELETE | IN_MOVE | IN_MODIFY | IN_CLOSE_WRITE | IN_ATTRIB | IN_EXCL_UNLINK)

struct watched_folder {
    int id; /* inotify's */
    char *path;
};

struct watch {
    int root;
    int inotify;   /* -1 once inotify has failed */
    void *folders; /* a search tree of struct watched_folder */
    bool must_walk;
    watch_visitor *visit;
    watch_filter *enter;           /* or NULL */
    watch_move_visitor *moved;     /* or NULL */
    watch_rename_visitor *renamed; /* or NULL */
    char *renamed_from;            /* the first half of the latest rename */
    uint32_t cookie;
    int open_folder;
    void *context;
};

static int compare_ids(const void *a, const void *b)
{
    return ((const struct watched_folder *)a)->id - ((const struct watched_folder *)b)->id;
}

static void free_folder(void *item)
{
    struct watched_folder *folder = item;
    free(folder->path);
    free(folder);
}

static struct watched_folder *find_folder(const struct watch *watch, int id)
{
    struct watched_folder **node =
        tfind(&(struct watched_folder){.id = id}, &watch->folders, compare_ids);
    return node ? *node : NULL;
}

static void add_watch(struct watch *watch, int fd, const char *path)
{
    if (watch->inotify < 0)
        return;
    autofree char *link = mem_printf("/proc/self/fd/%d", fd);
    int id = inotify_add_watch(watch->inotify, link, EVENTS);
    if (id < 0) { /* Closing gives the watches back to the user's other programs. */
        mem_close_at(&watch->inotify);
        return;
    }
    struct watched_folder *folder = find_folder(watch, id);
    if (!folder) {
        folder = mem_alloc(sizeof *folder);
        folder->id = id;
        if (!tsearch(folder, &watch->folders, compare_ids))
            abort();
    }
    mem_replace(&folder->path, path); /* a folder that was moved keeps its id */
}

/* The watch comes before the listing, so that no new entry falls between them. The depth is bounded
 * by PATH_MAX. */
static void walk(struct watch *watch, const char *path) /* NOLINT(misc-no-recursion) */
{
    if (watch->enter && !watch->enter(watch->context, path))
        return;
    autoclose int folder = beneath_open(watch->root, path, O_PATH | O_DIRECTORY);
    if (folder < 0) {
        watch->must_walk |= errno == EACCES; /* a parent is locked, and a full walk unlocks it */
        return;
    }
    DIR *listing = beneath_list(folder, "");
    int mode = listing ? -1 : beneath_unlock(folder);
    if (mode >= 0)
        listing = beneath_list(folder, "");
    if (listing) {
        add_watch(watch, folder, path);
        for (const struct dirent *entry; (entry = beneath_next(listing));) {
            autofree char *child = beneath_join(path, entry->d_name);
            watch->open_folder = folder;
            watch->visit(watch->context, child);
            watch->open_folder = -1;
            if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)
                walk(watch, child);
        }
        closedir(listing);
    }
    beneath_relock(folder, mode);
}

static void take_rename(struct watch *watch, const struct inotify_event *event, const char *path)
{
    if (event->mask & IN_MOVED_TO) {
        watch->renamed(watch->context, event->cookie == watch->cookie ? watch->renamed_from : NULL,
                       path);
        return;
    }
    mem_replace(&watch->renamed_from, path);
    watch->cookie = event->cookie;
}

static void take_event(struct watch *watch, const struct inotify_event *event)
{
    watch->must_walk |= (event->mask & (IN_Q_OVERFLOW | IN_UNMOUNT)) != 0;
    struct watched_folder *folder = find_folder(watch, event->wd);
    if (folder && event->mask & IN_IGNORED) {
        tdelete(folder, &watch->folders, compare_ids);
        free_folder(folder);
    } else if (folder && !watch->must_walk) {
        autofree char *path = beneath_join(folder->path, event->len ? event->name : "");
        watch->visit(watch->context, path);
        if (watch->renamed && event->mask & IN_MOVE)
            take_rename(watch, event, path);
        if (watch->moved && event->mask & IN_ISDIR && event->mask & (IN_DELETE | IN_MOVE))
            watch->moved(watch->context, path, event->mask & IN_MOVE);
        if (event->mask & IN_ISDIR && event->mask & (IN_CREATE | IN_MOVED_TO))
            walk(watch, path);
    }
}

/* Takes only what is queued now, so that a busy writer cannot keep us here. */
static bool take_events(struct watch *watch)
{
    int queued = 0;
    if (watch->inotify >= 0 && ioctl(watch->inotify, FIONREAD, &queued) < 0)
        mem_close_at(&watch->inotify);
    alignas(struct inotify_event) char events[64 * KIB];
    for (ssize_t left = queued, length; left > 0 && watch->inotify >= 0; left -= length) {
        size_t most = (size_t)left < sizeof events ? (size_t)left : sizeof events;
        if ((length = read(watch->inotify, events, most)) <= 0)
            mem_close_at(&watch->inotify);
        for (ssize_t at = 0; at < length;) {
            const struct inotify_event *event = (const void *)(events + at);
            take_event(watch, event);
            at += (ssize_t)(sizeof *event + event->len);
        }
    }
    return queued > 0;
}

void watch_require_walk(struct watch *watch)
{
    watch->must_walk = true;
}

bool watch_is_walking(const struct watch *watch)
{
    return watch->must_walk || watch->inotify < 0;
}

enum watch_result watch_look(struct watch *watch)
{
    bool changed = take_events(watch);
    if (!watch_is_walking(watch))
        return changed ? WATCH_CHANGED : WATCH_UNCHANGED;
    walk(watch, "");
    watch->must_walk = false;
    return WATCH_WALKED;
}

struct watch *watch_new(int root, watch_visitor *visit, void *context)
{
    struct watch *watch = mem_alloc(sizeof *watch);
    *watch = (struct watch){
        .root = root,
        .inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC),
        .must_walk = true,
        .open_folder = -1,
        .visit = visit,
        .context = context,
    };
    return watch;
}

void watch_set_filter(struct watch *watch, watch_filter *enter)
{
    watch->enter = enter;
}

void watch_set_move_visitor(struct watch *watch, watch_move_visitor *moved)
{
    watch->moved = moved;
}

void watch_set_rename_visitor(struct watch *watch, watch_rename_visitor *renamed)
{
    watch->renamed = renamed;
}

int watch_open_folder(const struct watch *watch)
{
    return watch->open_folder;
}

void watch_free(struct watch *watch)
{
    mem_close_at(&watch->inotify);
    tdestroy(watch->folders, free_folder);
    free(watch->renamed_from);
    free(watch);
}

int watch_fd(const struct watch *watch)
{
    return watch->inotify;
}
