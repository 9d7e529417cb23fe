#include "client/forward/forwarder.h"

#include <endian.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "client/attach/signals.h"
#include "client/complain.h"
#include "client/forward/link.h"

#define LINKS_MAX    256 /* further connections wait in the listeners' queues */
#define MESSAGES_MAX (1 * MIB)
#define QUIT_WAIT    2.0 /* seconds */
#define TICK         100 /* milliseconds */

/* Places in the array that is polled. */
enum {
    SIGNALS,
    DAEMON,
    LISTENERS,
    LINKS = LISTENERS + 2
};

struct forwarder {
    struct outbox outbox;
    const struct listeners *listeners;
    uint16_t port;
    int signals;
    bool is_announced;
    bool told_of_refusal;
    bool told_of_limit;
    bool lacks_descriptors;
    double quit_at; /* 0 until a signal comes */

    struct link links[LINKS_MAX];
    size_t link_count;
    size_t turns;
    uint32_t last_id;

    /* The guest's bytes are cut into blocks at any place. */
    struct message message;
    size_t message_length;
    size_t data_left;
};

static struct link *find_link(struct forwarder *forwarder)
{
    for (size_t i = 0; i < forwarder->link_count; i++)
        if (forwarder->links[i].id == le32toh(forwarder->message.connection))
            return &forwarder->links[i];
    return NULL;
}

/* It is said again only after the server has answered. */
static void note_refusal(struct forwarder *forwarder, bool is_refused)
{
    if (is_refused && !forwarder->told_of_refusal)
        complain("nothing in the sandbox listens on port %u; connections are reset until "
                 "something does",
                 forwarder->port);
    forwarder->told_of_refusal = is_refused;
}

static bool take_message(struct forwarder *forwarder)
{
    enum message_kind kind = le32toh(forwarder->message.kind);
    size_t count = le32toh(forwarder->message.count);
    struct link *link = find_link(forwarder);
    forwarder->message_length = 0;
    if (link && (kind == MESSAGE_DATA || kind == MESSAGE_REFUSED))
        note_refusal(forwarder, kind == MESSAGE_REFUSED);
    if (kind == MESSAGE_DATA)
        forwarder->data_left = count;
    return kind == MESSAGE_DATA || !link || link_take_message(link, kind, count);
}

/* Returns false if the bytes break the protocol. */
static bool take_block(struct forwarder *forwarder, const char *data, size_t length)
{
    for (size_t part; length; data += part, length -= part) {
        if (forwarder->data_left) {
            struct link *link = find_link(forwarder);
            part = MIN(length, forwarder->data_left);
            forwarder->data_left -= part;
            if (link && !link_take_data(link, data, part))
                return false;
            continue;
        }
        part = MIN(length, sizeof forwarder->message - forwarder->message_length);
        memcpy((char *)&forwarder->message + forwarder->message_length, data, part);
        forwarder->message_length += part;
        if (forwarder->message_length == sizeof forwarder->message && !take_message(forwarder))
            return false;
    }
    return forwarder->outbox.messages.length <= MESSAGES_MAX;
}

static int receive(struct forwarder *forwarder, short revents, struct error *err)
{
    struct attachment *attachment = forwarder->outbox.attachment;
    struct line block;
    int result = attachment_transfer(attachment, revents, err);
    while (result >= 0 && (result = attachment_next(attachment, &block, err)) > 0)
        if (!take_block(forwarder, block.text, block.length))
            return error_set(err, EPROTO, "the sandbox broke the protocol of a forwarded port");
    if (attachment->grants && !forwarder->is_announced) {
        forwarder->is_announced = true;
        printf("Forwarding http://localhost:%u to port %u of the sandbox. Ctrl-C stops it.\n",
               forwarder->listeners->port, forwarder->port);
        fflush(stdout);
    }
    return result;
}

