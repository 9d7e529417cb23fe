#include "daemon/listener.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/timer.h"
#include "daemon/peer.h"
#include "daemon/service.h"

#define PREDECESSOR_WAIT 60.0 /* seconds for a daemon that is stopping to let go of the lock */
#define ACCEPT_PAUSE     0.1  /* seconds, when out of descriptors */

struct listener {
    struct daemon *daemon;
    struct sockaddr_un address;
    int fd;
    int lock;  /* negative when the socket is systemd's */
    int spare; /* given up when no other descriptor is left, so that a client can be told that */
    bool is_short; /* the last accept failed */
    bool made_folder;
    struct event *event;
    struct timer *pause;
};

static bool is_answered(const struct listener *listener)
{
    autoclose int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    const struct sockaddr *address = (const struct sockaddr *)&listener->address;
    return connect(fd, address, sizeof listener->address) == 0 || errno == EAGAIN;
}

static int take_lock(struct listener *listener, struct error *err)
{
    const char *path = listener->daemon->socket_path;
    autofree char *lock_path = mem_printf("%s.lock", path);
    autofree char *folder = paths_parent(path);
    listener->made_folder = !file_exists(folder);
    int result = paths_socket_address(path, &listener->address, err);
    if (result < 0 || (result = paths_prepare_socket_folder(path, err)) < 0)
        return result;
    listener->lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (listener->lock < 0)
        return error_errno(err, "cannot open %s", lock_path);

    for (double give_up = clock_now() + PREDECESSOR_WAIT; clock_now() < give_up; usleep(10000)) {
        bool locked = flock(listener->lock, LOCK_EX | LOCK_NB) == 0;
        if (is_answered(listener))
            break;
        if (locked)
            return 0;
    }
    return error_set(err, EADDRINUSE,
                     "a daemon is already running on %s; stop it with `sandboxctl stop`, or set "
                     "SANDBOXD_SOCKET to another path",
                     path);
}

static int bind_socket(struct listener *listener, struct error *err)
{
    const char *path = listener->daemon->socket_path;
    struct stat info;
    if (lstat(path, &info) == 0 && !S_ISSOCK(info.st_mode))
        return error_set(err, EEXIST,
                         "%s exists and is not a socket; set SANDBOXD_SOCKET to "
                         "another path",
                         path);
    unlink(path);
    autoclose int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&listener->address, sizeof listener->address) < 0 ||
        chmod(path, 0600) < 0 || listen(fd, SOMAXCONN) < 0)
        return error_errno(err, "cannot listen on %s", path);
    listener->fd = mem_take_fd(&fd);
    return 0;
}

void listener_reclaim_spare(struct listener *listener)
{
    if (listener->spare < 0 && listener->fd >= 0)
        listener->spare = open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void on_connection(evutil_socket_t fd, short what, void *context)
{
    struct listener *listener = context;
    listener_reclaim_spare(listener);
    int connection = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
    if (connection < 0 && (errno == EAGAIN || errno == EINTR || errno == ECONNABORTED))
        return;
    bool none_left = connection < 0 && (errno == EMFILE || errno == ENFILE);
    if (connection < 0 && !listener->is_short)
        log_warning("cannot accept connections: %s", strerror(errno));
    listener->is_short = connection < 0;

    if (none_left) {
        mem_close_at(&listener->spare);
        connection = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
    }
    if (connection >= 0) {
        peer_accept(listener->daemon, connection, none_left);
    } else {
        event_del(listener->event);
        timer_start(listener->pause, ACCEPT_PAUSE);
    }
    listener_reclaim_spare(listener); /* in case no peer came of it */
}

static void resume(void *context)
{
    struct listener *listener = context;
    event_add(listener->event, NULL);
}

struct listener *listener_new(struct daemon *daemon, struct error *err)
{
    struct listener *listener = mem_alloc(sizeof *listener);
    *listener =
        (struct listener){.daemon = daemon, .fd = service_take_socket(), .lock = -1, .spare = -1};
    if (listener->fd >= 0 || take_lock(listener, err) == 0)
        return listener;
    listener_free(listener);
    return NULL;
}

int listener_start(struct listener *listener, struct error *err)
{
    int result = listener->fd < 0 ? bind_socket(listener, err) : 0;
    if (result < 0)
        return result;
    struct event_base *loop = listener->daemon->site.loop;
    evutil_make_socket_nonblocking(listener->fd);
    listener->event = event_new(loop, listener->fd, EV_READ | EV_PERSIST, on_connection, listener);
    listener->pause = timer_new(loop, resume, listener);
    listener_reclaim_spare(listener); /* before the warm sandboxes can take the last one */
    resume(listener);
    return 0;
}

void listener_open_to_others(struct listener *listener, bool open)
{
    if (listener->lock < 0)
        return;
    autofree char *folder = paths_parent(listener->daemon->socket_path);
    struct stat info;
    chmod(listener->daemon->socket_path, open ? 0666 : 0600);
    if (listener->made_folder)
        chmod(folder, open ? 0711 : 0700);
    else if (open && stat(folder, &info) == 0 && !(info.st_mode & (S_IXGRP | S_IXOTH)))
        log_warning("a profile has \"users\", but they cannot enter %s; run chmod go+x on it",
                    folder);
}

void listener_stop(struct listener *listener)
{
    if (listener->event)
        event_free(TAKE(listener->event));
    timer_free(TAKE(listener->pause));
    if (listener->fd >= 0 && listener->lock >= 0)
        unlink(listener->daemon->socket_path);
    mem_close_at(&listener->fd);
    mem_close_at(&listener->spare);
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    listener_stop(listener);
    mem_close_at(&listener->lock);
    free(listener);
}
