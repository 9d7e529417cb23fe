#include "daemon/upstream/client_env.h"

#include <dirent.h>

#include "base/paths.h"
#include "base/text.h"

static bool started_by_client;

struct client_env client_env_of(bool owner, const struct json *env, const char *cwd,
                                const char *writable)
{
    if (!owner)
        return (struct client_env){.writable = writable};

    return (struct client_env){true, env, text_after(cwd ? cwd : "", "/") ? cwd : NULL, writable};
}

const char *client_env_variable(const struct client_env *client_env, const char *name)
{
    const char *value = json_get_string(client_env->env, name);
    return value ? value : paths_variable(name);
}

const char *client_env_secret(const struct client_env *client_env, const char *name)
{
    return started_by_client ? json_get_string(client_env->env, name)
                             : client_env_variable(client_env, name);
}

void client_env_note_started_by_client(void)
{
    started_by_client = true;
}

bool client_env_is_writable(const struct client_env *client_env, const char *path)
{
    if (!client_env->writable)
        return false;
    autofree char *real = realpath(path, NULL);
    return paths_within(path, client_env->writable) ||
           (real && paths_within(real, client_env->writable));
}

static char *home_of(const struct client_env *client_env)
{
    const char *home = json_get_string(client_env->env, "HOME");
    return home && home[0] == '/' ? mem_strdup(home) : paths_home();
}

char *client_env_folder(const struct client_env *client_env)
{
    /* npx, uvx and python -m all load code from their working folder. */
    bool usable = client_env->cwd && !client_env_is_writable(client_env, client_env->cwd);
    return mem_strdup(usable ? client_env->cwd : "/");
}

char *client_env_absolute(const struct client_env *client_env, const char *path)
{
    if (path[0] == '/')
        return mem_strdup(path);
    if (!text_after(path, "~/") && !text_equal(path, "~"))
        return mem_printf("%s/%s", client_env->cwd ? client_env->cwd : "", path);
    autofree char *home = home_of(client_env);
    return mem_printf("%s%s", home, path + 1);
}

char *client_env_servers_file(const struct client_env *client_env)
{
    const char *path = client_env_variable(client_env, "MCP_SERVERS_CONFIG");
    return path && client_env->owner ? client_env_absolute(client_env, path) : NULL;
}

static char *search_path(const struct client_env *client_env)
{
    const char *path = client_env_variable(client_env, "PATH");
    autostrv struct strv all = {0};
    autostrv struct strv kept = {0};
    strv_split(&all, path ? path : PATHS_USUAL_SEARCH, ":");
    STRV_FOREACH (folder, &all)
        if (folder[0] == '/' && !client_env_is_writable(client_env, folder))
            STRV_ADD(&kept, folder);
    return strv_join(&kept, ":");
}

/* Newest first. */
static void add_nvm_folders(const struct client_env *client_env, struct strv *folders)
{
    autofree char *parent = client_env_absolute(client_env, "~/.nvm/versions/node");
    autofree struct dirent **versions = NULL;
    for (int i = scandir(parent, &versions, NULL, versionsort) - 1; i >= 0; i--) {
        if (versions[i]->d_name[0] == 'v')
            strv_printf(folders, "%s/%s/bin", parent, versions[i]->d_name);
        free(versions[i]);
    }
}

char *client_env_install_folder(const struct client_env *client_env, const char *program)
{
    autostrv struct strv folders = {0};
    STRV_ADD(&folders, "~/.local/bin", "~/bin", "~/.cargo/bin", "~/go/bin", "~/.bun/bin",
             "~/.deno/bin", "~/.volta/bin", "~/.npm-global/bin", "~/.local/share/pnpm",
             "~/.local/share/mise/shims", "~/.asdf/shims", "~/.pyenv/shims", "~/.nix-profile/bin");
    add_nvm_folders(client_env, &folders);
    STRV_ADD(&folders, "/home/linuxbrew/.linuxbrew/bin", "/usr/local/bin", "/snap/bin");
    STRV_FOREACH (name, &folders) {
        autofree char *folder = client_env_absolute(client_env, name);
        autofree char *found = paths_find_program(program, folder);
        if (found && !client_env_is_writable(client_env, folder) &&
            !client_env_is_writable(client_env, found))
            return TAKE(folder);
    }
    return NULL;
}

struct json *client_env_environment(const struct client_env *client_env)
{
    static const char *const names[] = {"HOME", "LANG",   "LOGNAME", "SHELL",
                                        "TERM", "TMPDIR", "USER",    "XDG_RUNTIME_DIR"};
    struct json *env = json_new_object();
    for (size_t i = 0; i < COUNT_OF(names); i++)
        json_set_string(env, names[i], client_env_variable(client_env, names[i]));
    autofree char *path = search_path(client_env);
    json_set_string(env, "PATH", path);
    return env;
}
