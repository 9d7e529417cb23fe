/* Making documents of files as people save and name them. */
#pragma once

#include "proto/json.h"

/* Appends a file's contents as UTF-8 with plain line ends: from UTF-8, UTF-16 or Windows-1252,
 * which includes Latin-1. Returns false if it is not text. */
bool reading_add_text(struct buf *out, const struct buf *file);
/* `folder`, a URI that ends with a slash, followed by a file's path in a form that URIs allow. */
char *reading_uri(const char *folder, const char *path);
/* An array of the documents that the Markdown links of the one at `uri` lead to. */
struct json *reading_links(const char *uri, const char *text);
