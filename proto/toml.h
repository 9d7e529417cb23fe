/* Enough of TOML to tell where each statement starts and ends, and which table it is in. */
#pragma once

#include "base/strv.h"
#include "proto/json.h"

#define TOML_BARE_KEY "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-"

/* The statement last read: a [header], or a key and its value. */
struct toml_reader {
    const char *at;    /* the line after it */
    const char *line;  /* its first */
    const char *value; /* NULL for a header */
    const char *value_end;
    bool has_comment; /* inside the value */
    bool is_array_of_tables;
    bool failed;
    struct strv table; /* the latest header's keys */
    struct strv path;  /* those, and the statement's own */
};

#define autotoml CLEANUP(toml_reader_free)

/* False at the end of the text, and at a syntax error. */
bool toml_read(struct toml_reader *reader);
/* A string or an array of strings; null for anything else. */
struct json *toml_decode(const char *at);
void toml_reader_free(struct toml_reader *reader);
