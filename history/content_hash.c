#include "history/content_hash.h"

#include <errno.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <sys/stat.h>
#include <unistd.h>

static void finish(struct sha256_ctx *state, char hash[CONTENT_HASH_SIZE])
{
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_digest(state, sizeof digest, digest);
    base16_encode_update(hash, sizeof digest, digest);
    hash[CONTENT_HASH_SIZE - 1] = '\0';
}

void content_hash(const void *data, size_t length, char hash[CONTENT_HASH_SIZE])
{
    struct sha256_ctx state;
    sha256_init(&state);
    sha256_update(&state, length, data);
    finish(&state, hash);
}

/* Stops near the size that the file has at the start, so that a writer cannot keep us here. */
int content_hash_file(int fd, char hash[CONTENT_HASH_SIZE])
{
    struct stat info;
    if (fstat(fd, &info) < 0)
        return -errno;
    struct sha256_ctx state;
    sha256_init(&state);
    uint8_t block[64 * KIB];
    for (off_t at = 0, count = 1; count && at < info.st_size; at += count) {
        if ((count = pread(fd, block, sizeof block, at)) < 0)
            return -errno;
        sha256_update(&state, (size_t)count, block);
    }
    finish(&state, hash);
    return 0;
}
