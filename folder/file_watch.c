#include "folder/file_watch.h"

#include <fcntl.h>
#include <search.h>
#include <stdalign.h>
#include <stdio.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/mem.h"
#include "folder/handle.h"

#define EVENTS (FAN_MODIFY | FAN_CLOSE_WRITE | FAN_ATTRIB | FAN_DELETE_SELF)

/* A file that there has been a notice of. */
struct noticed {
    struct handle handle;
    bool has_left;
};

struct file_watch {
    int group;       /* -1 if there is no fanotify */
    int descriptors; /* /proc/self/fd */
    void *noticed;   /* a search tree */
    size_t strays;   /* those in it that have not left */
    bool overflowed;
};

static void note(struct file_watch *watch, const struct noticed *file)
{
    if (tfind(file, &watch->noticed, handle_compare))
        return;
    if (!tsearch(mem_copy(file, sizeof *file), &watch->noticed, handle_compare))
        abort();
    watch->strays++;
}

static void forget(struct file_watch *watch, const struct noticed *file)
{
    struct noticed **node = tfind(file, &watch->noticed, handle_compare);
    if (!node)
        return;
    autofree struct noticed *found = *node;
    watch->strays -= !found->has_left;
    tdelete(found, &watch->noticed, handle_compare);
}

/* Returns the event's length. Events are aligned to four bytes only, which their head is not. */
static size_t take_event(struct file_watch *watch, const char *bytes)
{
    struct fanotify_event_metadata event;
    memcpy(&event, bytes, sizeof event);
    if (event.event_len == event.metadata_len) { /* as with FAN_Q_OVERFLOW, it names no file */
        watch->overflowed = true;
        return event.event_len;
    }
    const struct fanotify_event_info_fid *info = (const void *)(bytes + event.metadata_len);
    struct noticed file = {handle_from_kernel((const void *)info->handle)};
    if (event.mask & FAN_DELETE_SELF)
        forget(watch, &file);
    else
        note(watch, &file);
    return event.event_len;
}

/* Reads no more often than there are events now, so that a busy writer cannot keep us here. */
void file_watch_collect(struct file_watch *watch)
{
    int queued = 0; /* this counts the events' heads alone */
    if (watch->group < 0 || ioctl(watch->group, FIONREAD, &queued) < 0)
        return;
    alignas(struct fanotify_event_metadata) char events[64 * KIB];
    for (ssize_t length; queued > 0 && (length = read(watch->group, events, sizeof events)) > 0;)
        for (size_t at = 0; at < (size_t)length; queued -= (int)FAN_EVENT_METADATA_LEN)
            at += take_event(watch, events + at);
}

static void account_for(struct file_watch *watch, int fd, const char *name)
{
    struct noticed file;
    if (watch->noticed && handle_of(fd, name, &file.handle))
        forget(watch, &file);
}

bool file_watch_add_at(struct file_watch *watch, int folder, const char *name)
{
    account_for(watch, folder, name);
    return watch->group >= 0 && fanotify_mark(watch->group, FAN_MARK_ADD | FAN_MARK_DONT_FOLLOW,
                                              EVENTS, folder, name) == 0;
}

bool file_watch_add(struct file_watch *watch, int file)
{
    account_for(watch, file, "");
    char name[16];
    snprintf(name, sizeof name, "%d", file);
    return watch->group >= 0 &&
           fanotify_mark(watch->group, FAN_MARK_ADD, EVENTS, watch->descriptors, name) == 0;
}

bool file_watch_has_strays(const struct file_watch *watch)
{
    return watch->strays || watch->overflowed;
}

static void dismiss(const void *node, VISIT visit, int depth)
{
    (*(struct noticed *const *)node)->has_left = true;
}

void file_watch_dismiss_strays(struct file_watch *watch)
{
    twalk(watch->noticed, dismiss);
    watch->strays = 0;
    watch->overflowed = false;
}

int file_watch_fd(const struct file_watch *watch)
{
    return watch->group;
}

struct file_watch *file_watch_new(int root)
{
    struct file_watch *watch = mem_alloc(sizeof *watch);
    watch->descriptors = open("/proc/self/fd", O_PATH | O_DIRECTORY | O_CLOEXEC);
    watch->group = handle_of(root, "", &(struct handle){0})
                       ? fanotify_init(FAN_REPORT_FID | FAN_NONBLOCK | FAN_CLOEXEC, O_RDONLY)
                       : -1;
    return watch;
}

void file_watch_free(struct file_watch *watch)
{
    mem_close_at(&watch->group);
    mem_close_at(&watch->descriptors);
    tdestroy(watch->noticed, free);
    free(watch);
}
