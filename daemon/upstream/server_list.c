#include "daemon/upstream/server_list.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>

#include "base/text.h"
#include "base/utf8.h"
#include "daemon/upstream/alias.h"

#define ENTRIES_MAX 256

static const struct lineup_entry *named(const struct lineup *lineup, const char *name)
{
    LINEUP_EACH (entry, lineup)
        if (entry->name && text_equal(entry->name, name))
            return entry;
    return NULL;
}

/* Returns NULL once the lineup is full. Its last entry then says so. */
static struct lineup_entry *add(struct lineup *lineup, const char *name, const char *source)
{
    if (lineup->count > ENTRIES_MAX)
        return NULL;
    lineup->entries = mem_resize(lineup->entries, lineup->count + 1, sizeof *lineup->entries);
    struct lineup_entry *entry = &lineup->entries[lineup->count++];
    *entry = (struct lineup_entry){mem_strdup(name), mem_strdup(source), .faulty = true};
    if (lineup->count <= ENTRIES_MAX)
        return entry;
    entry->problem = mem_printf("there are more than %d entries, and the rest are skipped too; "
                                "remove some",
                                ENTRIES_MAX);
    return NULL;
}

static void skip_file(struct lineup *lineup, const char *path, const char *problem)
{
    struct lineup_entry *entry = add(lineup, NULL, path);
    if (entry)
        entry->problem = mem_strdup(problem);
}

static void add_server(struct lineup *lineup, const struct json *member, const char *source,
                       const struct surroundings *surroundings)
{
    const char *name = json_key(member);
    struct lineup_entry *entry = named(lineup, name) ? NULL : add(lineup, name, source);
    if (!entry)
        return;
    struct error err;
    int result = definition_parse(name, member, surroundings, &entry->definition, &err);
    entry->faulty = result < 0 && result != -ECANCELED;
    if (result < 0)
        entry->problem = mem_strdup(err.text);
    else
        entry->alias = alias_take(&lineup->aliases, name);
}

static void add_servers(struct lineup *lineup, const struct json *servers, const char *source,
                        const struct surroundings *surroundings)
{
    if (json_type(servers) == JSON_OBJECT)
        JSON_FOREACH (member, servers)
            add_server(lineup, member, source, surroundings);
    else if (json_type(servers) != JSON_NULL)
        skip_file(lineup, source, "its servers must be an object of entries by name");
}

/* Whether it is entries by name with nothing around them, as READMEs often give them. */
static bool is_bare(const struct json *document)
{
    JSON_FOREACH (member, document)
        if (!json_get(member, "command") && !json_get(member, "url"))
            return false;
    return json_first(document);
}

static void add_file(struct lineup *lineup, const char *path,
                     const struct surroundings *surroundings)
{
    autojson struct json *document = NULL;
    struct error err;
    if (surroundings_is_writable(surroundings, path)) {
        skip_file(lineup, path, "sandboxed code could change it; move it out of the workspace");
        return;
    }
    if (json_parse_file(path, &document, &err) < 0) {
        skip_file(lineup, path, err.text);
        return;
    }
    const struct json *const places[] = {json_get(document, "mcpServers"),
                                         json_get(document, "servers"),
                                         json_get(json_get(document, "mcp"), "servers")};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        add_servers(lineup, places[i], path, surroundings);
    if (places[0] || places[1] || places[2])
        return;
    if (is_bare(document))
        add_servers(lineup, document, path, surroundings);
    else
        skip_file(lineup, path,
                  "it has neither \"mcpServers\" nor \"servers\"; write "
                  "{\"mcpServers\": {\"NAME\": {\"command\": ...}}}");
}

static int is_json(const struct dirent *file)
{
    return fnmatch("*.json", file->d_name, FNM_PERIOD) == 0;
}

static void add_folder(struct lineup *lineup, const char *folder,
                       const struct surroundings *surroundings)
{
    autofree struct dirent **files = NULL;
    int count = scandir(folder, &files, is_json, alphasort);
    struct error err;
    if (count < 0 && errno != ENOENT) {
        error_errno(&err, "cannot list it");
        skip_file(lineup, folder, err.text);
    }
    for (int i = 0; i < count; i++) {
        autofree char *path = mem_printf("%s/%s", folder, files[i]->d_name);
        if (i <= ENTRIES_MAX)
            add_file(lineup, path, surroundings);
        free(files[i]);
    }
}

static char *named_file(const struct surroundings *surroundings)
{
    const char *path = surroundings_variable(surroundings, "MCP_SERVERS_CONFIG");
    return path && surroundings->owner ? surroundings_absolute(surroundings, path) : NULL;
}

static char *usual_folder(const struct surroundings *surroundings)
{
    return surroundings->owner ? surroundings_absolute(surroundings, "~/MCPs") : NULL;
}

struct lineup *lineup_load(const struct json *configured, const char *config_path,
                           const struct surroundings *surroundings)
{
    struct lineup *lineup = mem_alloc(sizeof *lineup);
    autofree char *file = named_file(surroundings);
    autofree char *folder = usual_folder(surroundings);
    if (file)
        add_file(lineup, file, surroundings);
    add_servers(lineup, configured, config_path, surroundings);
    if (folder)
        add_folder(lineup, folder, surroundings);
    return lineup;
}

void lineup_add_sources(const struct surroundings *surroundings, struct strv *paths)
{
    autofree char *file = named_file(surroundings);
    autofree char *folder = usual_folder(surroundings);
    STRV_ADD(paths, folder, file); /* the list ends at the first NULL */

    /* Any of the files may be a link to somewhere else. */
    autofree struct dirent **files = NULL;
    int count = folder ? scandir(folder, &files, is_json, NULL) : 0;
    for (int i = 0; i < count; i++) {
        strv_printf(paths, "%s/%s", folder, files[i]->d_name);
        free(files[i]);
    }
}

void lineup_free(struct lineup *lineup)
{
    if (!lineup)
        return;
    LINEUP_EACH (entry, lineup) {
        free(entry->name);
        free(entry->source);
        free(entry->problem);
        definition_unref(entry->definition);
    }
    free(lineup->entries);
    strv_free(&lineup->aliases);
    free(lineup);
}

static void refuse_unknown(const struct lineup *lineup, const char *name, struct error *err)
{
    autostrv struct strv names = {0};
    LINEUP_EACH (entry, lineup)
        if (entry->definition)
            STRV_ADD(&names, entry->name);
    autofree char *list = strv_join(&names, ", ");
    error_set(err, ENOENT, "Server '%.128s' is not available: it is unknown. %s%.1500s%s", name,
              names.count ? "The servers are: "
                          : "None is configured; add it to \"mcpServers\" in sandboxd's config",
              list, utf8_accent_hint(*utf8_accent_hint(name) ? name : list));
}

const struct lineup_entry *lineup_find(const struct lineup *lineup, const char *name,
                                       struct error *err)
{
    const struct lineup_entry *found = named(lineup, name);
    LINEUP_EACH (entry, lineup)
        if (!found && entry->alias && text_equal(entry->alias, name))
            found = entry;
    if (!found)
        refuse_unknown(lineup, name, err);
    else if (!found->definition)
        error_set(err, ENOENT, "Server '%.128s' is not available: its entry in %s was skipped: %s",
                  name, found->source, found->problem);
    return found && found->definition ? found : NULL;
}

char *lineup_explain(const struct lineup_entry *entry)
{
    if (!entry->name)
        return mem_printf("The server file %s was skipped: %s", entry->source, entry->problem);
    return mem_printf("Server '%.128s' in %s was skipped: %s", entry->name, entry->source,
                      entry->problem);
}
