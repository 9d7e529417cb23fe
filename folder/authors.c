#include "folder/authors.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <search.h>
#include <stdalign.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "folder/beneath.h"
#include "folder/handle.h"

#define WRITES       (FAN_MODIFY | FAN_CLOSE_WRITE)
#define PLACINGS     (FAN_CREATE | FAN_MOVED_TO)
#define WRITES_KEPT  512
#define FOLLOWED_MAX 16384
#define SEVERAL      (-1)

/* A write through the host's mount. */
struct host_write {
    struct handle file;
    pid_t pid;
    bool is_open;
};

struct followed {
    struct host_write last; /* its `file` is the key; its `pid` is 0 if there was none */
    pid_t doubted;          /* who changed it, and is not known to be the host's; or SEVERAL */
};

/* A file that is not followed, and was written by a process not known to be the host's. */
struct stray {
    struct handle file;
    pid_t writer; /* or SEVERAL */
};

struct event {
    uint64_t mask;
    pid_t pid;
    struct handle file;
    struct handle folder;
    const char *name;
};

struct authors {
    int root;
    dev_t device;
    int changes;     /* a fanotify group: all but the writes through the host's mount */
    int host_writes; /* another: those writes */
    authors_filter *filter;
    void *context;

    void *followed; /* a search tree */
    size_t followed_count;
    void *strays; /* another, since the host may yet rename such a file into place */
    size_t stray_count;
    struct host_write recent[WRITES_KEPT]; /* a ring, for files that are renamed into place */
    size_t recent_count;
};

static struct followed *find(const struct authors *authors, const struct handle *file)
{
    struct followed **node = tfind(file, &authors->followed, handle_compare);
    return node ? *node : NULL;
}

/* Without the host's recent writes, no file that it renames into place passes for its own. */
static void forget_strays(struct authors *authors)
{
    tdestroy(TAKE(authors->strays), free);
    authors->stray_count = authors->recent_count = 0;
}

static void forget_all(struct authors *authors)
{
    forget_strays(authors);
    tdestroy(TAKE(authors->followed), free);
    authors->followed_count = 0;
}

static struct followed *follow(struct authors *authors, const struct handle *file)
{
    struct followed *followed = find(authors, file);
    if (followed)
        return followed;
    if (authors->followed_count == FOLLOWED_MAX)
        forget_all(authors);
    followed = mem_alloc(sizeof *followed);
    followed->last.file = *file;
    if (!tsearch(followed, &authors->followed, handle_compare))
        abort();
    authors->followed_count++;
    return followed;
}

static const struct host_write *find_write(const struct authors *authors, const struct event *event)
{
    for (size_t age = 1; age <= WRITES_KEPT && age <= authors->recent_count; age++) {
        const struct host_write *write =
            &authors->recent[(authors->recent_count - age) % WRITES_KEPT];
        if (write->pid == event->pid && handle_compare(&write->file, &event->file) == 0)
            return write;
    }
    return NULL;
}

static void take_host_write(struct authors *authors, const struct event *event)
{
    if (event->pid <= 0) /* it is outside our PID namespace */
        return;
    struct host_write write = {event->file, event->pid, !(event->mask & FAN_CLOSE_WRITE)};
    authors->recent[authors->recent_count++ % WRITES_KEPT] = write;
    struct followed *followed = find(authors, &event->file);
    if (followed)
        followed->last = write;
    if (followed && followed->doubted == event->pid)
        followed->doubted = 0;
}

static struct stray *find_stray(const struct authors *authors, const struct handle *file)
{
    struct stray **node = tfind(file, &authors->strays, handle_compare);
    return node ? *node : NULL;
}

static void take_stray_write(struct authors *authors, const struct event *event)
{
    struct stray *known = find_stray(authors, &event->file);
    if ((known && known->writer == event->pid) || find_write(authors, event))
        return;
    if (known) {
        known->writer = SEVERAL;
        return;
    }
    if (authors->stray_count == FOLLOWED_MAX)
        forget_strays(authors);
    struct stray stray = {event->file, event->pid};
    if (!tsearch(mem_copy(&stray, sizeof stray), &authors->strays, handle_compare))
        abort();
    authors->stray_count++;
}

