/* One request for a service, read from a socket, and its response. Each side is read only as fast
 * as the other takes it. The socket stays open until the exchange is freed, since a client may go
 * on sending after its answer. No handler may free the exchange. */
#pragma once

#include "daemon/net/http.h"
#include "daemon/net/service.h"

struct service_exchange;

struct service_exchange_handlers {
    /* The head has come. `summary` is like "GET /path". `problem` is NULL if it may be sent. The
     * owner calls service_exchange_send() or service_exchange_refuse(), now or later. */
    void (*requested)(void *context, const char *summary, const char *problem);
    /* The service's response has begun. `address` is the one connected to, or NULL. */
    void (*answered)(void *context, int status, const char *address);
    /* After service_exchange_send(): the whole response was passed on, or there is a `failure`. */
    void (*finished)(void *context, const char *failure);
};

/* Takes over `fd`. */
struct service_exchange *service_exchange_new(struct event_base *loop, int fd,
                                              const struct service_exchange_handlers *handlers,
                                              void *context);
/* NULL is allowed. */
void service_exchange_free(struct service_exchange *exchange);

/* `service` must outlive the exchange. `finished` may be called before this returns. */
void service_exchange_send(struct service_exchange *exchange, struct http *http,
                           const struct service *service);
/* Answers with this error, or cuts the response short if it has begun. It does nothing once the
 * exchange is over. */
void service_exchange_refuse(struct service_exchange *exchange, int status, const char *words);
