/* How the guest is started and set up, whatever the runtime. Its source is in pool/guest/. */
#pragma once

#include "pool/spec.h"

#define GUEST_WORKSPACE "/workspace"
#define GUEST_PRIVATE   "/sandbox" /* a tmpfs as large as /tmp, for HOME and the scripts */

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
/* Appends the first bytes of the stream: the guest's source, and its SETUP frame. */
void guest_greeting(struct buf *out, const struct spec *spec, enum guest_cgroup cgroup);
