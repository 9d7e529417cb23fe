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

static struct json *add_switched_off(struct listing *listing, const char *name,
                                     const struct filter_key *key)
{
    autofree char *reason =
        mem_printf("it is %s \"%s\"", key->includes ? "not in" : "in", key->name);
    struct json *tool = json_append(listing->switched_off, json_new_object());
    json_set_string(tool, "name", name);
    json_set_string(tool, "reason", reason);
    return tool;
}

static void add_tool(struct listing *listing, const struct json *tool, const struct json *filter,
                     bool mirrored)
{
    const struct json *name = json_get(tool, "name");
    if (!json_is_text(name) || !json_length(name) || json_length(name) > LISTING_NAME_MAX ||
        strv_contains(&listing->names, json_string(name)))
        return;
    if (mirrored && !mirror_is_valid(json_get(tool, "inputSchema"))) {
        log_warning("the tool %s is left out, for an invalid x-mcp-header", json_string(name));
        return;
    }
    STRV_ADD(&listing->names, json_string(name));
    /* A tool that is off keeps its alias, which would otherwise pass to another tool. */
    const char *alias = alias_take(&listing->aliases, json_string(name));
    const struct filter_key *key = filter_judge(filter, json_string(name), alias);
    struct json *added = key ? add_switched_off(listing, json_string(name), key)
                             : json_append(listing->tools, json_copy(tool));
    json_set_string(added, "alias", alias);
}

int listing_add_page(struct listing *listing, const struct json *page, const struct json *filter,
                     bool mirrored, struct error *err)
{
    const struct json *tools = json_get(page, "tools");
    if (json_type(tools) != JSON_ARRAY)
        return error_set(err, EBADMSG, "its answer has no array of \"tools\"");
    autofree char *text = json_text(tools);
    listing->bytes += strlen(text);
    if (++listing->pages > PAGES_MAX || listing->bytes > BYTES_MAX ||
        listing->names.count + json_length(tools) > TOOLS_MAX)
        return error_set(err, E2BIG, "it has more than %d tools, %d pages or 8 MiB of them",
                         TOOLS_MAX, PAGES_MAX);

    if (!listing->tools) {
        listing->tools = json_new_array();
        listing->switched_off = json_new_array();
    }
    JSON_FOREACH (tool, tools)
        add_tool(listing, tool, filter, mirrored);
    double lifetime = json_double(json_get(page, "ttlMs"), -1) / 1e3;
    if (lifetime >= 0)
        listing->lifetime = lifetime > LIFETIME_MIN ? lifetime : LIFETIME_MIN;
    return 0;
}

/* Among all the tools, so that the name of one that is off never leads to a similar one. */
static const struct json *find(const struct listing *listing, const char *name, bool *off)
{
    static const struct {
        const char *key;
        int (*compare)(const char *a, const char *b);
    } ways[] = {{"name", strcmp}, {"alias", strcmp}, {"name", strcasecmp}, {"alias", strcasecmp}};
    const struct json *const groups[] = {listing->tools, listing->switched_off};
    for (size_t i = 0; i < COUNT_OF(ways); i++)
        for (size_t group = 0; group < COUNT_OF(groups); group++) {
            *off = group > 0;
            JSON_FOREACH (tool, groups[group])
                if (ways[i].compare(json_get_string(tool, ways[i].key), name) == 0)
                    return tool;
        }
    return NULL;
}

const struct json *listing_find(const struct listing *listing, const char *name)
{
    bool off = false;
    const struct json *tool = find(listing, name, &off);
    return off ? NULL : tool;
}

const char *listing_why_off(const struct listing *listing, const char *name)
{
    bool off = false;
    const struct json *tool = find(listing, name, &off);
    return off ? json_get_string(tool, "reason") : NULL;
}

void listing_free(struct listing *listing)
{
    json_free(listing->tools);
    json_free(listing->switched_off);
    strv_free(&listing->names);
    strv_free(&listing->aliases);
    *listing = (struct listing){0};
}
