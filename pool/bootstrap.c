#include "pool/bootstrap.h"

#include <endian.h>

#include "base/text.h"
#include "pool/runtime.h"

#define VERSION_MAX 1024

/* Generated from pool/guest/ by tools/embed.c. */
extern const char guest_boot[], guest_compiler[], guest_compiled[], guest_text[];
extern const size_t guest_boot_size, guest_compiler_size, guest_compiled_size, guest_text_size;

int bootstrap_offer(struct bootstrap *bootstrap, bool trusted)
{
    bootstrap->key = trusted ? bytecode_key(bootstrap->spec) : NULL;
    const struct bytecode *code = bytecode_find(bootstrap->cache, bootstrap->key, NULL);
    if (!code || bootstrap->spec->runtime->has_engine) /* an engine passes on no descriptor */
        return -1;
    bootstrap->version = mem_strdup(code->version);
    return code->fd;
}

void bootstrap_begin(struct stream *guest)
{
    buf_add(stream_output(guest), guest_boot, guest_boot_size);
    stream_flush(guest);
}

static void send_setup(const struct bootstrap *bootstrap, struct stream *guest)
{
    if (bootstrap->is_zygote)
        guest_add_zygote(stream_output(guest), bootstrap->spec);
    else
        guest_add_setup(stream_output(guest), bootstrap->spec, bootstrap->cgroup,
                        bootstrap->toolchains, bootstrap->hurried);
    stream_flush(guest);
}

void bootstrap_begin_forked(struct bootstrap *bootstrap, struct stream *guest)
{
    bootstrap->state = BOOTSTRAP_DONE;
    send_setup(bootstrap, guest);
}

static void add_block(struct buf *out, const char *data, size_t size)
{
    uint32_t prefix = htole32((uint32_t)size);
    buf_add(out, &prefix, sizeof prefix);
    buf_add(out, data, size);
}

static void add_modules(struct buf *out, struct bootstrap *bootstrap, const char *version)
{
    const struct bytecode *code = bytecode_find(bootstrap->cache, bootstrap->key, version);
    bool is_offered = text_equal(bootstrap->version, version);
    mem_replace(&bootstrap->version, version);
    bootstrap->state = is_offered || code ? BOOTSTRAP_DONE : BOOTSTRAP_AWAITS_BYTECODE;
    if (is_offered) {
        add_block(out, "", 0);
        add_block(out, "", 0);
    } else if (code) {
        add_block(out, "", 0);
        add_block(out, code->data, code->length);
    } else {
        add_block(out, guest_compiler, guest_compiler_size);
        add_block(out, guest_compiled, guest_compiled_size);
        add_block(out, guest_text, guest_text_size);
    }
}

static bool on_version(struct bootstrap *bootstrap, const struct frame *frame, struct stream *guest)
{
    if (frame->length > VERSION_MAX)
        return false;
    autofree char *version = mem_copy(frame->payload, frame->length);
    add_modules(stream_output(guest), bootstrap, version);
    send_setup(bootstrap, guest);
    return true;
}

static bool on_bytecode(struct bootstrap *bootstrap, const struct frame *frame)
{
    if (!frame->length || frame->length > BYTECODE_MAX)
        return false;
    bytecode_store(bootstrap->cache, bootstrap->key, bootstrap->version, frame->payload,
                   frame->length);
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
    free(TAKE(bootstrap->version));
    json_free(TAKE(bootstrap->toolchains));
}
