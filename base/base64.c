#include "base/base64.h"

#include <errno.h>
#include <stdint.h>
#include <string.h>

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(struct buf *out, const void *data, size_t length)
{
    const unsigned char *bytes = data;
    for (size_t at = 0; at < length; at += 3) {
        size_t count = length - at < 3 ? length - at : 3;
        uint32_t group = 0;
        for (size_t i = 0; i < count; i++)
            group |= (uint32_t)bytes[at + i] << (16 - 8 * i);
        char quad[] = "====";
        for (size_t i = 0; i <= count; i++)
            quad[i] = alphabet[group >> (18 - 6 * i) & 0x3F];
        buf_add(out, quad, 4);
    }
}

/* The number of bytes in one group of four characters, or 0 if it is not one. */
static size_t decode_quad(const char *quad, char bytes[3])
{
    size_t digits = quad[3] != '=' ? 4 : quad[2] != '=' ? 3 : 2;
    uint32_t group = 0;
    for (size_t i = 0; i < digits; i++) {
        const char *digit = quad[i] ? strchr(alphabet, quad[i]) : NULL;
        if (!digit)
            return 0;
        group |= (uint32_t)(digit - alphabet) << (18 - 6 * i);
    }
    for (size_t i = 0; i < 3; i++)
        bytes[i] = (char)(group >> (16 - 8 * i));
    return digits - 1;
}

int base64_decode(struct buf *out, const char *text, size_t length)
{
    size_t before = out->length;
    for (size_t at = 0; at < length; at += 4) {
        char bytes[3];
        size_t count = length - at >= 4 ? decode_quad(text + at, bytes) : 0;
        if (count == 0 || (count < 3 && at + 4 < length)) {
            buf_truncate(out, before);
            return -EINVAL;
        }
        buf_add(out, bytes, count);
    }
    return 0;
}
