#include <criterion/criterion.h>
#include <errno.h>
#include <event2/event.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "pool/launcher.h"
#include "pool/runtime.h"
#include "pool/runtime/bwrap_advice.h"
#include "pool/runtime/snap.h"
#include "pool/zygote.h"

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
    const struct launcher_request request = {&pool_env,         &spec,
                                             .name = "box",     .runtime_state = inner,
                                             .bytecode_fd = -1, .zygote_fd = -1};

    cr_expect_null(launcher_start(&request, &(int){-1}, &err));
    cr_expect_eq(rmdir(inner), 0);
    event_base_dispatch(pool_env.loop);
    cr_expect_not(file_exists(folder));
    cgroup_root_close(pool_env.cgroups);
    event_base_free(pool_env.loop);
}

static bool may_have_zygote(const char *settings)
{
    struct error err;
    struct json *parsed;
    cr_assert_eq(json_parse(settings, strlen(settings), &parsed, &err), 0);
    json_set_string(parsed, "user", "65534");
    struct spec *spec = spec_new(parsed, &err);
    cr_assert(spec, "%s", err.text);
    bool is_possible = zygote_is_possible(spec);
    spec_unref(spec);
    return is_possible;
}

Test(zygote, is_only_for_the_hosts_own_python_with_nothing_mounted)
{
    static const char *const refused[] = {
        "{\"runtime\": \"podman\"}",
        "{\"runtime\": \"bwrap\", \"python\": \"/opt/venv\"}",
        "{\"runtime\": \"bwrap\", \"mounts\": [\"/srv:/usr/lib/python3\"]}",
        "{\"runtime\": \"bwrap\", \"workspace_folder\": \"/srv\"}",
        "{\"runtime\": \"bwrap\", \"storage_folder\": \"/srv\"}",
        "{\"runtime\": \"bwrap\", \"toolchains\": true}",
    };
    cr_expect(may_have_zygote("{\"runtime\": \"bwrap\", \"python\": \"\", \"mounts\": []}"));
    for (size_t i = 0; i < COUNT_OF(refused); i++)
        cr_expect_not(may_have_zygote(refused[i]), "%s", refused[i]);
}

Test(launcher, each_refusal_of_bubblewrap_has_its_cause_on_a_host_and_in_a_container)
{
    static const char *const rows[][3] = {
        {"No permissions to create new namespace, likely because the kernel does not allow "
         "non-privileged user namespaces",
         "sysctls", "container's seccomp profile refuses"},
        {"Creating new namespace failed: nesting depth or /proc/sys/user/max_*_namespaces exceeded",
         "sysctls", "sysctls"},
        {"Creating new namespace failed: Permission denied", "Debian package", "container's host"},
        {"setting up uid map: Permission denied", "Debian package", "container's host"},
        {"loopback: Failed RTM_NEWADDR: Operation not permitted", "Debian package",
         "container's host"},
        {"Can't mount proc on /newroot/proc: Operation not permitted", "ProtectKernelTunables",
         "container's /proc are masked"},
        {"Failed to make / slave: Permission denied", NULL, "container's AppArmor profile"},
        {"Can't set hostname to sandbox: Operation not permitted", NULL, "container's seccomp"},
        {"Can't find source path /data: Permission denied", NULL, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        for (int in_container = 0; in_container < 2; in_container++) {
            const char *advice = bwrap_advice_for(rows[i][0], in_container);
            const char *wanted = rows[i][1 + in_container];
            cr_expect(wanted ? advice && strstr(advice, wanted) : !advice, "%s: %s", rows[i][0],
                      advice ? advice : "no advice");
        }
    }
}

Test(launcher, a_snap_sees_only_the_folders_that_it_shares_with_the_host)
{
    cr_expect(snap_sees("/home/ann/project") && snap_sees("/mnt") && snap_sees("/var/tmp/x"));
    cr_expect_not(snap_sees("/tmp/x") || snap_sees("/usr/share") || snap_sees("/homes/ann") ||
                  snap_sees("/var/lib/sandboxd/kept"));
}
