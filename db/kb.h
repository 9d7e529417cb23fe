/* The documents of a knowledge base, and their history. Everything here may block.
 *
 * URIs have been checked, and scopes come from kb_resolve(). The functions that change something
 * are called between database_begin() and kb_conclude(). Those with a `json` give the caller JSON
 * text.
 */
#pragma once

#include "db/database.h"

#define KB_CONTENT_MAX (8 * MIB)

struct kb_document {
    const char *uri;
    const char *content;
    /* JSON: an object, and an array of URIs. NULL keeps what the document has. */
    const char *metadata;
    const char *links;
    bool links_from_content; /* then changed links alone add no version */
    /* The file that the content is from. With NULL, only the same content keeps its source. */
    const char *source;
};

struct kb_outcome {
    int64_t version;
    bool changed;  /* false if it was the same, and no version was added */
    bool replaced; /* a version that was current */
};

enum kb_listing {
    KB_LIST_BRIEF, /* uri, bytes, version, written_at; or if there are many, uri and documents */
    KB_LIST_ALL,
    KB_LIST_DELETED,
    KB_LIST_VERSIONS, /* of one document, newest first, with "current" too */
};

/* Resolves a URI to one document, or to a scope with a slash at its end. It is a document if it has
 * versions, deleted or not, or if it is a complete URI with nothing beneath it. */
int kb_resolve(sqlite3 *db, const char *uri, char **scope, struct error *err);

/* As database_conclude(), but fails with -EDQUOT past `most` bytes; 0 is no limit. */
int kb_conclude(sqlite3 *db, int result, uint64_t most, struct error *err);

int kb_write(sqlite3 *db, const struct kb_document *document, struct kb_outcome *outcome,
             struct error *err);
/* As kb_write(), but unless `replace` is set, fails with -EEXIST and writes nothing if that would
 * change a document whose text is not from the same source. A document that has the same text and
 * no source gets this one. */
int kb_import(sqlite3 *db, const struct kb_document *document, bool replace,
              struct kb_outcome *outcome, struct error *err);
/* Writes an earlier version again. Version 0 is the last one that is not current. */
int kb_restore(sqlite3 *db, const char *uri, int64_t version, struct kb_outcome *outcome,
               struct error *err);
/* Fails with -ENOENT if there is no such document. Its versions stay. */
int kb_delete(sqlite3 *db, const char *uri, int64_t *version, struct error *err);
/* Erases the versions in the scope that are not current. It needs no transaction. */
int kb_purge(sqlite3 *db, const char *scope, int64_t *count, struct error *err);

/* An object: uri, version, current, written_at, metadata, links, linked_from and content. Version
 * 0 is the current one. Fails with -ENOENT, in words that say what there is. */
int kb_read(sqlite3 *db, const char *uri, int64_t version, char **json, struct error *err);
/* An array of at most `most` rows, from those whose URI sorts after `after`. */
int kb_list(sqlite3 *db, enum kb_listing listing, const char *scope, const char *after,
            int64_t most, char **json, struct error *err);
/* An object: documents, versions, passages and bytes. */
int kb_count(sqlite3 *db, char **json, struct error *err);
