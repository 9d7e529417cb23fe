/* The methods behind `sandboxctl workspace`. */
#pragma once

#include "daemon/workspace/registry.h"

struct workspace_listing;

/* `rows` is NULL if there is an `error`. */
typedef void workspaces_listed(void *context, const struct json *rows, const char *error);

/* Measures the kept workspaces of `uid`, or everyone's if that is negative. */
struct workspace_listing *control_workspaces_list(const struct registry *registry, int64_t uid,
                                                  workspaces_listed *done, void *context,
                                                  struct error *err);
/* NULL is allowed. */
void control_workspaces_free(struct workspace_listing *listing);

/* Does the "action" of `params` to the one that has its "name", and its "profile" if that is given.
 * Returns that workspace's row. `by` is the uid that asked. */
struct json *control_workspaces_act(struct registry *registry, uid_t uid, uid_t by,
                                    const struct json *params, struct error *err);
