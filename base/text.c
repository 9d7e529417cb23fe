#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <sys/random.h>

#include "base/utf8.h"

#define WORD_MAX 64

bool text_equal(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

bool text_is_among(const char *word, const char *words)
{
    autofree char *spaced = mem_printf(" %s ", word);
    return strstr(words, spaced) != NULL;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* Levenshtein distance between the first WORD_MAX bytes of each, ignoring case. */
static size_t distance(const char *a, const char *b)
{
    size_t row[WORD_MAX + 1];
    size_t width = strnlen(b, WORD_MAX);
    for (size_t j = 0; j <= WORD_MAX; j++)
        row[j] = j;
    for (size_t i = 0; i < WORD_MAX && a[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= width; j++) {
            bool differ = tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]);
            size_t best = smaller(diagonal + differ, smaller(row[j], row[j - 1]) + 1);
            diagonal = row[j];
            row[j] = best;
        }
    }
    return row[width];
}

void text_nearest_offer(struct text_nearest *nearest, const char *candidate)
{
    /* An abbreviation ("mem") ranks between one typo and two. */
    size_t score = 2 * distance(nearest->typed, candidate);
    if (strlen(nearest->typed) >= 3 && text_after(candidate, nearest->typed))
        score = smaller(score, 3);
    if (!nearest->best || score < nearest->distance) {
        nearest->best = candidate;
        nearest->distance = score;
    }
}

static bool is_active(uint32_t c)
{
    return c < 0x20 || (c >= 0x7F && c <= 0x9F) || (c >= 0x2028 && c <= 0x202E) ||
           (c >= 0x2066 && c <= 0x2069);
}

void text_add_inert(struct buf *out, const char *text, size_t length, bool multiline)
{
    for (size_t at = 0; at < length;) {
        uint32_t c = (unsigned char)text[at];
        size_t size = utf8_decode(text + at, length - at, &c);
        bool layout = c == '\n' || c == '\t';
        if (size && (!is_active(c) || (multiline && layout)))
            buf_add(out, text + at, size);
        else if (layout)
            buf_add_text(out, c == '\n' ? "\\n" : "\\t");
        else
            buf_printf(out, c > 0xFF ? "\\u%04x" : "\\x%02x", (unsigned)c);
        at += size ? size : 1;
    }
}

char *text_without_nuls(const char *text, size_t length)
{
    char *copy = mem_copy(text, length);
    for (char *nul = copy; (nul = memchr(nul, '\0', length - (size_t)(nul - copy)));)
        *nul = ' ';
    return copy;
}

void text_add_random(struct buf *out, size_t bytes)
{
    unsigned char random[256];
    if (bytes > sizeof random || getentropy(random, bytes) < 0)
        abort();
    for (size_t i = 0; i < bytes; i++)
        buf_printf(out, "%02x", random[i]);
}

char *text_digest(const char *text)
{
    uint64_t hash = 0xCBF29CE484222325; /* FNV-1a */
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 0x100000001B3;
    return mem_printf("%016" PRIx64, hash);
}
