#include "client/cgroup_warning.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "client/complain.h"
#include "client/verb.h"

static void print_warning(const char *cause)
{
    complain("note: there are no cgroups (%s), so bubblewrap's memory and CPU limits are held by "
             "sampling, and a run can pass them for a moment; `sandboxctl doctor` says how to get "
             "cgroups",
             cause);
}

void cgroup_warning_once(const struct json *welcome)
{
    const char *cause = json_get_string(welcome, "no_cgroups");
    autofree char *folder = cause ? paths_state_folder() : NULL;
    if (!folder || file_make_folders(folder) < 0)
        return;
    autofree char *path = paths_in_state("told-no-cgroups");
    autoclose int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0)
        print_warning(cause);
}

/* Why a daemon that this user starts would have no cgroups, or NULL. */
static const char *expected_cause(void)
{
    if (!file_exists("/sys/fs/cgroup/cgroup.controllers"))
        return access("/sys/fs/cgroup/memory", W_OK) == 0 ? NULL : "cgroup v1 takes root";
    autofree char *runtime = paths_runtime_folder();
    autofree char *manager = runtime ? mem_printf("%s/systemd", runtime) : NULL;
    bool delegated = access("/sys/fs/cgroup", W_OK) == 0 || (manager && file_exists(manager));
    return delegated ? NULL : "this user has no systemd manager to delegate them";
}

void cgroup_warning_if_expected(void)
{
    autojson struct json *status = NULL;
    struct error err;
    bool answered = verb_request("status", NULL, false, &status, &err) == 0;
    const char *cause = answered ? json_get_string(status, "no_cgroups") : expected_cause();
    if (cause)
        print_warning(cause);
}
