/* A server's tools, gathered from the pages of tools/list. A zeroed struct is empty. */
#pragma once

#include "proto/json.h"

#define TOOL_LIST_NAME_MAX 256

struct tool_list {
    struct json *tools; /* each as the server gave it, with an "alias" added; NULL before a page */
    double lifetime;    /* seconds for which it may be cached; 0 if the server does not say */

    /* Private. */
    struct json *switched_off; /* each with its "name", "alias" and "reason" */
    struct strv names;
    struct strv aliases;
    size_t pages;
    size_t bytes;
};

/* Leaves out tools that cannot be called, and those that the filter switches off. `mirrored` says
 * that arguments go into HTTP headers. */
int tool_list_add_page(struct tool_list *tool_list, const struct json *page,
                       const struct json *filter, bool mirrored, struct error *err);
/* Whether the list has every tool of `page` already. */
bool tool_list_repeats(const struct tool_list *tool_list, const struct json *page);
/* Whether the tool declares destructiveHint, which means nothing for a read-only tool. */
bool tool_list_is_destructive(const struct json *tool);
/* By name, then by alias, then by either in any case. */
const struct json *tool_list_find(const struct tool_list *tool_list, const char *name);
/* Why the tool of this name or alias is switched off, or NULL if it is not. */
const char *tool_list_why_off(const struct tool_list *tool_list, const char *name);
void tool_list_free(struct tool_list *tool_list);
