/* libFuzzer changes bytes, which mostly breaks a script's JSON. So half of the changes move whole
 * lines, or put another value in the place of one. */
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

struct part {
    size_t start;
    size_t end;
};

static const char *const odd_values[] = {
    "null",
    "true",
    "false",
    "0",
    "1",
    "2",
    "3",
    "-1",
    "0.5",
    "65536",
    "4294967297",
    "1e308",
    "1e999",
    "-1e999",
    "1e-999",
    "9223372036854775807",
    "-9223372036854775808",
    "\"\"",
    "\"\\u0000\"",
    "\"a\\r\\nb\"",
    "\"../a\"",
    "\"%s%n\"",
    "\"\\ud800\"",
    "\"é`é\"",
    "[]",
    "[null]",
    "[\"\"]",
    "[[1]]",
    "{}",
    "{\"\":null}",
};

static struct part line_around(const char *text, size_t size, size_t at)
{
    const char *before = memrchr(text, '\n', at);
    const char *after = memchr(text + at, '\n', size - at);
    return (struct part){before ? (size_t)(before + 1 - text) : 0,
                         after ? (size_t)(after + 1 - text) : size};
}

/* The first value of a member from `at` on. It is empty if there is none. */
static struct part value_after(const char *text, size_t size, size_t at)
{
    const char *colon = memmem(text + at, size - at, "\":", 2);
    struct part value = {colon ? (size_t)(colon + 2 - text) : size};
    bool is_quoted = false;
    int depth = 0;
    for (at = value.start; at < size && text[at] != '\n'; at++) {
        if (is_quoted && text[at] == '\\' && at + 1 < size)
            at++;
        else if (text[at] == '"')
            is_quoted = !is_quoted;
        else if (!is_quoted && depth == 0 && strchr(",]}", text[at]))
            break;
        else if (!is_quoted)
            depth += (text[at] == '[' || text[at] == '{') - (text[at] == ']' || text[at] == '}');
    }
    value.end = at;
    return value;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
    if (size == 0 || rand_r(&seed) % 2)
        return LLVMFuzzerMutate(data, size, most);
    const char *text = (const char *)data;
    int way = rand_r(&seed) % 6;
    struct part (*find)(const char *, size_t, size_t) = way < 3 ? line_around : value_after;
    struct part old = find(text, size, (size_t)rand_r(&seed) % size);
    struct part other = find(text, size, (size_t)rand_r(&seed) % size);
    if (way >= 3 && old.start == size)
        return LLVMFuzzerMutate(data, size, most);

    autobuf struct buf out = {0};
    buf_add(&out, text, old.start);
    if (way > 3)
        buf_add_text(&out, odd_values[(size_t)rand_r(&seed) % COUNT_OF(odd_values)]);
    else if (way > 0)
        buf_add(&out, text + other.start, other.end - other.start);
    size_t rest = way == 1 || way == 2 ? old.start : old.end;
    buf_add(&out, text + rest, size - rest);
    buf_truncate(&out, most);
    memcpy(data, buf_text(&out), out.length);
    return out.length;
}
