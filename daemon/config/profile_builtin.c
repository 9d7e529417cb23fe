#include "daemon/config/profile_builtin.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "base/text.h"

#define DEV_MEMORY_MAX ((int64_t)8 << 30)

static const char profiles[] =
    "{\"code-mode\": {\"tools\": [\"run_python\"], \"output_mode\": \"compact\"},"
    " \"dev\": {\"keep\": true, \"disk\": true, \"host_path\": true, \"toolchains\": true,"
    "  \"ask_if_undoable\": false, \"network\": {\"ask\": true},"
    "  \"tools\": [\"run_python\", \"run_command\", \"*_file\", \"list_files\","
    "   \"search_files\", \"process\", \"undo\"],"
    "  \"limits\": {\"pids\": 2048, \"workspace\": \"20g\", \"tmp\": \"20g\", \"cpu_time\": 0,"
    "   \"timeout\": 120, \"max_timeout\": 1800, \"background\": 16}}}";

/* Half the host's, in whole MiB. */
static int64_t dev_memory(void)
{
    int64_t half = (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / 2;
    return MIN(half >> 20 << 20, DEV_MEMORY_MAX);
}

struct json *profile_builtin_all(void)
{
    struct json *all = NULL;
    json_parse(profiles, strlen(profiles), &all, NULL);
    json_set_int(json_edit(json_edit(all, "dev"), "limits"), "memory", dev_memory());
    return all;
}

int profile_builtin_base(const struct json *all, const char *name, const struct json *written,
                         const struct json **base, struct error *err)
{
    const struct json *extends = json_get(written, "extends");
    if (json_type(extends) == JSON_NULL) {
        /* A config's own "dev" must not get the built-in one's reach without asking for it. */
        *base = written && text_equal(name, "dev") ? NULL : json_get(all, name);
        return 0;
    }
    *base = json_is_text(extends) ? json_get(all, json_string(extends)) : NULL;
    if (*base || text_equal(json_string(extends), "default"))
        return 0;
    return error_set(
        err, EINVAL,
        "extends: must name a built-in profile: \"default\", \"dev\" or \"code-mode\"");
}