/* It does not matter who makes a folder, which is empty. To move one is to move what it holds. */
static void take_change(struct authors *authors, const struct event *event)
{
    if (event->mask & FAN_ONDIR && event->mask & FAN_MOVED_TO) {
        follow(authors, &event->file)->doubted = SEVERAL;
        return;
    }
    bool is_new = event->mask & PLACINGS && event->name &&
                  (find(authors, &event->folder) || authors->filter(authors->context, event->name));
    struct followed *followed =
        is_new ? follow(authors, &event->file) : find(authors, &event->file);
    if (!followed && event->mask & WRITES)
        take_stray_write(authors, event);
    if (!followed || event->mask & FAN_ONDIR)
        return;
    const struct stray *stray = is_new ? find_stray(authors, &event->file) : NULL;
    if (stray && stray->writer != event->pid)
        followed->doubted = SEVERAL;
    const struct host_write *write = find_write(authors, event);
    if (write && !followed->last.pid)
        followed->last = *write;
    else if (event->pid <= 0 || (!write && event->pid != followed->last.pid))
        followed->doubted =
            event->pid > 0 && (!followed->doubted || followed->doubted == event->pid) ? event->pid
                                                                                      : SEVERAL;
}

/* Returns the event's length. Events are aligned to four bytes only, which their head is not. */
static size_t parse_event(const char *bytes, struct event *event)
{
    struct fanotify_event_metadata head;
    memcpy(&head, bytes, sizeof head);
    *event = (struct event){head.mask, head.pid};
    for (size_t at = head.metadata_len; at < head.event_len;) {
        const struct fanotify_event_info_fid *info = (const void *)(bytes + at);
        const struct file_handle *handle = (const void *)info->handle;
        if (info->hdr.info_type == FAN_EVENT_INFO_TYPE_FID) {
            event->file = handle_from_kernel(handle);
        } else if (info->hdr.info_type == FAN_EVENT_INFO_TYPE_DFID_NAME) {
            event->folder = handle_from_kernel(handle);
            event->name = (const char *)handle->f_handle + handle->handle_bytes;
        }
        at += info->hdr.len;
    }
    return head.event_len;
}

/* Reads no more often than there are events now, so that a busy writer cannot keep us here. */
static void read_group(struct authors *authors, int group)
{
    int queued = 0; /* this counts the events' heads alone */
    ioctl(group, FIONREAD, &queued);
    alignas(struct fanotify_event_metadata) char events[64 * KIB];
    for (ssize_t length; queued > 0 && (length = read(group, events, sizeof events)) > 0;) {
        for (size_t at = 0; at < (size_t)length; queued -= (int)FAN_EVENT_METADATA_LEN) {
            struct event event;
            at += parse_event(events + at, &event);
            if (group == authors->changes && event.mask & FAN_Q_OVERFLOW)
                forget_all(authors);
            else if (event.file.length)
                (group == authors->changes ? take_change : take_host_write)(authors, &event);
        }
    }
}

/* A file is written after it is created, and before it is renamed into place. */
void authors_collect(struct authors *authors)
{
    read_group(authors, authors->host_writes);
    read_group(authors, authors->changes);
    read_group(authors, authors->host_writes);
}

static const struct followed *find_open(const struct authors *authors, int fd)
{
    struct stat info;
    struct handle file;
    return fstat(fd, &info) == 0 && info.st_dev == authors->device && handle_of(fd, "", &file)
               ? find(authors, &file)
               : NULL;
}

