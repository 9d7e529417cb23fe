#include "tests/fuzz/fuzz.h"

#include <stdio.h>

#include "base/utf8.h"

void fuzz_fail(const char *file, int line, const char *property)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, property);
    abort();
}

void fuzz_check_pieces(fuzz_reader *read, const char *data, size_t size)
{
    const size_t pieces[] = {1, 2 + size % 29};
    autobuf struct buf whole = {0};
    read(data, size, size, &whole);
    for (size_t i = 0; i < COUNT_OF(pieces); i++) {
        autobuf struct buf cut = {0};
        read(data, size, pieces[i], &cut);
        HOLDS(fuzz_same(&cut, buf_text(&whole), whole.length));
    }
}

void fuzz_check_round_trip(const struct json *value)
{
    autofree char *text = json_text(value);
    autojson struct json *back = NULL;
    HOLDS(fuzz_is_utf8(text, strlen(text)) && !strpbrk(text, "\r\n\x1B"));
    HOLDS(json_parse(text, strlen(text), &back, NULL) == 0);
    HOLDS(json_equal(back, value));
}

bool fuzz_is_utf8(const char *text, size_t length)
{
    return utf8_valid_length(text, length) == length;
}

bool fuzz_same(const struct buf *buf, const char *data, size_t size)
{
    return buf->length == size && memcmp(buf_text(buf), data, size) == 0;
}
