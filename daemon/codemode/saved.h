/* Functions that save_tool() carries from one session into others. To the daemon they are text. */
#pragma once

#include "daemon/codemode/task.h"
#include "db/saved_tools.h"

/* Takes "name" and "source". It is a child call of the run, named save_tool. */
task_operation saved_add;
/* Answers with the rows of saved_tools_list() for the session's user and profile. */
task_operation saved_load;

struct saved_query;

/* `rows` is NULL if `error` is not. The query is freed when this returns. */
typedef void saved_found(void *context, const struct json *rows, const char *error);

/* Finds the functions that match `key`, which is copied, and with `remove` removes them. */
struct saved_query *saved_find(struct codemode *codemode, const struct saved_tools_key *key,
                               bool remove, saved_found *found, void *context);
/* The callback will not be called. NULL is allowed. */
void saved_cancel(struct saved_query *query);
