/* How the guest is started and set up, whatever the runtime. Its source is in pool/guest/. */
#pragma once

#include <sys/types.h>

#include "pool/spec.h"

/* A folder that code can write to. Each is a tmpfs, unless a host folder is the workspace. */
struct guest_folder {
    const char *name; /* for a runtime that names its volumes */
    const char *path;
    mode_t mode;
    bool is_workspace;
};

/* Ends with a row that has no name. */
extern const struct guest_folder guest_folders[];

uint64_t guest_folder_size(const struct guest_folder *folder, const struct spec *spec);
bool guest_folder_is_tmpfs(const struct guest_folder *folder, const struct spec *spec);

const char *guest_user_name(const struct spec *spec);

/* Who puts the sandbox in a cgroup. */
enum guest_cgroup {
    GUEST_CGROUP_NONE,
    GUEST_CGROUP_DAEMON,
    GUEST_CGROUP_ENGINE
};

/* Appends what follows the interpreter on the command line. */
void guest_arguments(struct strv *argv);
/* Appends, as NAME=VALUE, the variables that the interpreter must start with. The runtime adds
 * PATH; the rest of the environment goes down the stream, where `ps` does not show it. */
void guest_environment(struct strv *env);
/* Appends the SETUP frame. `toolchains` is that of struct host_paths. `hurried`: see
 * sandbox_hurry(). */
void guest_add_setup(struct buf *out, const struct spec *spec, enum guest_cgroup cgroup,
                     const struct json *toolchains, bool hurried);
/* Appends the ZYGOTE frame, which a zygote gets in place of SETUP. */
void guest_add_zygote(struct buf *out, const struct spec *spec);
