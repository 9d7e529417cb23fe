/* Properties that must hold of any input to our parsers.
 *
 * `./bootstrap fuzz` searches for an input that breaks one, and tests/unit/test_properties.c tries
 * a fixed few thousand. Both start from the files in seeds/TARGET/, where findings are kept too.
 * A target starts no process, and neither looks up a name nor makes a connection. */
#pragma once

#include <string.h>

#include "proto/json.h"

/* Aborts if a property fails. The input is followed by a NUL, and may hold others. */
typedef void fuzz_target(const char *data, size_t size);

fuzz_target fuzz_config, fuzz_events, fuzz_frames, fuzz_guest, fuzz_hosts, fuzz_install, fuzz_json,
    fuzz_services, fuzz_text;

#define HOLDS(property) ((property) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #property))

_Noreturn void fuzz_fail(const char *file, int line, const char *property);

/* Reads `data`, which arrives `piece` bytes at a time, and writes down all that came of it. */
typedef void fuzz_reader(const char *data, size_t size, size_t piece, struct buf *transcript);

/* The transcript is the same however the stream is cut. */
void fuzz_check_pieces(fuzz_reader *read, const char *data, size_t size);
/* It is written as one line of UTF-8, which reads back as the same value. */
void fuzz_check_round_trip(const struct json *value);

bool fuzz_is_utf8(const char *text, size_t length);
bool fuzz_same(const struct buf *buf, const char *data, size_t size);

/* The size of the piece that starts at `at`. */
static inline size_t fuzz_piece(size_t size, size_t at, size_t piece)
{
    return size - at < piece ? size - at : piece;
}
