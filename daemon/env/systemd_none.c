/* service.h, for a build without libsystemd. */
#include "daemon/env/systemd.h"

#include <errno.h>

void service_use_journal(void)
{
}

int service_take_socket(void)
{
    return -1;
}

int service_enter_scope(struct error *err)
{
    return error_set(err, ENOTSUP, "this build cannot ask systemd for a scope");
}

struct service *service_ready(struct event_base *loop)
{
    return NULL;
}

void service_stopping(struct service *service)
{
}

void service_free(struct service *service)
{
}
