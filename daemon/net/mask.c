#include "daemon/net/mask.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "base/base64.h"
#include "daemon/net/escape.h"

#define WRAP_AFTER  4  /* characters of a needle, before a line break may come in it */
#define WRAPPED_MIN 16 /* characters of base64, at the end of a line that the next may continue */
#define NULS_MAX    3  /* after a character, as in UTF-32 */
#define WIDTH_MAX   32 /* bytes for each character of a match, on average, with escapes and NULs */
#define REACH_MIN   (4 * KIB)

#define NO_MATCH 0

/* One spelling of a secret. */
struct needle {
    char *text; /* folded */
    bool may_wrap;
};

struct mask {
    struct needle *needles;
    size_t count;
    bool may_start[UCHAR_MAX + 1];
    size_t reach; /* no match is longer; a power of two, so as not to tell a secret's length */
    struct buf held;
    size_t covered; /* bytes at the front of `held` that belong to a match */
};

/* Makes equal the two cases, the two alphabets of base64, and a space and its "+" in a form. */
static int fold(int c)
{
    if (c >= 'A' && c <= 'Z')
        return c - 'A' + 'a';
    return c == '-' || c == ' ' ? '+' : c == '_' ? '/' : c;
}

static void add_needle(struct mask *mask, const char *text, size_t length, bool may_wrap)
{
    char *folded = mem_copy(text, length);
    for (char *at = folded; *at; at++)
        *at = (char)fold((unsigned char)*at);
    for (int c = 0; c <= UCHAR_MAX; c++)
        mask->may_start[c] |= fold(c) == (unsigned char)*folded || escape_may_start(c);
    while (mask->reach < length * WIDTH_MAX)
        mask->reach *= 2;
    mask->needles = mem_resize(mask->needles, mask->count + 1, sizeof *mask->needles);
    mask->needles[mask->count++] = (struct needle){folded, may_wrap};
}

/* The characters that depend on the secret alone, when `offset` other bytes come before it. */
static void add_base64(struct mask *mask, const char *secret, size_t offset)
{
    autofree char *shifted = mem_printf("%*s%s", (int)offset, "", secret);
    autobuf struct buf encoded = {0};
    base64_encode(&encoded, shifted, strlen(shifted));
    buf_truncate(&encoded, strlen(shifted) * 8 / 6);
    buf_consume(&encoded, (offset * 8 + 5) / 6);
    add_needle(mask, buf_text(&encoded), encoded.length, true);
    if (encoded.length >= (size_t)3 * WRAP_AFTER)
        add_needle(mask, buf_text(&encoded) + WRAP_AFTER, encoded.length - WRAP_AFTER, true);
}

static void add_secret(struct mask *mask, const char *secret)
{
    autobuf struct buf hex = {0};
    for (const char *at = secret; *at; at++)
        buf_printf(&hex, "%02x", (unsigned char)*at);
    add_needle(mask, secret, strlen(secret), false);
    add_needle(mask, buf_text(&hex), hex.length, true);
    for (size_t offset = 0; offset < 3; offset++)
        add_base64(mask, secret, offset);
}

struct mask *mask_new(const struct strv *secrets)
{
    struct mask *mask = mem_alloc(sizeof *mask);
    mask->reach = REACH_MIN;
    STRV_FOREACH (secret, secrets)
        if (strlen(secret) >= MASK_SECRET_MIN)
            add_secret(mask, secret);
    return mask;
}

void mask_free(struct mask *mask)
{
    if (!mask)
        return;
    for (size_t i = 0; i < mask->count; i++)
        free(mask->needles[i].text);
    free(mask->needles);
    buf_free(&mask->held);
    free(mask);
}

struct search {
    const struct needle *needle;
    const char *text;
    size_t length;
};

/* Whether `c` may stand between two characters of the needle, after `run` others like it. */
static bool is_filler(const struct needle *needle, size_t matched, int c, int previous, size_t run)
{
    if (c == '\0')
        return matched > 0 && run < NULS_MAX;
    return needle->may_wrap && matched >= WRAP_AFTER &&
           ((run == 0 && (c == '\r' || c == '\n')) || (run == 1 && previous == '\r' && c == '\n'));
}

