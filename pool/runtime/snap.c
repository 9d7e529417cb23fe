#include "pool/runtime/snap.h"

#include <string.h>

#include "base/paths.h"
#include "base/text.h"

static const char *const shared_folders[] = {
    "/dev", "/etc",     "/home",    "/media",    "/mnt",     "/root",
    "/run", "/usr/src", "/var/log", "/var/snap", "/var/tmp",
};

static const char *const refusals[] = {
    "not permitted",
    "permission denied",
    "source path",
    "read-only file system",
};

bool snap_is_engine(const struct json *report)
{
    const char *data = json_get_string(report, "DockerRootDir");
    const char *system = json_get_string(report, "OperatingSystem");
    return (data && text_after(data, "/var/snap/")) ||
           (system && text_after(system, "Ubuntu Core"));
}

bool snap_sees(const char *path)
{
    for (size_t i = 0; i < COUNT_OF(shared_folders); i++)
        if (paths_within(path, shared_folders[i]))
            return true;
    return false;
}

bool snap_may_have_caused(const char *failure)
{
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        if (strcasestr(failure, refusals[i]))
            return true;
    return false;
}
