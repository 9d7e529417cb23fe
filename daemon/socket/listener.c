#include "daemon/socket/listener.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/inotify.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/timer.h"
#include "daemon/env/state_lock.h"
#include "daemon/env/systemd.h"

#define PREDECESSOR_WAIT 60.0 /* seconds for a daemon that is stopping to let go of the lock */
#define ACCEPT_PAUSE     0.1  /* seconds, when out of descriptors */
#define CHECK_DELAY      0.05 /* seconds, for whoever removes the folder to finish */
#define CHECK_INTERVAL   2.0  /* seconds, when the folder cannot be watched */

struct listener {
    struct env *env;
    listener_accepted *accepted;
    void *context;
    char *path;
    struct sockaddr_un address;
    struct stat file; /* the socket's, to tell when it has been removed */
    int state_lock;
    int fd;
    int lock;  /* negative when the socket is systemd's */
    int spare; /* given up when no other descriptor is left, so that a client can be told that */
    bool is_short; /* the last accept failed */
    bool made_folder;
    struct event *event;
    struct timer *pause;
    bool is_open; /* to other users */

    int watch_fd; /* inotify, on the socket's folder and the state folder */
    struct event *watch;
    struct timer *check;
    unsigned failures; /* to make the socket again */
};

static int take_lock(struct listener *listener, double wait, struct error *err)
{
    const char *path = listener->path;
    autofree char *lock_path = mem_printf("%s.lock", path);
    autofree char *folder = paths_parent(path);
    listener->made_folder |= !file_exists(folder);
    int result = paths_socket_address(path, &listener->address, err);
    if (result < 0 || (result = paths_prepare_socket_folder(path, err)) < 0)
        return result;
    mem_close_at(&listener->lock);
    listener->lock = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (listener->lock < 0)
        return error_errno(err, "cannot open %s", lock_path);

    for (double give_up = clock_now() + wait;; usleep(10000)) {
        bool locked = flock(listener->lock, LOCK_EX | LOCK_NB) == 0;
        if (paths_socket_is_answered(path) || (!locked && clock_now() > give_up))
            break;
        if (locked)
            return 0;
    }
    return error_set(err, EADDRINUSE,
                     "a daemon is already running on %s; stop it with `sandboxctl stop`, or give "
                     "this one its own SANDBOXD_SOCKET and SANDBOXD_STATE_DIR",
                     path);
}

static int bind_socket(struct listener *listener, struct error *err)
{
    const char *path = listener->path;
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
        listener->accepted(listener->context, connection, none_left);
    } else {
        event_del(listener->event);
        timer_start(listener->pause, ACCEPT_PAUSE);
    }
    listener_reclaim_spare(listener); /* in case the connection was closed at once */
}

static void resume(void *context)
{
    struct listener *listener = context;
    event_add(listener->event, NULL);
}

static bool has_socket_file(const struct listener *listener)
{
    struct stat info;
    return lstat(listener->path, &info) == 0 && info.st_dev == listener->file.st_dev &&
           info.st_ino == listener->file.st_ino;
}

static void on_folder_change(evutil_socket_t fd, short what, void *context)
{
    struct listener *listener = context;
    char events[4 * KIB];
    if (read(fd, events, sizeof events) > 0)
        timer_start(listener->check, CHECK_DELAY);
}

static void stop_watching(struct listener *listener)
{
    if (listener->watch)
        event_free(TAKE(listener->watch));
    mem_close_at(&listener->watch_fd);
}

static void watch_folder(struct listener *listener)
{
    autofree char *folder = paths_parent(listener->path);
    if (listener->watch_fd < 0) /* it is kept, since closing one takes milliseconds */
        listener->watch_fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (inotify_add_watch(listener->watch_fd, folder, IN_DELETE | IN_MOVE | IN_MOVE_SELF) < 0 ||
        inotify_add_watch(listener->watch_fd, listener->env->state_folder,
                          IN_DELETE | IN_MOVE_SELF) < 0) {
        timer_start(listener->check, CHECK_INTERVAL);
        return;
    }
    if (!listener->watch)
        listener->watch = event_new(listener->env->loop, listener->watch_fd, EV_READ | EV_PERSIST,
                                    on_folder_change, listener);
    event_add(listener->watch, NULL);
}

