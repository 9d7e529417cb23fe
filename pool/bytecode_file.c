#include "pool/bytecode_file.h"

#include <fcntl.h>
#include <nettle/sha2.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"

#define FILE_MAX (4 * MIB)

/* Generated from pool/guest/ by tools/embed.c. */
extern const char guest_compiler[], guest_compiled[], guest_text[];
extern const size_t guest_compiler_size, guest_compiled_size, guest_text_size;

static void hash(const struct buf *content, uint8_t digest[SHA256_DIGEST_SIZE])
{
    struct sha256_ctx state;
    sha256_init(&state);
    sha256_update(&state, guest_compiler_size, (const uint8_t *)guest_compiler);
    sha256_update(&state, guest_compiled_size, (const uint8_t *)guest_compiled);
    sha256_update(&state, guest_text_size, (const uint8_t *)guest_text);
    sha256_update(&state, content->length, (const uint8_t *)buf_text(content));
    sha256_digest(&state, SHA256_DIGEST_SIZE, digest);
}

bool bytecode_file_read(const char *path, struct buf *out)
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    autobuf struct buf file = {0};
    if (file_read(path, FILE_MAX, &file) < 0 || file.length <= sizeof digest)
        return false;
    buf_add(out, buf_text(&file) + sizeof digest, file.length - sizeof digest);
    hash(out, digest);
    return memcmp(digest, buf_text(&file), sizeof digest) == 0 &&
           strlen(buf_text(out)) < out->length;
}

void bytecode_file_write(const char *path, const char *version, const char *data, size_t length)
{
    autobuf struct buf content = {0};
    buf_add(&content, version, strlen(version) + 1);
    buf_add(&content, data, length);
    uint8_t digest[SHA256_DIGEST_SIZE];
    hash(&content, digest);

    unlink(path);
    autoclose int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && (file_write_all(fd, digest, sizeof digest) < 0 ||
                    file_write_all(fd, buf_text(&content), content.length) < 0))
        unlink(path);
}
