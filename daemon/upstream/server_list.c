#include "daemon/upstream/server_list.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>

#include "base/text.h"
#include "base/utf8.h"
#include "daemon/upstream/alias.h"

#define ENTRIES_MAX 256

static const struct server_list_entry *named(const struct server_list *server_list,
                                             const char *name)
{
    SERVER_LIST_EACH (entry, server_list)
        if (entry->name && text_equal(entry->name, name))
            return entry;
    return NULL;
}

/* Returns NULL once the server list is full. Its last entry then says so. */
static struct server_list_entry *add(struct server_list *server_list, const char *name,
                                     const char *source)
{
    if (server_list->count > ENTRIES_MAX)
        return NULL;
    server_list->entries =
        mem_resize(server_list->entries, server_list->count + 1, sizeof *server_list->entries);
    struct server_list_entry *entry = &server_list->entries[server_list->count++];
    *entry = (struct server_list_entry){mem_strdup(name), mem_strdup(source), .faulty = true};
    if (server_list->count <= ENTRIES_MAX)
        return entry;
    entry->problem = mem_printf("there are more than %d entries, and the rest are skipped too; "
                                "remove some",
                                ENTRIES_MAX);
    return NULL;
}

static void skip_file(struct server_list *server_list, const char *path, const char *problem)
{
    struct server_list_entry *entry = add(server_list, NULL, path);
    if (entry)
        entry->problem = mem_strdup(problem);
}

static void add_server(struct server_list *server_list, const struct json *member,
                       const char *source, const struct client_env *client_env)
{
    const char *name = json_key(member);
    struct server_list_entry *entry =
        named(server_list, name) ? NULL : add(server_list, name, source);
    if (!entry)
        return;
    struct error err;
    int result = definition_parse(name, member, client_env, &entry->definition, &err);
    entry->faulty = result < 0 && result != -ECANCELED;
    if (result < 0)
        entry->problem = mem_strdup(err.text);
    else
        entry->alias = alias_take(&server_list->aliases, name);
}

static void add_servers(struct server_list *server_list, const struct json *servers,
                        const char *source, const struct client_env *client_env)
{
    if (json_type(servers) == JSON_OBJECT)
        JSON_FOREACH (member, servers)
            add_server(server_list, member, source, client_env);
    else if (json_type(servers) != JSON_NULL)
        skip_file(server_list, source, "its servers must be an object of entries by name");
}

/* Whether the entries are at the top level, without "mcpServers", as in many READMEs. */
static bool is_bare(const struct json *document)
{
    JSON_FOREACH (member, document)
        if (!json_get(member, "command") && !json_get(member, "url"))
            return false;
    return json_first(document);
}

static void add_file(struct server_list *server_list, const char *path,
                     const struct client_env *client_env)
{
    autojson struct json *document = NULL;
    struct error err;
    if (client_env_is_writable(client_env, path)) {
        skip_file(server_list, path,
                  "sandboxed code could change it; move it out of the workspace");
        return;
    }
    if (json_parse_file(path, &document, &err) < 0) {
        skip_file(server_list, path, err.text);
        return;
    }
    const struct json *const places[] = {json_get(document, "mcpServers"),
                                         json_get(document, "servers"),
                                         json_get(json_get(document, "mcp"), "servers")};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        add_servers(server_list, places[i], path, client_env);
    if (places[0] || places[1] || places[2])
        return;
    if (is_bare(document))
        add_servers(server_list, document, path, client_env);
    else
        skip_file(server_list, path,
                  "it has neither \"mcpServers\" nor \"servers\"; write "
                  "{\"mcpServers\": {\"NAME\": {\"command\": ...}}}");
}

static int is_json(const struct dirent *file)
{
    return fnmatch("*.json", file->d_name, FNM_PERIOD) == 0;
}

static void add_folder(struct server_list *server_list, const char *folder,
                       const struct client_env *client_env)
{
    autofree struct dirent **files = NULL;
    int count = scandir(folder, &files, is_json, alphasort);
    struct error err;
    if (count < 0 && errno != ENOENT) {
        error_errno(&err, "cannot list it");
        skip_file(server_list, folder, err.text);
    }
    for (int i = 0; i < count; i++) {
        autofree char *path = mem_printf("%s/%s", folder, files[i]->d_name);
        if (i <= ENTRIES_MAX)
            add_file(server_list, path, client_env);
        free(files[i]);
    }
}

static char *usual_folder(const struct client_env *client_env)
{
    return client_env->owner ? client_env_absolute(client_env, "~/MCPs") : NULL;
}

struct server_list *server_list_load(const struct json *configured, const char *config_path,
                                     const struct client_env *client_env)
{
    struct server_list *server_list = mem_alloc(sizeof *server_list);
    autofree char *file = client_env_servers_file(client_env);
    autofree char *folder = usual_folder(client_env);
    if (file)
        add_file(server_list, file, client_env);
    add_servers(server_list, configured, config_path, client_env);
    if (folder)
        add_folder(server_list, folder, client_env);
    return server_list;
}

void server_list_add_sources(const struct client_env *client_env, struct strv *paths)
{
    autofree char *file = client_env_servers_file(client_env);
    autofree char *folder = usual_folder(client_env);
    STRV_ADD(paths, folder, file); /* the list ends at the first NULL */

    /* Any of the files may be a link to somewhere else. */
    autofree struct dirent **files = NULL;
    int count = folder ? scandir(folder, &files, is_json, NULL) : 0;
    for (int i = 0; i < count; i++) {
        strv_printf(paths, "%s/%s", folder, files[i]->d_name);
        free(files[i]);
    }
}

void server_list_free(struct server_list *server_list)
{
    if (!server_list)
        return;
    SERVER_LIST_EACH (entry, server_list) {
        free(entry->name);
        free(entry->source);
        free(entry->problem);
        definition_unref(entry->definition);
    }
    free(server_list->entries);
    strv_free(&server_list->aliases);
    free(server_list);
}

static void refuse_unknown(const struct server_list *server_list, const char *name,
                           struct error *err)
{
    autostrv struct strv names = {0};
    SERVER_LIST_EACH (entry, server_list)
        if (entry->definition)
            STRV_ADD(&names, entry->name);
    autofree char *list = strv_join(&names, ", ");
    error_set(err, ENOENT, "Server '%.128s' is not available: it is unknown. %s%.1500s%s", name,
              names.count ? "The servers are: "
                          : "None is configured; add it to \"mcpServers\" in sandboxd's config",
              list, utf8_accent_hint(*utf8_accent_hint(name) ? name : list));
}

const struct server_list_entry *server_list_find(const struct server_list *server_list,
                                                 const char *name, struct error *err)
{
    const struct server_list_entry *found = named(server_list, name);
    SERVER_LIST_EACH (entry, server_list)
        if (!found && entry->alias && text_equal(entry->alias, name))
            found = entry;
    if (!found)
        refuse_unknown(server_list, name, err);
    else if (!found->definition)
        error_set(err, ENOENT, "Server '%.128s' is not available: its entry in %s was skipped: %s",
                  name, found->source, found->problem);
    return found && found->definition ? found : NULL;
}

char *server_list_explain(const struct server_list_entry *entry)
{
    if (!entry->name)
        return mem_printf("The server file %s was skipped: %s", entry->source, entry->problem);
    return mem_printf("Server '%.128s' in %s was skipped: %s", entry->name, entry->source,
                      entry->problem);
}
