/* What the daemon and a guest exchange before READY. pool/guest/boot.py is the other end.
 *
 * The daemon sends boot.py, which answers with its interpreter's VERSION. The daemon then sends the
 * guest's modules and SETUP. If it has no bytecode for that interpreter, it sends their text after
 * boot_compiler.py, which returns their BYTECODE before it loads anything that the profile names.
 * Bytecode that the guest was given as a file at its launch is not sent again. A guest that a
 * zygote forked has its modules already, and is sent only SETUP.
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
    bool hurried;
    bool is_zygote;

    enum {
        BOOTSTRAP_AWAITS_VERSION,
        BOOTSTRAP_AWAITS_BYTECODE,
        BOOTSTRAP_DONE
    } state;
    char *key;     /* in the cache */
    char *version; /* of the bytecode that was offered, and after VERSION the guest's own */
};

/* Call it first. `trusted`: its interpreter may compile for other sandboxes. Returns -1, or the
 * cache's descriptor of the bytecode that the guest will probably need, to be its descriptor 3. */
int bootstrap_offer(struct bootstrap *bootstrap, bool trusted);
void bootstrap_begin(struct stream *guest);
/* In place of that. */
void bootstrap_begin_forked(struct bootstrap *bootstrap, struct stream *guest);
/* Returns false for an invalid frame. */
bool bootstrap_received(struct bootstrap *bootstrap, const struct frame *frame,
                        struct stream *guest);
void bootstrap_free(struct bootstrap *bootstrap);
