/* Searching a knowledge base's passages. It blocks. */
#pragma once

#include "db/kb_vectors.h"

struct kb_search {
    const char *text;
    const struct kb_vectors *meaning; /* of `text`; NULL to go by its words alone */
    const char *scope;
    size_t limit;
    /* Then up to `limit` more follow: the best passage of each document that a hit links to. */
    bool follow_links;
};

/* Gives the caller a JSON array of objects: uri, line, snippet, and score or linked_from. */
int kb_search(sqlite3 *db, const struct kb_search *search, char **json, struct error *err);
