#include "client/diff/binary.h"

#define ZLIB_CONST
#include <nettle/sha1.h>
#include <string.h>
#include <zlib.h>

#define LINE_BYTES 52
#define INPUT_STEP MIB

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

static void write_literal(struct output *out, struct span content)
{
    uint8_t packed[LINE_BYTES * 256];
    z_stream stream = {
        .next_in = (const Bytef *)content.start, .next_out = packed, .avail_out = sizeof packed};
    if (deflateInit(&stream, Z_BEST_SPEED) != Z_OK)
        abort(); /* out of memory */
    output_printf(out, "literal %td\n", content.end - content.start);
    for (bool done = false; !done && out->result >= 0;) {
        size_t left = (size_t)(content.end - (const char *)stream.next_in);
        stream.avail_in = (uInt)(left > INPUT_STEP ? INPUT_STEP : left);
        done = deflate(&stream, left > INPUT_STEP ? Z_NO_FLUSH : Z_FINISH) == Z_STREAM_END;
        if (stream.avail_out && !done)
            continue;
        size_t length = sizeof packed - stream.avail_out;
        for (size_t at = 0; at < length; at += LINE_BYTES)
            write_line(out, packed + at, length - at < LINE_BYTES ? length - at : LINE_BYTES);
        stream.next_out = packed;
        stream.avail_out = sizeof packed;
    }
    deflateEnd(&stream);
    output_printf(out, "\n");
}

void binary_write_patch(struct output *out, struct span before, struct span after)
{
    output_printf(out, "GIT binary patch\n");
    write_literal(out, after);
    write_literal(out, before);
}
