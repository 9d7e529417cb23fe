/* Writes the HTTP response that code gets from a service, with the service's secrets masked. Each
 * is the last on its connection. */
#pragma once

#include "daemon/net/service.h"
#include "daemon/net/service_request.h"

struct service_response;

/* The arguments must outlive it. It appends to `out`. */
struct service_response *service_response_new(const struct service *service,
                                              const struct service_request *request,
                                              struct buf *out);
/* NULL is allowed. */
void service_response_free(struct service_response *response);

/* `lines` is the head that the service sent, from its status line on. Returns false, and writes
 * nothing, if the body will be in a form that cannot be searched for secrets. */
bool service_response_begin(struct service_response *response, int status,
                            const struct strv *lines);
/* The body, expanded. */
void service_response_add(struct service_response *response, const char *data, size_t length);
void service_response_end(struct service_response *response);
/* A masked copy of a text, for use before the body or instead of its end. */
char *service_response_masked(const struct service_response *response, const char *text);

/* A whole response of the daemon's own. */
void service_response_refuse(struct buf *out, int status, const char *words);
