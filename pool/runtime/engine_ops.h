/* What differs between the container engines that share engine.c and container.c. */
#pragma once

#include "pool/mounts.h"
#include "pool/runtime/command.h"
#include "pool/runtime/image.h"
#include "pool/spec.h"

/* What an engine's `info` command reports. */
struct engine_facts {
    bool remote;       /* its containers do not see this host's files */
    bool rootless;     /* it runs as a user, with subordinate ids for its containers */
    bool remapped;     /* ids in its containers are not the host's */
    bool is_snap;      /* Docker only: see snap.h */
    bool has_override; /* Podman only: see containers_conf.h */
};

struct engine_ops {
    const char *program;
    const char *const *info_arguments;
    /* On failure, says what to do about it, and sets `remote` if it could be a stopped machine. */
    int (*read_info)(const struct command_result *info, struct engine_facts *facts,
                     struct error *err);
    bool has_machine;
    /* Whether a rootless engine can show the daemon's user as the sandbox's. */
    bool keeps_id;

    /* Appends "run", and the options that only this engine has or needs. */
    int (*add_run)(struct strv *argv, const struct spec *spec, const struct engine_facts *facts,
                   const struct image *image, const struct mounts *mounts, struct error *err);
    /* Appends the environment of the client that runs a sandbox. */
    int (*add_environment)(struct strv *env, const struct engine_facts *facts, struct error *err);
    /* Appends the tmpfs options that give it to the sandbox's user, empty. */
    void (*add_tmpfs_owner)(struct buf *options, const struct spec *spec);
};
