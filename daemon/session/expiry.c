#include "daemon/session/expiry.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>

#include "daemon/workspace/parked.h"
#include "daemon/workspace/storage_disk.h"

#define EXPIRY_INTERVAL 60.0 /* seconds, while there are sessions that nobody has resumed */

struct expiry {
    struct env *env;
    double timeout;
    struct strv kept; /* the ids of the sessions that go on */
};

static bool has_expired(void *context, int64_t session, pid_t shim, double age)
{
    struct expiry *expiry = context;
    bool shim_is_gone = shim > 0 && kill(shim, 0) < 0 && errno == ESRCH;
    bool expired = shim_is_gone || age >= expiry->timeout;
    if (expired)
        parked_remove_all(expiry->env, session);
    else
        strv_printf(&expiry->kept, "%" PRId64, session);
    return expired;
}

double expiry_run(const struct sessions *sessions)
{
    struct env *env = sessions->env;
    double timeout = settings_number(env->config->settings, "resume_timeout");
    struct expiry expiry = {.env = env, .timeout = timeout};
    int left = audit_expire_sessions(env->audit, has_expired, &expiry, NULL);
    LIST_EACH (struct session, session, &sessions->all)
        strv_printf(&expiry.kept, "%" PRId64, session->id);
    size_t orphans = left < 0 ? 0 : parked_remove_orphans(env, &expiry.kept, timeout);
    if (left >= 0)
        storage_disk_sweep(env, &sessions->workspaces->all, &expiry.kept);
    strv_free(&expiry.kept);
    if (!left && !orphans)
        return 0;
    return timeout < EXPIRY_INTERVAL ? timeout / 2 + 0.1 : EXPIRY_INTERVAL;
}