static bool may_accept(const struct forwarder *forwarder)
{
    return forwarder->link_count < LINKS_MAX && !forwarder->lacks_descriptors &&
           outbox_has_room(&forwarder->outbox) && forwarder->quit_at == 0;
}

static void accept_link(struct forwarder *forwarder, int listener)
{
    int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    forwarder->lacks_descriptors = fd < 0 && (errno == EMFILE || errno == ENFILE);
    if (fd < 0)
        return;
    link_open(&forwarder->links[forwarder->link_count++], &forwarder->outbox, ++forwarder->last_id,
              fd);
    if (forwarder->link_count == LINKS_MAX && !forwarder->told_of_limit) {
        forwarder->told_of_limit = true;
        complain("%d connections are open; more will wait until one ends", LINKS_MAX);
    }
}

static void close_finished(struct forwarder *forwarder)
{
    for (size_t i = forwarder->link_count; i--;) {
        if (link_is_finished(&forwarder->links[i])) {
            link_close(&forwarder->links[i]);
            forwarder->links[i] = forwarder->links[--forwarder->link_count];
        }
    }
}

/* The guest is asked to end, so that the run is a success and has its totals on record. */
static void quit(struct forwarder *forwarder)
{
    bool may_wait = forwarder->is_announced && forwarder->quit_at == 0;
    forwarder->quit_at = clock_now() + (may_wait ? QUIT_WAIT : 0);
    outbox_post(&forwarder->outbox, MESSAGE_QUIT, 0, 0);
}

static int turn(struct forwarder *forwarder, struct error *err)
{
    struct pollfd fds[LINKS + LINKS_MAX];
    size_t count = forwarder->link_count;
    fds[SIGNALS] = (struct pollfd){forwarder->signals, POLLIN, 0};
    fds[DAEMON] = attachment_pollfd(forwarder->outbox.attachment);
    for (int i = 0; i < LINKS - LISTENERS; i++)
        fds[LISTENERS + i] =
            (struct pollfd){may_accept(forwarder) ? forwarder->listeners->fds[i] : -1, POLLIN, 0};
    for (size_t i = 0; i < count; i++)
        fds[LINKS + i] = link_pollfd(&forwarder->links[i]);
    bool has_deadline = forwarder->quit_at > 0 || forwarder->lacks_descriptors;
    if (poll(fds, LINKS + count, has_deadline ? TICK : -1) < 0)
        return errno == EINTR ? 0 : error_errno(err, "cannot wait for connections");

    forwarder->lacks_descriptors = false;
    if (fds[SIGNALS].revents && signals_next())
        quit(forwarder);
    forwarder->turns++; /* grants may run out, so each link in turn is the first */
    for (size_t i = 0; i < count; i++) {
        size_t at = (forwarder->turns + i) % count;
        link_transfer(&forwarder->links[at], fds[LINKS + at].revents);
    }
    for (int i = LISTENERS; i < LINKS; i++)
        if (fds[i].revents && may_accept(forwarder))
            accept_link(forwarder, fds[i].fd);
    int result = receive(forwarder, fds[DAEMON].revents, err);
    close_finished(forwarder);
    outbox_flush(&forwarder->outbox);
    return result;
}

int forwarder_run(struct attachment *attachment, const struct listeners *listeners, uint16_t port,
                  struct error *err)
{
    static const int numbers[] = {SIGINT, SIGTERM, SIGHUP, 0};
    struct forwarder forwarder = {
        .listeners = listeners,
        .port = port,
        .signals = signals_catch(numbers, err),
    };
    if (forwarder.signals < 0)
        return forwarder.signals;
    int result = outbox_open(&forwarder.outbox, attachment, err);
    while (result == 0 && !attachment->result &&
           (forwarder.quit_at == 0 || clock_now() < forwarder.quit_at))
        result = turn(&forwarder, err);
    for (size_t i = 0; i < forwarder.link_count; i++)
        link_close(&forwarder.links[i]);
    outbox_close(&forwarder.outbox);
    return result;
}
