/* A connection from a run's code to one of its profile's services. The request on it is an inner
 * call named "service/NAME", so it is judged, recorded and approved as other calls are. */
#pragma once

#include "daemon/session/session.h"

struct egress_service;

/* `entry` is the profile's. Takes over `fd`, on which it reads the request and answers it. */
struct egress_service *egress_service_new(struct call *parent, const struct json *entry, int fd);
/* Cancels the request if it is under way. NULL is allowed. */
void egress_service_free(struct egress_service *request);
/* The run's processes go on as those of `parent`. */
void egress_service_hand_over(struct egress_service *request, struct call *parent);

const struct destination *egress_service_place(const struct egress_service *request);
/* For the connection's row. False if the address is not known. */
bool egress_service_address(const struct egress_service *request, struct address *address);
/* Likewise; NULL if the service was reached. */
const char *egress_service_outcome(const struct egress_service *request);
