/* systemd.h, for a build without libsystemd. */
#include "daemon/env/systemd.h"

#include <errno.h>

void systemd_use_journal(void)
{
}

int systemd_take_socket(void)
{
    return -1;
}

int systemd_enter_scope(struct error *err)
{
    return error_set(err, ENOTSUP, "this build cannot ask systemd for a scope");
}

struct systemd *systemd_ready(struct event_base *loop)
{
    return NULL;
}

void systemd_stopping(struct systemd *systemd)
{
}

void systemd_free(struct systemd *systemd)
{
}
