/* The file that holds one user's knowledge base. */
#pragma once

#include "db/database.h"

/* SQL: whether the column `uri` is what ?1, from kb_resolve(), stands for. '0' follows '/'. */
#define KB_WITHIN                                                                                  \
    " (uri >= ?1 AND uri < iif(substr(?1, -1) = '/', rtrim(?1, '/') || '0', ?1 || char(1))) "

/* Does nothing if `*db` is open already. */
int kb_format_open(const char *path, sqlite3 **db, struct error *err);
