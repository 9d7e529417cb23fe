/* The syntax of HTTP's header lines, each of which is "Name: value". */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* How many characters at the start of `text` may be in a name. */
size_t http_field_name_length(const char *text);
/* Whether it has no control characters but tabs. */
bool http_field_is_value(const char *text);
/* The value in a line, or NULL if the line is not valid. */
const char *http_field_value(const char *line);

/* Whether the name at the start of `line` is one of `names`, which are in lower case with a space
 * between them. One that ends in "*" is a prefix. An underscore counts as a hyphen, as in CGI. */
bool http_field_is(const char *line, const char *names);
/* Whether it describes one connection, or how a message is framed on it. */
bool http_field_is_of_connection(const char *line);
bool http_field_same_name(const char *line, const char *other);