/* Where the match ends, given that `matched` characters of the needle end at `at`. */
static size_t match(const struct search *search, size_t matched, size_t at)
{
    const char *wanted = search->needle->text;
    int previous = 0;
    for (size_t fillers = 0; wanted[matched];) {
        if (at == search->length)
            return NO_MATCH;
        int next = (unsigned char)wanted[matched];
        int c = (unsigned char)search->text[at];
        size_t width = 1;
        if (escape_may_start(c)) {
            size_t end = c == next ? match(search, matched + 1, at + 1) : NO_MATCH;
            if (end != NO_MATCH)
                return end;
            width = escape_read(search->text + at, search->length - at, next, &c);
            if (width == 0)
                return NO_MATCH;
        }
        if (fold(c) == next) {
            matched++;
            fillers = 0;
        } else if (!is_filler(search->needle, matched, c, previous, fillers++)) {
            return NO_MATCH;
        }
        previous = c;
        at += width;
    }
    return at;
}

static size_t longest_match(const struct mask *mask, const char *text, size_t length)
{
    size_t longest = NO_MATCH;
    int first = (unsigned char)*text;
    int unescaped = first;
    if (escape_may_start(first))
        escape_read(text, length, -1, &unescaped);
    for (const struct needle *needle = mask->needles; needle < mask->needles + mask->count;
         needle++) {
        int wanted = (unsigned char)*needle->text;
        if (fold(unescaped) != wanted && !escape_may_start(wanted))
            continue;
        size_t end = match(&(struct search){needle, text, length}, 0, 0);
        longest = end > longest ? end : longest;
    }
    return longest;
}

/* Passes on the first `count` bytes. Matches may overlap, so the search goes on inside one. */
static void release(struct mask *mask, struct buf *out, size_t count)
{
    const char *text = buf_text(&mask->held);
    size_t length = mask->held.length;
    size_t copied = 0;
    for (size_t at = 0; at < count; at++) {
        if (mask->may_start[(unsigned char)text[at]]) {
            size_t found = longest_match(mask, text + at, MIN(length - at, mask->reach));
            mask->covered = found > mask->covered ? found : mask->covered;
        }
        if (mask->covered) {
            buf_add(out, text + copied, at - copied);
            buf_add_char(out, text[at] ? '*' : '\0');
            copied = at + 1;
            mask->covered--;
        }
    }
    buf_add(out, text + copied, count - copied);
    buf_consume(&mask->held, count);
}

/* Whether it is a control character that a header's value cannot have, in any encoding. */
static bool is_break(char c)
{
    return (unsigned char)c < ' ' && c != '\0' && c != '\t';
}

/* Whether the break that ends `held` may be one within base64 or hexadecimal. */
static bool may_be_wrapped(const struct buf *held)
{
    const char *text = buf_text(held);
    size_t end = held->length;
    end -= text[end - 1] == '\n';
    end -= end && text[end - 1] == '\r';
    if (end < WRAPPED_MIN)
        return false;
    for (const char *at = text + end - WRAPPED_MIN; at < text + end; at++)
        if (!isalnum((unsigned char)*at) && !(*at && strchr("+/-_%", *at)))
            return false;
    return true;
}

void mask_add(struct mask *mask, struct buf *out, const char *data, size_t length)
{
    if (!mask->count) {
        buf_add(out, data, length);
        return;
    }
    size_t taken = 0;
    for (size_t at = 0; at < length; at++) {
        if (!is_break(data[at]))
            continue;
        buf_add(&mask->held, data + taken, at + 1 - taken);
        taken = at + 1;
        if (!may_be_wrapped(&mask->held))
            mask_end(mask, out);
    }
    buf_add(&mask->held, data + taken, length - taken);
    if (mask->held.length > mask->reach)
        release(mask, out, mask->held.length - mask->reach);
}

void mask_end(struct mask *mask, struct buf *out)
{
    release(mask, out, mask->held.length);
}
