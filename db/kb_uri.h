/* The addresses of the knowledge base: kb://namespace/collection/name, where the name may have
 * slashes of its own. They are taken literally, and each is also a safe relative path. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

#define KB_URI_ROOT     "kb://"
#define KB_URI_RESERVED ".kb-export" /* as a part: an export keeps its own files there */

/* Accepts a document's URI, or the start of one up to any slash. */
int kb_uri_check_scope(const char *uri, struct error *err);
int kb_uri_check_document(const char *uri, struct error *err);
/* For a document that is to be written or exported: it may not have the reserved part. */
int kb_uri_check_portable(const char *uri, struct error *err);
/* Of one that has been checked: whether it has all three parts, and no slash at its end. */
bool kb_uri_is_whole(const char *uri);
/* The scope with a slash at its end, which what lies beneath it starts with. */
char *kb_uri_folder(const char *scope);
