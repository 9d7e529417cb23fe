/* The file that holds one user's knowledge base. */
#pragma once

#include "db/database.h"

/* SQL: whether the column `uri` is the scope in ?1, or lies beneath it. '0' follows '/'. */
#define KB_WITHIN                                                                                  \
    " (uri >= rtrim(?1, '/') AND uri < rtrim(?1, '/') || '0' AND"                                  \
    "  (uri = ?1 OR uri > rtrim(?1, '/') || '/')) "

/* Does nothing if `*db` is open already. */
int kb_format_open(const char *path, sqlite3 **db, struct error *err);
