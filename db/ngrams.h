/* Search terms for scripts that put no spaces between words: Chinese, Japanese, Thai and their
 * like, and Korean, which joins particles to its words.
 *
 * A text is indexed by each such character and each pair of neighbours. A query is its pairs, and
 * the characters that stand alone. All other words are as FTS5's unicode61 tokenizer has them. */
#pragma once

#include <sqlite3.h>

#include "base/strv.h"

/* The option for CREATE VIRTUAL TABLE. Changing how it splits text needs a migration. */
#define NGRAMS_TOKENIZER "tokenize = 'porter ngrams remove_diacritics 2'"

/* Gives a connection the tokenizer. Returns an SQLite code. */
int ngrams_install(fts5_api *api);
/* Adds the terms of a query, from the words that an instance of unicode61 finds in it. */
void ngrams_split_query(const fts5_tokenizer *unicode61, Fts5Tokenizer *instance, const char *query,
                        struct strv *terms);
