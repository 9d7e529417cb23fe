#include "daemon/upstream/filter.h"

#include <fnmatch.h>

#include "base/text.h"

const struct filter_key filter_keys[] = {
    {"excludeTools", false},
    {"exclude_tools", false},
    {"excludedTools", false},
    {"disabledTools", false},
    {"disabled_tools", false},
    {"blockedTools", false},
    {"blocked_tools", false},
    {"tools.exclude", false},
    {"includeTools", true},
    {"include_tools", true},
    {"enabledTools", true},
    {"enabled_tools", true},
    {"allowedTools", true},
    {"allowed_tools", true},
    {"tools.include", true},
    {"tools", true},
    {NULL, false},
};

static bool is_listed(const struct json *list, const char *name, int flags)
{
    JSON_FOREACH (item, list)
        if (text_equal(json_string(item), name) || fnmatch(json_string(item), name, flags) == 0)
            return true;
    return false;
}

/* Only its exact name includes a tool, but any name by which it can be called excludes it. */
const struct filter_key *filter_judge(const struct json *filter, const char *name,
                                      const char *alias)
{
    for (const struct filter_key *key = filter_keys; key->name; key++) {
        const struct json *list = json_get(filter, key->name);
        if (!list)
            continue;
        if (key->includes
                ? !is_listed(list, name, 0)
                : is_listed(list, name, FNM_CASEFOLD) || is_listed(list, alias, FNM_CASEFOLD))
            return key;
    }
    return NULL;
}
