/* Recognising files that hold private keys or credentials, which agents must not get to search. */
#pragma once

#include <stdbool.h>

/* `name` has no slash. */
bool key_files_match_name(const char *name);
/* A text that only mentions a key's header does not match. */
bool key_files_match_text(const char *text);
