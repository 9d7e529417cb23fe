#include "history/exclusions.h"

#include <fnmatch.h>
#include <string.h>

#include "base/text.h"
#include "folder/beneath.h"

bool exclusions_is_cache(int root, const char *path)
{
    const char *name = beneath_name(path);
    return *path &&
           (text_equal(name, "node_modules") || text_equal(name, "__pycache__") ||
            beneath_has(root, path, "CACHEDIR.TAG") || beneath_has(root, path, "pyvenv.cfg"));
}

bool exclusions_is_hidden(const struct json *hide, const char *path)
{
    JSON_FOREACH (glob, hide)
        for (const char *at = path; at; at = beneath_rest(at))
            if (fnmatch(json_string(glob), at, FNM_PATHNAME | FNM_CASEFOLD | FNM_LEADING_DIR) == 0)
                return true;
    return false;
}
