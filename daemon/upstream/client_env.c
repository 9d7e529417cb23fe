#include "daemon/upstream/client_env.h"

#include "base/paths.h"
#include "base/text.h"

static bool started_by_client;

struct surroundings surroundings_of(bool owner, const struct json *hello, const char *writable)
{
    if (!owner)
        return (struct surroundings){.writable = writable};
    const char *cwd = json_get_string(hello, "cwd");
    return (struct surroundings){true, json_get(hello, "env"),
                                 text_after(cwd ? cwd : "", "/") ? cwd : NULL, writable};
}

const char *surroundings_variable(const struct surroundings *surroundings, const char *name)
{
    const char *value = json_get_string(surroundings->env, name);
    return value ? value : paths_variable(name);
}

const char *surroundings_secret(const struct surroundings *surroundings, const char *name)
{
    return started_by_client ? json_get_string(surroundings->env, name)
                             : surroundings_variable(surroundings, name);
}

void surroundings_note_started_by_client(void)
{
    started_by_client = true;
}

bool surroundings_is_writable(const struct surroundings *surroundings, const char *path)
{
    if (!surroundings->writable)
        return false;
    autofree char *real = realpath(path, NULL);
    return paths_within(path, surroundings->writable) ||
           (real && paths_within(real, surroundings->writable));
}

static char *home_of(const struct surroundings *surroundings)
{
    const char *home = json_get_string(surroundings->env, "HOME");
    return home && home[0] == '/' ? mem_strdup(home) : paths_home();
}

char *surroundings_folder(const struct surroundings *surroundings)
{
    /* npx, uvx and python -m all load code from their working folder. */
    bool usable = surroundings->cwd && !surroundings_is_writable(surroundings, surroundings->cwd);
    return mem_strdup(usable ? surroundings->cwd : "/");
}

char *surroundings_absolute(const struct surroundings *surroundings, const char *path)
{
    if (path[0] == '/')
        return mem_strdup(path);
    if (!text_after(path, "~/") && !text_equal(path, "~"))
        return mem_printf("%s/%s", surroundings->cwd ? surroundings->cwd : "", path);
    autofree char *home = home_of(surroundings);
    return mem_printf("%s%s", home, path + 1);
}

static char *search_path(const struct surroundings *surroundings)
{
    const char *path = surroundings_variable(surroundings, "PATH");
    autostrv struct strv all = {0};
    autostrv struct strv kept = {0};
    strv_split(&all, path ? path : PATHS_USUAL_SEARCH, ":");
    STRV_FOREACH (folder, &all)
        if (folder[0] == '/' && !surroundings_is_writable(surroundings, folder))
            STRV_ADD(&kept, folder);
    return strv_join(&kept, ":");
}

struct json *surroundings_environment(const struct surroundings *surroundings)
{
    static const char *const names[] = {"HOME", "LANG",   "LOGNAME", "SHELL",
                                        "TERM", "TMPDIR", "USER",    "XDG_RUNTIME_DIR"};
    struct json *env = json_new_object();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_set_string(env, names[i], surroundings_variable(surroundings, names[i]));
    autofree char *path = search_path(surroundings);
    json_set_string(env, "PATH", path);
    return env;
}
