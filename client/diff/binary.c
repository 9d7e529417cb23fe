#include "client/diff/binary.h"

#include <endian.h>
#include <nettle/sha1.h>
#include <string.h>

#define LINE_BYTES    52
#define BLOCK_MAX     65535
#define ADLER_MODULUS 65521

static void write_blob_id(struct output *out, const struct span *content)
{
    uint8_t id[SHA1_DIGEST_SIZE] = {0};
    if (content) {
        size_t length = (size_t)(content->end - content->start);
        autofree char *header = mem_printf("blob %zu", length);
        struct sha1_ctx sha1;
        sha1_init(&sha1);
        sha1_update(&sha1, strlen(header) + 1, (const uint8_t *)header);
        sha1_update(&sha1, length, (const uint8_t *)content->start);
        sha1_digest(&sha1, sizeof id, id);
    }
    for (size_t i = 0; i < sizeof id; i++)
        output_printf(out, "%02x", id[i]);
}

void binary_write_index(struct output *out, const struct span *before, const struct span *after)
{
    output_printf(out, "index ");
    write_blob_id(out, before);
    output_printf(out, "..");
    write_blob_id(out, after);
    output_printf(out, "\n");
}

/* A letter for the count, and then five digits of base 85 for every four bytes. */
static void write_line(struct output *out, const uint8_t *bytes, size_t count)
{
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "!#$%&()*+-;<=>?@^_`{|}~";
    char line[1 + LINE_BYTES / 4 * 5 + 1] = {digits[9 + count]};
    size_t length = 1;
    for (size_t at = 0; at < count; at += 4, length += 5) {
        uint32_t group = 0;
        for (size_t i = at; i < at + 4; i++)
            group = group << 8 | (i < count ? bytes[i] : 0);
        for (size_t i = 5; i-- > 0; group /= 85)
            line[length + i] = digits[group % 85];
    }
    line[length] = '\n';
    output_add(out, line, length + 1);
}

/* Writes the full lines, and leaves the rest in `pending`. */
static void write_bytes(struct output *out, struct buf *pending, const void *data, size_t length)
{
    buf_add(pending, data, length);
    for (; pending->length >= LINE_BYTES; buf_consume(pending, LINE_BYTES))
        write_line(out, (const uint8_t *)buf_text(pending), LINE_BYTES);
}

static uint32_t adler32(struct span content)
{
    uint32_t low = 1;
    uint32_t high = 0;
    for (const char *at = content.start; at < content.end; at++) {
        low = (low + (uint8_t)*at) % ADLER_MODULUS;
        high = (high + low) % ADLER_MODULUS;
    }
    return high << 16 | low;
}

/* A zlib stream (RFC 1950) of uncompressed blocks. Linking zlib would slow every verb's start. */
static void write_literal(struct output *out, struct span content)
{
    autobuf struct buf pending = {0};
    uint32_t checksum = htobe32(adler32(content));
    output_printf(out, "literal %td\n", content.end - content.start);
    write_bytes(out, &pending, "\x78\x01", 2);
    do {
        size_t left = (size_t)(content.end - content.start);
        uint16_t size = left < BLOCK_MAX ? (uint16_t)left : BLOCK_MAX;
        uint8_t is_last = size == left;
        uint16_t sizes[] = {htole16(size), htole16((uint16_t)~size)};
        write_bytes(out, &pending, &is_last, 1);
        write_bytes(out, &pending, sizes, sizeof sizes);
        write_bytes(out, &pending, content.start, size);
        content.start += size;
    } while (content.start < content.end && out->result >= 0);
    write_bytes(out, &pending, &checksum, sizeof checksum);
    if (pending.length)
        write_line(out, (const uint8_t *)buf_text(&pending), pending.length);
    output_printf(out, "\n");
}

void binary_write_patch(struct output *out, struct span before, struct span after)
{
    output_printf(out, "GIT binary patch\n");
    write_literal(out, after);
    write_literal(out, before);
}
