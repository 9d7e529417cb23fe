#include "base/descriptors.h"

#include <assert.h>
#include <errno.h>
#include <string.h>
#include <sys/socket.h>

int descriptors_send(int socket, const void *data, size_t length, const int *fds, size_t count)
{
    assert(count <= DESCRIPTORS_MAX);
    size_t size = count * sizeof *fds;
    union {
        struct cmsghdr header;
        char room[CMSG_SPACE(DESCRIPTORS_MAX * sizeof *fds)];
    } rights = {.room = {0}};
    rights.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(size), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&rights.header), fds, size);
    struct msghdr message = {
        .msg_iov = &(struct iovec){(void *)data, length},
        .msg_iovlen = 1,
        .msg_control = &rights,
        .msg_controllen = CMSG_SPACE(size),
    };
    return sendmsg(socket, &message, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -errno : 0;
}
