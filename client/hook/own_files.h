/* The files that a client needs beside the hook in its settings. They are wholly sandboxd's. */
#pragma once

#include "client/hook/dialects.h"

/* An object with each file's text, under its name as dialects_path() takes it. `line` is the
 * hook, and `program` is what it runs; the names depend on neither. The caller frees it. */
struct json *own_files_list(const struct dialect *dialect, const char *program, const char *line);
