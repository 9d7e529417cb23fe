/* Converts a file's text, name and links to those of a document. */
#pragma once

#include "proto/json.h"

/* Appends a file's contents as UTF-8 with plain line ends. They are in the encoding that their byte
 * order mark declares, else in `encoding`, or if that is NULL in UTF-8. Returns -ENODATA, with no
 * words in `err`, for a binary file. */
int reading_add_text(struct buf *out, const struct buf *file, const char *encoding,
                     struct error *err);
/* `folder`, a URI that ends with a slash, followed by a file's path in a form that URIs allow. */
char *reading_uri(const char *folder, const char *path);
/* An array of the documents that the Markdown links of the one at `uri` lead to. */
struct json *reading_links(const char *uri, const char *text);
