#include "pool/runtime/apparmor.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/thread.h"

#define PROFILE        "sandboxd-bwrap"
#define ZYGOTE_PROFILE "sandboxd-zygote"
#define GUEST_PROFILE  "sandboxd-guest"
#define OWN_LABEL      "/proc/thread-self/attr/apparmor/current"
#define SYSTEM_BWRAP   "/usr/bin/bwrap" /* which systemd/bwrap runs */
#define TRUSTED_FOR    60.0             /* seconds; the kernel logs each request that it stacks */

static const char *const attached_paths[] = {"/usr/libexec/sandboxd/bwrap",
                                             "/usr/local/libexec/sandboxd/bwrap"};

/* What comes of asking for the profile by name. */
enum request {
    REQUEST_UNKNOWN,
    REQUEST_GRANTED,
    REQUEST_NOT_LOADED,
    REQUEST_STACKED,
};

/* Capabilities and labels are a thread's own, so both changes end with this one. */
static void *try_request(void *context)
{
    enum request *outcome = context;
    struct __user_cap_header_struct self = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capset, &self, none); /* root's bubblewrap is started without them too */
    autobuf struct buf label = {0};
    int result = file_put(OWN_LABEL, "changeprofile " PROFILE);
    if (result == -ENOENT)
        *outcome = REQUEST_NOT_LOADED;
    else if (result == 0 && file_read(OWN_LABEL, 4 * KIB, &label) == 0)
        *outcome = strstr(buf_text(&label), "//&") ? REQUEST_STACKED : REQUEST_GRANTED;
    return NULL;
}

/* That is settled at boot. A failure such as a lack of descriptors says nothing about it. */
static bool may_be_enabled(void)
{
    static bool is_known;
    static bool is_absent;
    if (!is_known) {
        autobuf struct buf label = {0};
        int result = file_read(OWN_LABEL, 4 * KIB, &label);
        is_absent = result == -ENOENT || result == -EINVAL;
        is_known = is_absent || result == 0;
    }
    return !is_absent;
}

/* By trying it: only root may read the sysctl, and it does not apply under every label. */
static enum request foresee_request(void)
{
    static double stacked_until;
    if (!may_be_enabled())
        return REQUEST_NOT_LOADED;
    if (clock_now() < stacked_until)
        return REQUEST_STACKED;
    enum request outcome = REQUEST_UNKNOWN;
    pthread_t thread;
    if (thread_start(&thread, try_request, &outcome) == 0)
        pthread_join(thread, NULL);
    if (outcome == REQUEST_STACKED)
        stacked_until = clock_now() + TRUSTED_FOR;
    return outcome;
}

static const char *find_attached_path(void)
{
    for (size_t i = 0; i < COUNT_OF(attached_paths); i++)
        if (access(attached_paths[i], X_OK) == 0 && file_exists(SYSTEM_BWRAP))
            return attached_paths[i];
    return NULL;
}

/* Any other would run without the profile, and on Ubuntu get no usable user namespace. */
static void warn_if_passed_over(const char *bwrap)
{
    static bool has_warned;
    struct stat found;
    struct stat used;
    if (has_warned || stat(bwrap, &found) < 0 || stat(SYSTEM_BWRAP, &used) < 0 ||
        (found.st_dev == used.st_dev && found.st_ino == used.st_ino))
        return;
    has_warned = true;
    log_warning("%s is first on PATH, but sandboxes start with " SYSTEM_BWRAP ": on this host, the "
                "AppArmor profile " PROFILE " can be given to no other",
                bwrap);
}

void apparmor_add_bwrap(struct spawn *spawn, const char *bwrap)
{
    enum request request = foresee_request();
    const char *attached = request == REQUEST_STACKED ? find_attached_path() : NULL;
    if (attached)
        warn_if_passed_over(bwrap);
    spawn->apparmor = request == REQUEST_GRANTED || request == REQUEST_UNKNOWN ? PROFILE : NULL;
    STRV_ADD(&spawn->argv, attached ? attached : bwrap);
}

int apparmor_allow_zygote(struct spawn *spawn, struct error *err)
{
    if (foresee_request() == REQUEST_STACKED)
        return error_set(err, EPERM, "AppArmor does not let this daemon choose a profile by name");
    if (spawn->apparmor) {
        spawn->apparmor = ZYGOTE_PROFILE;
        STRV_ADD(&spawn->env, "SANDBOXD_APPARMOR=" GUEST_PROFILE);
    }
    return 0;
}

bool apparmor_confines_wrapper(void)
{
    autofree char *bwrap = paths_find_program("bwrap", NULL);
    autoclose int fd = bwrap ? open(bwrap, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    char start[2];
    return fd >= 0 && read(fd, start, sizeof start) == sizeof start &&
           memcmp(start, "#!", sizeof start) == 0 && foresee_request() == REQUEST_GRANTED;
}
