#include "pool/runtime/apparmor.h"

#include <linux/capability.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"

#define PROFILE      "sandboxd-bwrap"
#define OWN_LABEL    "/proc/thread-self/attr/apparmor/current"
#define SYSTEM_BWRAP "/usr/bin/bwrap" /* which systemd/bwrap runs */
#define TRUSTED_FOR  60.0             /* seconds; the kernel logs each request that it stacks */

static const char *const attached_paths[] = {"/usr/libexec/sandboxd/bwrap",
                                             "/usr/local/libexec/sandboxd/bwrap"};

/* Capabilities and labels are a thread's own, so both changes end with this one. */
static void *try_profile(void *label)
{
    struct __user_cap_header_struct self = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    syscall(SYS_capset, &self, none); /* root's bubblewrap is started without them too */
    if (file_put(OWN_LABEL, "changeprofile " PROFILE) == 0)
        file_read(OWN_LABEL, 4 * KIB, label);
    return NULL;
}

/* Only root may read the sysctl, and it does not apply under every label. */
static bool request_is_stacked(void)
{
    static double stacked_until;
    if (clock_now() < stacked_until)
        return true;
    autobuf struct buf before = {0};
    autobuf struct buf after = {0};
    pthread_t thread;
    if (file_read(OWN_LABEL, 4 * KIB, &before) < 0 ||
        thread_start(&thread, try_profile, &after) < 0)
        return false;
    pthread_join(thread, NULL);
    if (!strstr(buf_text(&after), "//&"))
        return false;
    stacked_until = clock_now() + TRUSTED_FOR;
    return true;
}

static const char *find_attached_path(void)
{
    for (size_t i = 0; i < COUNT_OF(attached_paths); i++)
        if (access(attached_paths[i], X_OK) == 0 && file_exists(SYSTEM_BWRAP))
            return attached_paths[i];
    return NULL;
}

void apparmor_add_bwrap(struct spawn *spawn, const char *bwrap)
{
    bool stacked = request_is_stacked();
    const char *attached = stacked ? find_attached_path() : NULL;
    spawn->apparmor = stacked ? NULL : PROFILE;
    STRV_ADD(&spawn->argv, attached ? attached : bwrap);
}
