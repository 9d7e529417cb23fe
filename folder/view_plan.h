/* The input of the mounter: what to mount, and in which sandbox. */
#pragma once

#include "pool/guest.h"

#define VIEW_OWN GUEST_PRIVATE "/.mounts"
/* For a linked worktree's repository, without host_path. */
#define VIEW_REPOSITORY VIEW_OWN "/git"

/* What the sandbox should see. Paths are the sandbox's; those that are gone are skipped. */
struct view_plan {
    const char *workspace;         /* where the folder is */
    const char *repository;        /* on the host; or NULL */
    const char *repository_inside; /* where it is shown */
    bool writable;                 /* the workspace, and so the repository */
    struct strv read_only;
    struct strv hidden;
    struct strv replaced; /* pairs: a file, and the text that it reads as */
};

struct view {
    int process;     /* the /proc folder of the sandbox's init, or -1 */
    int pidfd;       /* of the same */
    bool maps_owner; /* the sandbox sees the folder through an idmapped mount */
};
