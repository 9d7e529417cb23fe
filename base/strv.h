/* A NULL-terminated array of owned strings, as execve(2) takes. A zeroed struct is empty. */
#pragma once

#include <stdbool.h>

#include "base/mem.h"

struct strv {
    char **items;
    size_t count;
};

#define autostrv CLEANUP(strv_free)

#define STRV_FOREACH(item, strv)                                                                   \
    for (char *const *at_ = (strv)->items, *item; at_ && (item = *at_); at_++) /* NOLINT */

/* Appends a copy of each argument. */
#define STRV_ADD(strv, ...) strv_add_all(strv, (const char *const[]){__VA_ARGS__, NULL})

void strv_add_all(struct strv *strv, const char *const *texts);
void strv_extend(struct strv *strv, const struct strv *more);
void strv_printf(struct strv *strv, const char *format, ...) PRINTF(2, 3);
/* Appends the non-empty pieces of `text` between any of `separators`. */
void strv_split(struct strv *strv, const char *text, const char *separators);
bool strv_contains(const struct strv *strv, const char *text);
char *strv_join(const struct strv *strv, const char *separator);
void strv_free(struct strv *strv);
