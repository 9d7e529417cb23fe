#include "client/forward/link.h"

#include <errno.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

void link_open(struct link *link, struct outbox *outbox, uint32_t id, int fd)
{
    *link = (struct link){.id = id, .fd = fd, .outbox = outbox};
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    outbox_post(outbox, MESSAGE_OPEN, id, 0);
}

void link_close(struct link *link)
{
    if (!link->server_ended || link->unwritten.length)
        setsockopt(link->fd, SOL_SOCKET, SO_LINGER, &(struct linger){1, 0}, sizeof(struct linger));
    close(link->fd);
    buf_free(&link->unwritten);
}

bool link_is_finished(const struct link *link)
{
    return link->is_closed && !link->unwritten.length;
}

static void abandon(struct link *link)
{
    if (!link->is_closed)
        outbox_post(link->outbox, MESSAGE_CLOSE, link->id, 0);
    link->is_closed = true;
    buf_free(&link->unwritten);
}

static bool may_read(const struct link *link)
{
    return !link->client_ended && !link->is_closed && link->unacknowledged < MESSAGE_WINDOW_IN &&
           outbox_has_room(link->outbox);
}

struct pollfd link_pollfd(const struct link *link)
{
    short events = (short)((may_read(link) ? POLLIN : 0) | (link->unwritten.length ? POLLOUT : 0));
    /* With no events it still reports a reset, but it would also report a hang-up without end. */
    return (struct pollfd){events || !link->has_hung_up ? link->fd : -1, events, 0};
}

static void read_some(struct link *link)
{
    ssize_t count = outbox_send_data(link->outbox, link->id, link->fd,
                                     MESSAGE_WINDOW_IN - link->unacknowledged);
    if (count > 0) {
        link->unacknowledged += (size_t)count;
    } else if (count == 0) {
        link->client_ended = true;
        outbox_post(link->outbox, MESSAGE_END, link->id, 0);
    } else if (count != -EAGAIN) {
        abandon(link);
    }
}

/* Returns how many bytes are dealt with. */
static size_t write_some(struct link *link, const char *data, size_t length)
{
    ssize_t count = write(link->fd, data, length);
    if (count < 0 && errno == EAGAIN)
        return 0;
    if (count < 0) {
        abandon(link);
        return length;
    }
    link->owed += (size_t)count;
    if (link->owed >= MESSAGE_ACK_AT) {
        outbox_post(link->outbox, MESSAGE_ACK, link->id, link->owed);
        link->owed = 0;
    }
    return (size_t)count;
}

static void pass_on_end(struct link *link)
{
    if (link->server_ended && !link->unwritten.length)
        shutdown(link->fd, SHUT_WR);
}

void link_transfer(struct link *link, short revents)
{
    struct buf *unwritten = &link->unwritten;
    if (revents & ~POLLIN && unwritten->length) {
        buf_consume(unwritten, write_some(link, buf_text(unwritten), unwritten->length));
        pass_on_end(link);
    }
    if (revents & ~POLLOUT && may_read(link))
        read_some(link);
    else if (revents & POLLERR)
        abandon(link);
    link->has_hung_up |= (revents & POLLHUP) != 0;
}

bool link_take_data(struct link *link, const char *data, size_t length)
{
    if (link->is_closed)
        return true;
    if (link->server_ended || link->unwritten.length + length > MESSAGE_WINDOW_OUT)
        return false;
    size_t written = link->unwritten.length ? 0 : write_some(link, data, length);
    buf_add(&link->unwritten, data + written, length - written);
    return true;
}

bool link_take_message(struct link *link, enum message_kind kind, size_t count)
{
    if (kind == MESSAGE_ACK && count <= link->unacknowledged) {
        link->unacknowledged -= count;
    } else if (kind == MESSAGE_END) {
        link->server_ended = true;
        pass_on_end(link);
    } else if (kind == MESSAGE_CLOSE || kind == MESSAGE_REFUSED) {
        link->is_closed = true;
    } else {
        return false;
    }
    return true;
}
