/* The diff of the runs that a filter matches, as rows of JSON, which can cross the daemon's socket.
 *
 * The options are:
 *   cwd      chooses among several folders
 *   binary   true to include the contents of binary files
 *   stat     true for a row about each path, and no patch
 *   excerpt  about how many bytes of the patch are wanted, with well-known secrets redacted
 *
 * A row has one of:
 *   patch    the next piece, in base64
 *   path     quoted, with the change's "kind", the lines "added" and "removed", and maybe a "note"
 *   warning  a sentence for the user */
#pragma once

#include "db/audit_query.h"
#include "proto/json.h"

/* A negative result ends the query. */
typedef int diff_visitor(void *context, const struct json *row);

int diff_query(sqlite3 *db, const struct audit_filter *filter, const struct json *options,
               diff_visitor *visit, void *context, struct error *err);
