/* What the daemon and a guest exchange before READY. pool/guest/boot.py is the other end.
 *
 * The daemon sends boot.py, which answers with its interpreter's VERSION. The daemon then sends the
 * guest's modules and SETUP. If it has no bytecode for that interpreter, it sends their text after
 * boot_compiler.py, which returns their BYTECODE before it loads anything that the profile names.
 */
#pragma once

#include "pool/bytecode.h"
#include "pool/guest.h"
#include "proto/frame.h"
#include "proto/stream.h"

struct bootstrap {
    /* Set by the owner. */
    struct bytecode_cache *cache;
    const struct spec *spec;
    enum guest_cgroup cgroup;
    struct json *toolchains; /* owned; see struct host_paths */
    bool skips_cache;        /* its interpreter is not trusted to compile for other sandboxes */
    bool hurried;

    enum {
        BOOTSTRAP_AWAITS_VERSION,
        BOOTSTRAP_AWAITS_BYTECODE,
        BOOTSTRAP_DONE
    } state;
    char *key; /* in the cache */
};

void bootstrap_begin(struct stream *guest);
/* Returns false for an invalid frame. */
bool bootstrap_received(struct bootstrap *bootstrap, const struct frame *frame,
                        struct stream *guest);
void bootstrap_free(struct bootstrap *bootstrap);
