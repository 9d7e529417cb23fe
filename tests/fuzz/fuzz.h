/* Properties that must hold of any input to our parsers.
 *
 * `./bootstrap fuzz` searches for an input that breaks one, and tests/unit/test_properties.c tries
 * a fixed few thousand. Both start from the files in seeds/TARGET/, where findings are kept too.
 * A target starts no process and looks up no name. It writes and connects only in fuzz_folder(). */
#pragma once

#include <string.h>

#include "proto/json.h"

/* Aborts if a property fails. The input is followed by a NUL, and may hold others. */
typedef void fuzz_target(const char *data, size_t size);

/* clang-format off */
#define FUZZ_TARGETS(X) \
    X(config) X(copy) X(embeddings) X(engines) X(events) X(executor) X(files) X(forward) \
    X(frames) X(guest) X(helpers) X(history) X(hosts) X(inner) X(install) X(json) X(mounts) \
    X(output) X(protect) X(proxy) X(relay) X(services) X(socket) X(text) X(worktree)
/* clang-format on */

#define FUZZ_DECLARE(name) fuzz_target fuzz_##name;
FUZZ_TARGETS(FUZZ_DECLARE)

struct fuzz_choice {
    char letter;
    fuzz_target *check;
};

/* Gives the input to the check that its first byte names, without that byte. A zeroed choice ends
 * the list. */
void fuzz_choose(const struct fuzz_choice *choices, const char *data, size_t size);

/* Declares fake_NAME, which calls now go to, and real_NAME. meson.build must list the name. */
#define WRAP(name)                                                                                 \
    extern __typeof__(name) real_##name __asm__("__real_" #name);                                  \
    extern __typeof__(name) fake_##name __asm__("__wrap_" #name)

#define HOLDS(property) ((property) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #property))

_Noreturn void fuzz_fail(const char *file, int line, const char *property);

/* Reads `data`, which arrives `piece` bytes at a time, and writes down all that came of it. */
typedef void fuzz_reader(const char *data, size_t size, size_t piece, struct buf *transcript);

/* The transcript is the same however the stream is cut. */
void fuzz_check_pieces(fuzz_reader *read, const char *data, size_t size);
/* It is written as one line of UTF-8, which reads back as the same value. */
void fuzz_check_round_trip(const struct json *value);

/* Takes the next line of a script, up to any NUL in it. Returns NULL at the end. */
char *fuzz_next_line(struct buf *script);
/* Appends the text with a newline for each tab. */
void fuzz_add_lines(struct buf *out, const char *text);
/* Puts `fd`, which it takes over, at `place`. Returns what was there, for the same call. */
int fuzz_swap_descriptor(int place, int fd);
/* An empty file in memory, and what has been written to one. The second closes it. */
int fuzz_new_file(void);
void fuzz_drain_file(int fd, struct buf *out);
/* If set, it is called in place of a wait in poll(), to make something happen. */
extern void (*fuzz_instead_of_waiting)(void);
/* If set, it is called in place of realpath(). */
extern char *(*fuzz_instead_of_resolving)(const char *path);
/* For that: nothing exists outside fuzz_folder(). */
char *fuzz_resolve_inside(const char *path);

/* What is printed between these two has nothing that a terminal would act on. */
void fuzz_catch_printing(void);
void fuzz_check_printing(void);

/* Appends the data as the daemon passes a guest's bytes to sandboxctl, and then the call's result.
 */
void fuzz_add_blocks(struct buf *out, const char *data, size_t size, size_t piece);

/* A private folder, which is made at its first use. */
const char *fuzz_folder(void);
void fuzz_put_file(const char *name, const char *data, size_t size);
void fuzz_empty_folder(void);
void fuzz_remove_folder(void);
/* Empties it, silences the log, and leaves only variables that name paths in it. */
void fuzz_start_afresh(void);
void fuzz_set_path(const char *variable, const char *name);

size_t fuzz_count_descriptors(void);
bool fuzz_mentions(const char *data, size_t size, const char *word);
bool fuzz_is_utf8(const char *text, size_t length);
bool fuzz_same(const struct buf *buf, const char *data, size_t size);

/* The size of the piece that starts at `at`. */
static inline size_t fuzz_piece(size_t size, size_t at, size_t piece)
{
    return size - at < piece ? size - at : piece;
}
