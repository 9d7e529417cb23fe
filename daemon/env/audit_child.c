#include "daemon/env/audit_child.h"

#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "base/paths.h"
#include "db/audit_format.h"
#include "proto/hello.h"

struct child *audit_child_start(const struct env *env, const struct strv *arguments, int output,
                                child_exited *exited, void *context, struct error *err)
{
    autofree char *program = paths_find_sibling("sandboxctl");
    if (!program) {
        error_set(
            err, ENOENT,
            "sandboxctl is neither beside the running sandboxd nor on PATH; install it, or if "
            "it has moved, restart the daemon with `%s`",
            hello_restart_command(env->socket_path));
        return NULL;
    }
    autospawn struct spawn spawn = {
        .fds = {-1, output, STDERR_FILENO}, .fd_count = 3, .death_signal = SIGKILL};
    STRV_ADD(&spawn.argv, program);
    strv_extend(&spawn.argv, arguments);
    strv_printf(&spawn.argv, "--database=%s/" AUDIT_FILE, env->state_folder);
    return child_start(env->loop, &spawn, exited, context, err);
}
