#include "daemon/env/state_lock.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"

#define PREDECESSOR_WAIT 60.0 /* seconds for a daemon that is stopping to let go of the lock */

int state_lock_take(const char *folder, struct error *err)
{
    if ((errno = -file_make_folders(folder)))
        return error_errno(err, "cannot make the state folder %s", folder);
    /* The lock is on the folder itself, since a full disk may have no room for a file. */
    autoclose int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "cannot open the state folder %s", folder);

    autofree char *socket_path = NULL;
    for (double give_up = clock_now() + PREDECESSOR_WAIT; clock_now() < give_up; usleep(10000)) {
        if (flock(fd, LOCK_EX | LOCK_NB) == 0)
            return mem_take_fd(&fd);
        if (errno != EWOULDBLOCK)
            return error_errno(err, "cannot lock the state folder %s", folder);
        free(socket_path);
        socket_path = paths_published_socket(folder);
        if (socket_path && paths_socket_is_answered(socket_path))
            break;
    }
    return error_set(err, EADDRINUSE,
                     "a daemon is already running%s%s, with the state folder %s; use that one, or "
                     "give this one its own SANDBOXD_SOCKET and SANDBOXD_STATE_DIR",
                     socket_path ? " on " : "", socket_path ? socket_path : "", folder);
}

bool state_lock_renew(const char *folder, int *lock)
{
    file_make_folders(folder);
    /* If it is still the same folder, our own lock refuses this one. */
    autoclose int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return false;
    mem_close_at(lock);
    *lock = mem_take_fd(&fd);
    return true;
}

void state_lock_publish(const char *folder, const char *socket_path)
{
    autofree char *link = mem_printf("%s/" PATHS_SOCKET_LINK, folder);
    unlink(link);
    if (symlink(socket_path, link) < 0)
        log_debug("cannot make %s", link);
}
