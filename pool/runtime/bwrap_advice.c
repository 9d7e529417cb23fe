#include "pool/runtime/bwrap_advice.h"

#include <string.h>

#include "base/file.h"
#include "base/strv.h"
#include "pool/runtime/apparmor.h"

/* Each refusal hides the next, and each try costs a new container, so all are named at once. */
#define CONTAINER_FIX                                                                              \
    "; start the container with: --security-opt seccomp=unconfined --security-opt "                \
    "apparmor=unconfined --security-opt systempaths=unconfined (for Podman, unmask=ALL in place "  \
    "of systempaths=unconfined; in devcontainer.json, put these words in \"runArgs\"); "           \
    "docs/troubleshooting.md says what that gives up"

#define NO_NAMESPACE "No permissions to creat"
#define NO_ID_MAP    "RTM_NEWADDR|setting up uid map|new namespace failed: Permission denied"

#define WRAPPER_ADVICE                                                                             \
    "the bwrap on the daemon's PATH is a script, and sandboxd's AppArmor profile lets no program " \
    "that a script runs build a sandbox; put the real bwrap first on PATH"

/* The first row that fits counts. */
static const struct {
    bool in_container_only;
    const char *signs; /* "|" separates them */
    const char *advice;
} troubles[] = {
    {true, NO_NAMESPACE "|Can't set hostname|pivot_root: Operation not permitted",
     "the container's seccomp profile refuses the calls that make a sandbox" CONTAINER_FIX},
    {true, "Failed to make / slave",
     "the container's AppArmor profile refuses mounts" CONTAINER_FIX},
    {true, "mount proc", "parts of the container's /proc are masked" CONTAINER_FIX},
    {true, NO_ID_MAP,
     "AppArmor withholds user namespaces, as on Ubuntu; install sandboxd's AppArmor profile on the "
     "container's host, as docs/service.md describes"},
    {false, NO_ID_MAP,
     "AppArmor withholds user namespaces, as on Ubuntu; install sandboxd's Debian package, or its "
     "AppArmor profile as docs/service.md describes"},
    {false, NO_NAMESPACE "|Creating new namespace failed|user namespace",
     "this user may not create user namespaces; check the sysctls user.max_user_namespaces and "
     "kernel.unprivileged_userns_clone, and in a container, its seccomp profile"},
    {false, "mount proc",
     "parts of /proc are masked; in a systemd unit, remove ProtectKernelTunables, "
     "ProtectKernelLogs, ProtectHostname and ProcSubset; in a container, unmask /proc as "
     "docs/troubleshooting.md describes"},
    {false, "Unknown option", "install bubblewrap 0.8 or newer"},
};

bool bwrap_advice_in_container(void)
{
    return file_exists("/.dockerenv") || file_exists("/run/.containerenv");
}

const char *bwrap_advice_for(const char *output, bool in_container)
{
    if (apparmor_confines_wrapper()) /* which refusal comes first depends on the kernel */
        return WRAPPER_ADVICE;
    for (size_t i = 0; i < COUNT_OF(troubles); i++) {
        if (troubles[i].in_container_only && !in_container)
            continue;
        autostrv struct strv signs = {0};
        strv_split(&signs, troubles[i].signs, "|");
        STRV_FOREACH (sign, &signs)
            if (strstr(output, sign))
                return troubles[i].advice;
    }
    return NULL;
}
