#include "client/forward/listeners.h"

#include <errno.h>
#include <netinet/in.h>
#include <sys/socket.h>

#define CHOICES_MAX 8 /* of a port that is free for IPv4, and may be taken for IPv6 */

/* Returns a descriptor or -errno, and writes back the address that it got. */
static int listen_on(struct sockaddr *address, socklen_t size)
{
    autoclose int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, address, &size) < 0)
        return -errno;
    return mem_take_fd(&fd);
}

static int listen_on_both(struct listeners *listeners, uint16_t port)
{
    struct sockaddr_in v4 = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = listen_on((struct sockaddr *)&v4, sizeof v4);
    if (fd < 0)
        return fd;
    listeners->fds[0] = fd;
    listeners->port = ntohs(v4.sin_port);

    struct sockaddr_in6 v6 = {
        .sin6_family = AF_INET6, .sin6_port = v4.sin_port, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    fd = listen_on((struct sockaddr *)&v6, sizeof v6);
    if (fd < 0)
        return fd == -EAFNOSUPPORT || fd == -EADDRNOTAVAIL ? 0 : fd;
    listeners->fds[1] = fd;
    return 0;
}

int listeners_open(struct listeners *listeners, uint16_t port, struct error *err)
{
    *listeners = (struct listeners){.fds = {-1, -1}};
    int result = listen_on_both(listeners, port);
    for (int i = 1; result == -EADDRINUSE && !port && i < CHOICES_MAX; i++) {
        listeners_close(listeners);
        result = listen_on_both(listeners, port);
    }
    if (result == -EADDRINUSE || result == -EACCES)
        return error_set(err, -result,
                         "port %u of this host is %s; give another as PORT:HOSTPORT, or PORT:0 "
                         "for any that is free",
                         port, result == -EACCES ? "reserved for root" : "in use");
    errno = -result;
    return result < 0 ? error_errno(err, "cannot listen on port %u of this host", port) : 0;
}

void listeners_close(struct listeners *listeners)
{
    mem_close_at(&listeners->fds[0]);
    mem_close_at(&listeners->fds[1]);
}
