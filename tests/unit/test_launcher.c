#include <criterion/criterion.h>
#include <errno.h>
#include <event2/event.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "pool/launcher.h"
#include "pool/runtime.h"

/* A cgroup within a cgroup keeps it busy, as a process that is still dying does. */
static int fail_and_leave_busy(void *inner, struct launch *launch, struct error *err)
{
    cr_assert_eq(mkdir(inner, 0755), 0);
    return -ENOMEM;
}

Test(launcher, that_fails_to_start_removes_its_cgroup_once_that_is_free)
{
    struct error err;
    struct pool_env pool_env = {0};
    autofree char *instance = mem_printf("unit%d", getpid());
    /* On v2, a branch would move this process. */
    if (file_exists("/sys/fs/cgroup/cgroup.controllers") ||
        cgroup_root_open(instance, &pool_env.cgroups, &err) < 0 || !pool_env.cgroups)
        cr_skip_test("rig: needs cgroup v1, and root");
    pool_env.loop = event_base_new();
    autofree char *folder = mem_printf("%s/box", pool_env.cgroups->folders[CONTROLLER_PIDS]);
    autofree char *inner = mem_printf("%s/inner", folder);
    struct runtime runtime = {.launch = fail_and_leave_busy};
    struct spec spec = {.runtime = &runtime, .memory = 64 * MIB, .pids = 8, .references = 1};
    int line = -1;

    cr_expect_null(launcher_start(&pool_env, &spec, NULL, "box", inner, &line, NULL, NULL, &err));
    cr_expect_eq(rmdir(inner), 0);
    event_base_dispatch(pool_env.loop);
    cr_expect_not(file_exists(folder));
    cgroup_root_close(pool_env.cgroups);
    event_base_free(pool_env.loop);
}
