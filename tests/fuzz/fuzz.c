#include "tests/fuzz/fuzz.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/utf8.h"
#include "proto/lines.h"

WRAP(poll);

void (*fuzz_instead_of_waiting)(void);

static struct {
    FILE *usual_out;
    FILE *usual_err;
    char *text;
    size_t length;
} printing;

void fuzz_fail(const char *file, int line, const char *property)
{
    dprintf(STDERR_FILENO, "%s:%d: this does not hold: %s\n", file, line, property);
    abort();
}

void fuzz_choose(const struct fuzz_choice *choices, const char *data, size_t size)
{
    for (; choices->letter; choices++)
        if (data[0] == choices->letter)
            choices->check(data + 1, size - 1);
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

char *fuzz_next_line(struct buf *script)
{
    if (!script->length)
        return NULL;
    const char *end = memchr(buf_text(script), '\n', script->length);
    size_t length = end ? (size_t)(end - buf_text(script)) : script->length;
    char *line = mem_copy(buf_text(script), length);
    buf_consume(script, length + (end != NULL));
    return line;
}

void fuzz_add_lines(struct buf *out, const char *text)
{
    for (; *text; text++)
        buf_add(out, *text == '\t' ? "\n" : text, 1);
}

int fuzz_swap_descriptor(int place, int fd)
{
    int usual = fcntl(place, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    HOLDS(usual >= 0 && dup2(fd, place) == place && close(fd) == 0);
    return usual;
}

int fuzz_new_file(void)
{
    return memfd_create("fuzz", MFD_CLOEXEC);
}

void fuzz_drain_file(int fd, struct buf *out)
{
    HOLDS(lseek(fd, 0, SEEK_SET) == 0);
    while (buf_read(out, fd, 64 * KIB) > 0)
        continue;
    close(fd);
}

int fake_poll(struct pollfd *fds, nfds_t count, int timeout)
{
    if (!fuzz_instead_of_waiting)
        return real_poll(fds, count, timeout);
    int ready;
    /* A wait for one descriptor is a short pause, in the middle of some work. */
    while (!(ready = real_poll(fds, count, 0)) && count > 1)
        fuzz_instead_of_waiting();
    return ready;
}

void fuzz_catch_printing(void)
{
    printing.usual_out = stdout;
    printing.usual_err = stderr;
    HOLDS(stdout = stderr = open_memstream(&printing.text, &printing.length));
}

void fuzz_check_printing(void)
{
    HOLDS(fclose(stdout) == 0);
    stdout = printing.usual_out;
    stderr = printing.usual_err;
    autofree char *text = TAKE(printing.text);
    HOLDS(fuzz_is_utf8(text, printing.length));
    for (size_t at = 0; at < printing.length; at++)
        HOLDS((unsigned char)text[at] >= ' ' || text[at] == '\n' || text[at] == '\t');
}

void fuzz_add_blocks(struct buf *out, const char *data, size_t size, size_t piece)
{
    for (size_t at = 0; at < size; at += piece) {
        lines_begin_block(out, fuzz_piece(size, at, piece));
        buf_add(out, data + at, fuzz_piece(size, at, piece));
    }
    buf_add_text(out, "{\"id\":1,\"result\":{}}\n");
}

size_t fuzz_count_descriptors(void)
{
    size_t count = 0;
    DIR *listing = opendir("/proc/self/fd");
    HOLDS(listing);
    while (readdir(listing))
        count++;
    closedir(listing);
    return count;
}

bool fuzz_mentions(const char *data, size_t size, const char *word)
{
    return memmem(data, size, word, strlen(word)) != NULL;
}

bool fuzz_is_utf8(const char *text, size_t length)
{
    return utf8_valid_length(text, length) == length;
}

bool fuzz_same(const struct buf *buf, const char *data, size_t size)
{
    return buf->length == size && memcmp(buf_text(buf), data, size) == 0;
}
