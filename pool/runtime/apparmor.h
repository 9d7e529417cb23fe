/* Getting bubblewrap into the AppArmor profile sandboxd-bwrap, where the kernel has it loaded.
 *
 * The profile is asked for by name. But under the sysctl apparmor_restrict_unprivileged_unconfined,
 * as on Ubuntu 26.04, a process that asks stays `unconfined` as well, and so gets no usable user
 * namespace. There bubblewrap is started through systemd/bwrap, to whose path the profile attaches.
 * Where that is not installed, bubblewrap is left to the system's own profile for it. */
#pragma once

#include "base/spawn.h"

/* Begins the command line with `bwrap`, or with what takes its place. */
void apparmor_add_bwrap(struct spawn *spawn, const char *bwrap);
/* After that, for a zygote: it gets a profile of its own, and must confine what it forks. */
int apparmor_allow_zygote(struct spawn *spawn, struct error *err);
/* Whether the bwrap on PATH is a script that is started in the profile. The real one that it runs
 * is then confined as a guest is, and cannot build a sandbox. */
bool apparmor_confines_wrapper(void);
