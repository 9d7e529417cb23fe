/* What Gemini CLI needs beside the hook. In a folder that its user has not trusted, it skips the
 * hooks of its settings, but not those of an extension. So an extension has the same hook. Where
 * both are loaded, it runs one. */
#pragma once

#include "proto/json.h"

/* Adds the extension's files for the hook `line`, as own_files_list() gives them. */
void gemini_add_extension(struct json *files, const char *line);
/* Fails if a setting that applies in the current folder turns the hook or the extension off. */
int gemini_check(const char *line, struct error *err);
