#include "daemon/run/copy_limits.h"

#include <sys/statvfs.h>

#include "daemon/session/session.h"
#include "pool/runtime.h"

void copy_limits_add(struct json *request, const struct call *call)
{
    const struct session *session = call->session;
    /* The policy could treat a file differently from the folder that holds it. */
    const char *judged_as = call->tool->traits & TOOL_READ_ONLY ? "read_file" : "write_file";
    if (!identity_is_owner(&session->identity) &&
        profile_matches_arguments(call->profile, judged_as))
        json_set_bool(request, "files_only", true);

    /* A file that cannot fit is refused before any of it is sent. */
    const struct spec *spec = session->workspace->spec;
    if (!spec->storage_folder || spec->workspace_folder || spec->runtime->has_claims)
        return;
    json_set_int(request, "size_limit", (int64_t)spec->workspace_size);
    struct free_space space = env_free_space(session->env);
    struct statvfs disk;
    if (statvfs(space.folder, &disk) == 0)
        json_set_int(request, "min_free",
                     (int64_t)free_space_reserved(&space, disk.f_blocks * disk.f_frsize));
}
