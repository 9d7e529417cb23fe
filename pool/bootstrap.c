#include "pool/bootstrap.h"

#include <endian.h>
#include <string.h>

#define VERSION_MAX 1024

/* Generated from pool/guest/ by tools/embed.c. */
extern const char guest_boot[], guest_compiler[], guest_compiled[], guest_text[];
extern const size_t guest_boot_size, guest_compiler_size, guest_compiled_size, guest_text_size;

void bootstrap_begin(struct stream *guest)
{
    buf_add(stream_output(guest), guest_boot, guest_boot_size);
    stream_flush(guest);
}

static void add_block(struct buf *out, const char *data, size_t size)
{
    uint32_t prefix = htole32((uint32_t)size);
    buf_add(out, &prefix, sizeof prefix);
    buf_add(out, data, size);
}

static bool on_version(struct bootstrap *bootstrap, const struct frame *frame, struct stream *guest)
{
    if (frame->length > VERSION_MAX || memchr(frame->payload, '\n', frame->length))
        return false;
    autofree char *version = mem_copy(frame->payload, frame->length);
    bootstrap->key = bootstrap->skips_cache ? NULL : bytecode_key(bootstrap->spec, version);
    const struct buf *code = bytecode_find(bootstrap->cache, bootstrap->key);
    bootstrap->state = code ? BOOTSTRAP_DONE : BOOTSTRAP_AWAITS_BYTECODE;

    struct buf *out = stream_output(guest);
    if (code) {
        add_block(out, "", 0);
        buf_add(out, buf_text(code), code->length);
    } else {
        add_block(out, guest_compiler, guest_compiler_size);
        add_block(out, guest_compiled, guest_compiled_size);
        add_block(out, guest_text, guest_text_size);
    }
    guest_add_setup(out, bootstrap->spec, bootstrap->cgroup, bootstrap->toolchains,
                    bootstrap->hurried);
    stream_flush(guest);
    return true;
}

static bool on_bytecode(struct bootstrap *bootstrap, const struct frame *frame)
{
    if (!frame->length || frame->length > BYTECODE_MAX)
        return false;
    bytecode_store(bootstrap->cache, bootstrap->key, frame->payload, frame->length);
    bootstrap->state = BOOTSTRAP_DONE;
    return true;
}

bool bootstrap_received(struct bootstrap *bootstrap, const struct frame *frame,
                        struct stream *guest)
{
    if (bootstrap->state == BOOTSTRAP_AWAITS_VERSION && frame->type == FRAME_VERSION)
        return on_version(bootstrap, frame, guest);
    if (bootstrap->state == BOOTSTRAP_AWAITS_BYTECODE && frame->type == FRAME_BYTECODE)
        return on_bytecode(bootstrap, frame);
    return false;
}

void bootstrap_free(struct bootstrap *bootstrap)
{
    free(TAKE(bootstrap->key));
    json_free(TAKE(bootstrap->toolchains));
}
