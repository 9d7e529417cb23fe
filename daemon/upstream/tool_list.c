#include "daemon/upstream/tool_list.h"

#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "daemon/upstream/alias.h"
#include "daemon/upstream/filter.h"
#include "daemon/upstream/http_headers.h"

#define TOOLS_MAX    2000
#define PAGES_MAX    2000
#define BYTES_MAX    (8 * MIB)
#define LIFETIME_MIN 1.0 /* seconds, so that a loop of calls does not list before each one */

static struct json *add_switched_off(struct tool_list *tool_list, const char *name,
                                     const struct filter_key *key)
{
    autofree char *reason =
        mem_printf("it is %s \"%s\"", key->includes ? "not in" : "in", key->name);
    struct json *tool = json_append(tool_list->switched_off, json_new_object());
    json_set_string(tool, "name", name);
    json_set_string(tool, "reason", reason);
    return tool;
}

static void add_tool(struct tool_list *tool_list, const struct json *tool,
                     const struct json *filter, bool mirrored)
{
    const struct json *name = json_get(tool, "name");
    if (!json_is_text(name) || !json_length(name) || json_length(name) > TOOL_LIST_NAME_MAX ||
        strv_contains(&tool_list->names, json_string(name)))
        return;
    if (mirrored && !http_headers_is_valid(json_get(tool, "inputSchema"))) {
        log_warning("the tool %s is left out, for an invalid x-mcp-header", json_string(name));
        return;
    }
    STRV_ADD(&tool_list->names, json_string(name));
    /* A tool that is off keeps its alias, which would otherwise pass to another tool. */
    const char *alias = alias_take(&tool_list->aliases, json_string(name));
    const struct filter_key *key = filter_judge(filter, json_string(name), alias);
    struct json *added = key ? add_switched_off(tool_list, json_string(name), key)
                             : json_append(tool_list->tools, json_copy(tool));
    json_set_string(added, "alias", alias);
}

int tool_list_add_page(struct tool_list *tool_list, const struct json *page,
                       const struct json *filter, bool mirrored, struct error *err)
{
    const struct json *tools = json_get(page, "tools");
    if (json_type(tools) != JSON_ARRAY)
        return error_set(err, EBADMSG, "its answer has no array of \"tools\"");
    autofree char *text = json_text(tools);
    tool_list->bytes += strlen(text);
    if (++tool_list->pages > PAGES_MAX || tool_list->bytes > BYTES_MAX ||
        tool_list->names.count + json_length(tools) > TOOLS_MAX)
        return error_set(err, E2BIG, "it has more than %d tools, %d pages or 8 MiB of them",
                         TOOLS_MAX, PAGES_MAX);

    if (!tool_list->tools) {
        tool_list->tools = json_new_array();
        tool_list->switched_off = json_new_array();
    }
    JSON_FOREACH (tool, tools)
        add_tool(tool_list, tool, filter, mirrored);
    double lifetime = json_double(json_get(page, "ttlMs"), -1) / 1e3;
    if (lifetime >= 0)
        tool_list->lifetime = lifetime > LIFETIME_MIN ? lifetime : LIFETIME_MIN;
    return 0;
}

bool tool_list_repeats(const struct tool_list *tool_list, const struct json *page)
{
    JSON_FOREACH (tool, json_get(page, "tools")) {
        const char *name = json_get_string(tool, "name");
        if (name && !strv_contains(&tool_list->names, name))
            return false;
    }
    return true;
}

bool tool_list_is_destructive(const struct json *tool)
{
    const struct json *hints = json_get(tool, "annotations");
    return json_true(json_get(hints, "destructiveHint")) &&
           !json_true(json_get(hints, "readOnlyHint"));
}

/* Searches disabled tools too, so that a disabled tool's name never matches a similar tool. */
static const struct json *find(const struct tool_list *tool_list, const char *name, bool *off)
{
    static const struct {
        const char *key;
        int (*compare)(const char *a, const char *b);
    } ways[] = {{"name", strcmp}, {"alias", strcmp}, {"name", strcasecmp}, {"alias", strcasecmp}};
    const struct json *const groups[] = {tool_list->tools, tool_list->switched_off};
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        for (size_t group = 0; group < COUNT_OF(groups); group++) {
            *off = group > 0;
            JSON_FOREACH (tool, groups[group])
                if (ways[i].compare(json_get_string(tool, ways[i].key), name) == 0)
                    return tool;
        }
    return NULL;
}

const struct json *tool_list_find(const struct tool_list *tool_list, const char *name)
{
    bool off = false;
    const struct json *tool = find(tool_list, name, &off);
    return off ? NULL : tool;
}

const char *tool_list_why_off(const struct tool_list *tool_list, const char *name)
{
    bool off = false;
    const struct json *tool = find(tool_list, name, &off);
    return off ? json_get_string(tool, "reason") : NULL;
}

void tool_list_free(struct tool_list *tool_list)
{
    json_free(tool_list->tools);
    json_free(tool_list->switched_off);
    strv_free(&tool_list->names);
    strv_free(&tool_list->aliases);
    *tool_list = (struct tool_list){0};
}