static void accept_connections(struct listener *listener)
{
    if (listener->event)
        event_free(listener->event);
    evutil_make_socket_nonblocking(listener->fd);
    listener->event =
        event_new(listener->env->loop, listener->fd, EV_READ | EV_PERSIST, on_connection, listener);
    resume(listener);
    lstat(listener->path, &listener->file);
    state_lock_publish(listener->env->state_folder, listener->path);
}

/* The socket's folder may be gone for good, as a user's runtime folder is after their logout. */
static int remake_socket(struct listener *listener, struct error *err)
{
    autofree char *folder = paths_parent(listener->path);
    listener->made_folder |= !file_exists(folder);
    if (paths_prepare_socket_folder(listener->path, NULL) < 0) {
        free(listener->path);
        listener->path = paths_socket();
        paths_add_resolved(&listener->env->pool_env.private_paths, listener->path);
    }
    autoclose int old = mem_take_fd(&listener->fd);
    int result = take_lock(listener, 0, err);
    if (result < 0 || (result = bind_socket(listener, err)) < 0) {
        listener->fd = mem_take_fd(&old);
        return result;
    }
    accept_connections(listener);
    listener_open_to_others(listener, listener->is_open);
    log_info("the socket was removed, and has been made again at %s", listener->path);
    return 0;
}

static void check_socket(void *context)
{
    struct listener *listener = context;
    struct error err;
    if (state_lock_renew(listener->env->state_folder, &listener->state_lock))
        state_lock_publish(listener->env->state_folder, listener->path);
    if (has_socket_file(listener) || remake_socket(listener, &err) == 0) {
        listener->failures = 0;
        watch_folder(listener);
        return;
    }
    if (!listener->failures)
        log_warning("the socket was removed, and cannot be made again: %s", err.text);
    timer_start(listener->check, timer_backoff(++listener->failures));
}

struct listener *listener_new(struct env *env, listener_accepted *accepted, void *context,
                              struct error *err)
{
    struct listener *listener = mem_alloc(sizeof *listener);
    *listener = (struct listener){
        .env = env,
        .accepted = accepted,
        .context = context,
        .path = mem_strdup(env->socket_path),
        .fd = systemd_take_socket(),
        .lock = -1,
        .state_lock = -1,
        .spare = -1,
        .watch_fd = -1,
    };
    /* Lock the state folder first: a daemon that holds it may be about to recreate this socket. */
    if ((listener->state_lock = state_lock_take(env->state_folder, err)) >= 0 &&
        (listener->fd >= 0 || take_lock(listener, PREDECESSOR_WAIT, err) == 0))
        return listener;
    listener_free(listener);
    return NULL;
}

int listener_start(struct listener *listener, struct error *err)
{
    int result = listener->fd < 0 ? bind_socket(listener, err) : 0;
    if (result < 0)
        return result;
    struct event_base *loop = listener->env->loop;
    listener->pause = timer_new(loop, resume, listener);
    listener->check = timer_new(loop, check_socket, listener);
    listener_reclaim_spare(listener); /* before the warm sandboxes can take the last one */
    accept_connections(listener);
    if (listener->lock >= 0 || has_socket_file(listener))
        watch_folder(listener);
    return 0;
}

void listener_open_to_others(struct listener *listener, bool open)
{
    listener->is_open = open;
    if (listener->lock < 0)
        return;
    autofree char *folder = paths_parent(listener->path);
    struct stat info;
    chmod(listener->path, open ? 0666 : 0600);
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
    timer_free(TAKE(listener->check));
    stop_watching(listener);
    if (listener->fd >= 0 && listener->lock >= 0 && has_socket_file(listener))
        unlink(listener->path);
    mem_close_at(&listener->fd);
    mem_close_at(&listener->spare);
}

void listener_free(struct listener *listener)
{
    if (!listener)
        return;
    listener_stop(listener);
    mem_close_at(&listener->lock);
    mem_close_at(&listener->state_lock);
    free(listener->path);
    free(listener);
}
