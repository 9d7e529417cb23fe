#include "daemon/net/dial.h"

#include <errno.h>
#include <event2/event.h>
#include <netinet/tcp.h>
#include <string.h>

#include "base/timer.h"
#include "daemon/net/lookup.h"

/* Seconds per address. One that does not answer, as with broken IPv6, must not use up a call. */
#define TIMEOUT      3
#define LAST_TIMEOUT 20

struct dial {
    struct event_base *loop;
    const struct allowlist *allowlist;
    struct destination place;
    struct timer *start;
    struct lookup *lookup;
    size_t tried;
    int fd;
    struct event *connected;
    dial_done *done;
    void *context;
};

static void try_next(struct dial *dial, int last_error);

static void drop_attempt(struct dial *dial)
{
    if (dial->connected)
        event_free(TAKE(dial->connected));
    mem_close_at(&dial->fd);
}

void dial_cancel(struct dial *dial)
{
    if (!dial)
        return;
    drop_attempt(dial);
    lookup_cancel(dial->lookup);
    timer_free(dial->start);
    free(dial);
}

static void conclude(struct dial *dial, struct dial_outcome outcome)
{
    dial_done *done = dial->done;
    void *context = dial->context;
    dial_cancel(dial);
    done(context, &outcome);
}

static void on_connected(evutil_socket_t fd, short what, void *context)
{
    struct dial *dial = context;
    int code = ETIMEDOUT;
    if (what & EV_WRITE)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code});
    if (code) {
        try_next(dial, code);
        return;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    conclude(dial, (struct dial_outcome){.fd = mem_take_fd(&dial->fd),
                                         .address = dial->place.addresses[dial->tried - 1]});
}

/* Returns 0 or an errno. */
static int attempt(struct dial *dial, const struct address *address, long timeout)
{
    union address_socket to;
    socklen_t length = address_to_socket(address, dial->place.port, &to);
    dial->fd = socket(to.any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (dial->fd < 0 || (connect(dial->fd, &to.any, length) < 0 && errno != EINPROGRESS))
        return errno;
    dial->connected = event_new(dial->loop, dial->fd, EV_WRITE, on_connected, dial);
    event_add(dial->connected, &(struct timeval){.tv_sec = timeout});
    return 0;
}

static void try_next(struct dial *dial, int last_error)
{
    while (dial->tried < dial->place.address_count) {
        const struct address *address = &dial->place.addresses[dial->tried++];
        bool last = dial->tried == dial->place.address_count;
        drop_attempt(dial);
        last_error = attempt(dial, address, last ? LAST_TIMEOUT : TIMEOUT);
        if (!last_error)
            return;
    }
    conclude(dial, (struct dial_outcome){.fd = -1, .failure = strerror(last_error)});
}

static void on_found(void *context, const struct destination *found, const char *failure)
{
    struct dial *dial = context;
    dial->lookup = NULL;
    if (failure) {
        conclude(dial, (struct dial_outcome){.fd = -1, .failure = failure});
        return;
    }
    struct destination admitted = *found;
    admitted.address_count = 0;
    for (size_t i = 0; i < found->address_count; i++)
        if (allowlist_admits(dial->allowlist, &found->addresses[i], found->port))
            admitted.addresses[admitted.address_count++] = found->addresses[i];
    if (!admitted.address_count) {
        conclude(dial,
                 (struct dial_outcome){.fd = -1, .refused = true, .address = found->addresses[0]});
        return;
    }
    dial->place = admitted;
    try_next(dial, 0);
}

static void on_start(void *context)
{
    struct dial *dial = context;
    struct error err;
    if (dial->place.address_count)
        on_found(dial, &dial->place, NULL);
    else if (!(dial->lookup = lookup_start(dial->loop, &dial->place, on_found, dial, &err)))
        on_found(dial, NULL, err.text);
}

struct dial *dial_start(struct event_base *loop, const struct allowlist *allowlist,
                        const struct destination *destination, dial_done *done, void *context)
{
    struct dial *dial = mem_alloc(sizeof *dial);
    *dial = (struct dial){
        .loop = loop,
        .allowlist = allowlist,
        .place = *destination,
        .start = timer_new(loop, on_start, dial),
        .fd = -1,
        .done = done,
        .context = context,
    };
    timer_start(dial->start, 0);
    return dial;
}
