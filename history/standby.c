#include "history/standby.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/descriptors.h"
#include "history/arrivals.h"
#include "history/running.h"

union rights {
    struct cmsghdr header;
    char room[CMSG_SPACE(STANDBY_FDS * sizeof(int))];
};

bool standby_lend(const struct standby *standby, int socket)
{
    return descriptors_send(socket, standby, sizeof *standby, standby->fds, standby->count) == 0;
}

void standby_borrow(struct standby *standby, int socket)
{
    standby_return(standby);
    struct standby lent;
    union rights rights = {.room = {0}};
    struct msghdr message = {
        .msg_iov = &(struct iovec){&lent, sizeof lent},
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = CMSG_LEN(sizeof lent.fds),
    };
    if (recvmsg(socket, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) != sizeof lent ||
        !CMSG_FIRSTHDR(&message))
        return;
    *standby = lent;
    standby->count = (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
    memcpy(standby->fds, CMSG_DATA(&rights.header), standby->count * sizeof(int));
    if (standby->count != lent.count) /* we are out of descriptors */
        standby_return(standby);
}

void standby_return(struct standby *standby)
{
    while (standby->count)
        close(standby->fds[--standby->count]);
}

static bool is_quiet(const struct standby *standby)
{
    struct pollfd queues[] = {{standby->fds[STANDBY_FOLDER_NOTICES], POLLIN},
                              {standby->fds[STANDBY_FILE_NOTICES], POLLIN}};
    return standby->count && poll(queues, standby->count - 1, 0) == 0;
}

/* The user may have put another folder at the path, or deleted the store. */
static bool is_in_place(const struct standby *standby, const char *folder)
{
    struct stat info;
    return lstat(folder, &info) == 0 && info.st_dev == standby->device &&
           info.st_ino == standby->inode && fstat(standby->fds[STANDBY_RUNNING], &info) == 0 &&
           info.st_nlink;
}

bool standby_begin(const struct standby *standby, const char *folder, int64_t run)
{
    int64_t start = arrivals_now(folder);
    return is_quiet(standby) && is_in_place(standby, folder) &&
           running_write_only_run(standby->fds[STANDBY_RUNNING], run, start);
}

bool standby_end(const struct standby *standby)
{
    return is_quiet(standby) && running_write_only_run(standby->fds[STANDBY_RUNNING], 0, 0);
}
