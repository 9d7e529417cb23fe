#include "daemon/net/lookup.h"

#include <errno.h>
#include <event2/event.h>
#include <netdb.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/thread.h"

#define THREADS_MAX 512

/* The thread's private data, which it sends back as its answer. */
struct query {
    struct destination destination;
    int code; /* getaddrinfo()'s */
    int fd;
};

struct lookup {
    struct event *answered;
    lookup_done *done;
    void *context;
};

static atomic_int threads;

static void *resolve(void *context)
{
    autofree struct query *query = context;
    struct destination *place = &query->destination;
    struct addrinfo *found = NULL;
    query->code =
        getaddrinfo(place->host, NULL, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found);
    for (struct addrinfo *at = found; at && place->address_count < ALLOWLIST_ADDRESSES;
         at = at->ai_next)
        place->address_count +=
            address_from_socket((const void *)at->ai_addr, &place->addresses[place->address_count]);
    if (found)
        freeaddrinfo(found);
    send(query->fd, query, sizeof *query, MSG_NOSIGNAL);
    close(query->fd);
    threads--;
    return NULL;
}

static void on_answered(evutil_socket_t fd, short what, void *context)
{
    struct lookup lookup = *(struct lookup *)context;
    struct query query;
    if (recv(fd, &query, sizeof query, 0) != sizeof query)
        query.code = EAI_SYSTEM;
    else if (!query.code && !query.destination.address_count)
        query.code = EAI_NODATA;
    lookup_cancel(context);
    lookup.done(lookup.context, &query.destination, query.code ? gai_strerror(query.code) : NULL);
}

struct lookup *lookup_start(struct event_base *loop, const struct destination *destination,
                            lookup_done *done, void *context, struct error *err)
{
    int ends[2];
    if (threads >= THREADS_MAX) {
        error_set(err, EAGAIN, "too many lookups are waiting for the host's resolver");
        return NULL;
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        error_errno(err, "cannot start a lookup");
        return NULL;
    }
    struct query *query = mem_alloc(sizeof *query);
    *query = (struct query){.destination = *destination, .fd = ends[1]};
    pthread_t thread;
    if ((errno = -thread_start(&thread, resolve, query))) {
        error_errno(err, "cannot start a lookup");
        close(ends[0]);
        close(ends[1]);
        free(query);
        return NULL;
    }
    threads++;
    pthread_detach(thread);

    struct lookup *lookup = mem_alloc(sizeof *lookup);
    *lookup =
        (struct lookup){event_new(loop, ends[0], EV_READ, on_answered, lookup), done, context};
    event_add(lookup->answered, NULL);
    return lookup;
}

void lookup_cancel(struct lookup *lookup)
{
    if (!lookup)
        return;
    int fd = event_get_fd(lookup->answered);
    event_free(lookup->answered);
    close(fd);
    free(lookup);
}