/* A write through mmap has no notice until the file is closed. */
static bool has_writer(int file)
{
    autofree char *link = mem_printf("/proc/self/fd/%d", file);
    autoclose int fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 || fcntl(fd, F_SETLEASE, F_RDLCK) < 0;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int count_files(const struct authors *authors, const char *path, const char *except)
{
    autoclose int fd = beneath_open(authors->root, path, O_PATH);
    const struct followed *followed = find_open(authors, fd);
    struct stat info;
    if (!followed || followed->doubted || fstat(fd, &info) < 0)
        return -1;
    if (S_ISLNK(info.st_mode)) /* nobody writes to one, so it has to have been accepted */
        return followed->last.pid ? 1 : -1;
    if (S_ISREG(info.st_mode))
        return followed->last.pid && (followed->last.is_open || !has_writer(fd)) ? 1 : -1;
    DIR *listing = beneath_list(fd, "");
    if (!listing)
        return -1;
    int total = 0;
    for (const struct dirent *entry; total >= 0 && (entry = beneath_next(listing));) {
        autofree char *child = beneath_join(path, entry->d_name);
        int count = except && fnmatch(except, entry->d_name, 0) == 0
                        ? 0
                        : count_files(authors, child, NULL);
        total = count < 0 ? -1 : total + count;
    }
    closedir(listing);
    return total;
}

static bool was_carried_there(const struct authors *authors, const char *path)
{
    for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
        autofree char *above = mem_copy(path, (size_t)(slash - path));
        autoclose int fd = beneath_open(authors->root, above, O_PATH);
        const struct followed *followed = find_open(authors, fd);
        if (followed && followed->doubted)
            return true;
    }
    return false;
}

int authors_count_hosts_files(struct authors *authors, const char *path, const char *except)
{
    authors_collect(authors);
    return was_carried_there(authors, path) ? -1 : count_files(authors, path, except);
}

void authors_follow_folder(struct authors *authors, const char *path)
{
    autoclose int fd = beneath_open(authors->root, path, O_PATH | O_DIRECTORY);
    struct handle folder;
    if (handle_of(fd, "", &folder))
        follow(authors, &folder);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static void accept_files(struct authors *authors, const char *path)
{
    autoclose int fd = beneath_open(authors->root, path, O_PATH);
    struct handle file;
    if (!handle_of(fd, "", &file))
        return;
    *follow(authors, &file) = (struct followed){.last = {file, getpid()}};
    DIR *listing = beneath_list(fd, "");
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = beneath_next(listing));) {
        autofree char *child = beneath_join(path, entry->d_name);
        accept_files(authors, child);
    }
    closedir(listing);
}

void authors_accept(struct authors *authors, const char *path)
{
    authors_collect(authors);
    accept_files(authors, path);
}

/* A service may have mounts of its own, and then the user's are those of the first process. */
static bool mark_hosts_mount(const struct authors *authors, const char *folder)
{
    autoclose int host = open("/proc/1/root", O_PATH | O_CLOEXEC);
    autoclose int theirs = beneath_open(host, folder + 1, O_PATH | O_DIRECTORY);
    struct stat info;
    int mount =
        fstat(theirs, &info) == 0 && info.st_dev == authors->device ? theirs : authors->root;
    unsigned add = FAN_MARK_ADD | FAN_MARK_MOUNT;
    return fanotify_mark(authors->host_writes, add, WRITES, mount, ".") == 0 &&
           fanotify_mark(authors->changes,
                         add | FAN_MARK_IGNORED_MASK | FAN_MARK_IGNORED_SURV_MODIFY, WRITES, mount,
                         ".") == 0;
}

struct authors *authors_new(int root, const char *folder, authors_filter *filter, void *context)
{
    struct stat info;
    if (geteuid() != 0 || fstat(root, &info) < 0)
        return NULL;
    struct authors *authors = mem_alloc(sizeof *authors);
    authors->root = root;
    authors->device = info.st_dev;
    authors->filter = filter;
    authors->context = context;
    unsigned flags = FAN_NONBLOCK | FAN_CLOEXEC;
    authors->changes = fanotify_init(flags | FAN_REPORT_DFID_NAME_TARGET, O_RDONLY);
    authors->host_writes = fanotify_init(flags | FAN_REPORT_FID, O_RDONLY);
    if (!mark_hosts_mount(authors, folder) ||
        fanotify_mark(authors->changes, FAN_MARK_ADD | FAN_MARK_FILESYSTEM,
                      WRITES | PLACINGS | FAN_ONDIR, root, ".") < 0)
        authors_free(TAKE(authors));
    return authors;
}

int authors_fd(const struct authors *authors, int which)
{
    return !authors ? -1 : which ? authors->changes : authors->host_writes;
}

void authors_free(struct authors *authors)
{
    if (!authors)
        return;
    mem_close_at(&authors->changes);
    mem_close_at(&authors->host_writes);
    forget_all(authors);
    free(authors);
}
