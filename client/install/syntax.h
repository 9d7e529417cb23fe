/* Reads, sets and removes one server's entry in a client's config by splicing the text, so that
 * every other byte stays as it is. An edit that splicing cannot make fails, with the reason. */
#pragma once

#include "proto/json.h"

struct address {
    const char *section; /* "mcpServers" */
    const char *name;
};

/* The text has no NUL in it. `set` and `remove` are for a text that `read` has accepted. */
struct syntax {
    /* *entry is NULL if there is none. Of its members, at least command and args are given. */
    int (*read)(const char *text, struct address address, struct json **entry, struct error *err);
    /* Sets one member, a string or an array of strings, and makes the entry if need be. */
    int (*set)(struct buf *text, struct address address, const struct json *member,
               struct error *err);
    /* The entry must exist. */
    void (*remove)(struct buf *text, struct address address);
};

extern const struct syntax jsonc_syntax; /* JSON, with or without comments and trailing commas */
extern const struct syntax toml_syntax;

/* Puts `with` in place of the bytes from `start` to `end`, which point into `text`. */
void syntax_splice(struct buf *text, const char *start, const char *end, const char *with);
/* A string or an array of strings, in the form that JSON and TOML share. */
void syntax_add_value(struct buf *out, const struct json *value);
const char *syntax_after_bom(const char *text);
/* The line ending that `text` uses. */
const char *syntax_newline(const char *text);
/* Reports an error with the line number of `at`. Returns -EBADMSG. */
int syntax_fault(const char *text, const char *at, const char *what, struct error *err);
