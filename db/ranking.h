/* Keyword search with FTS5: what tables and queries have to agree on. Rank by bm25(). */
#pragma once

#include <stddef.h>

/* The option for CREATE VIRTUAL TABLE. A released table keeps it, so it may never change. */
#define RANKING_TOKENIZER "tokenize = 'porter unicode61 remove_diacritics 2'"

/* A MATCH expression for any of the telling words of `text`, which may hold anything; or NULL if it
 * has no words. The caller frees it. */
char *ranking_expression(const char *text);
/* `name`, followed by its words if it is in camel case, so that either form can be found. */
char *ranking_spell_out(const char *name);
