#include "pool/runtime/apparmor.h"

#include <errno.h>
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

/* What comes of asking for the profile by name. */
enum request {
    REQUEST_WORTHWHILE,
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
    else if (result == 0 && file_read(OWN_LABEL, 4 * KIB, &label) == 0 &&
             strstr(buf_text(&label), "//&"))
        *outcome = REQUEST_STACKED;
    return NULL;
}

/* By trying it: only root may read the sysctl, and it does not apply under every label. */
static enum request foresee_request(void)
{
    static double stacked_until;
    if (clock_now() < stacked_until)
        return REQUEST_STACKED;
    enum request outcome = REQUEST_WORTHWHILE;
    autobuf struct buf label = {0};
    bool has_apparmor = file_read(OWN_LABEL, 4 * KIB, &label) == 0;
    pthread_t thread;
    if (has_apparmor && thread_start(&thread, try_request, &outcome) == 0)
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

void apparmor_add_bwrap(struct spawn *spawn, const char *bwrap)
{
    enum request request = foresee_request();
    const char *attached = request == REQUEST_STACKED ? find_attached_path() : NULL;
    spawn->apparmor = request == REQUEST_WORTHWHILE ? PROFILE : NULL;
    STRV_ADD(&spawn->argv, attached ? attached : bwrap);
}
