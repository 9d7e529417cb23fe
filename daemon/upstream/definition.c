#include "daemon/upstream/definition.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "base/utf8.h"
#include "daemon/upstream/env_file.h"
#include "daemon/upstream/filter.h"
#include "daemon/upstream/tool_list.h"

#define DESCRIPTION_MAX (4 * KIB)
#define EXPANDED_MAX    (128 * KIB)
#define TOOL_LIST_MAX   2000

struct parser {
    struct definition *definition;
    const struct json *entry;
    const struct client_env *client_env;
    struct error *err;
    bool in_script; /* the value is a script, so a $NAME in it is for its interpreter to expand */
};

/* `name` is what stands between "${" and "}". */
static int add_variable(struct parser *parser, struct buf *out, char *name)
{
    char *fallback = strstr(name, ":-");
    if (fallback)
        *fallback = '\0';
    name += text_after(name, "env:") ? strlen("env:") : 0;
    if (text_equal(name, "userHome") || text_equal(name, "workspaceFolder")) {
        autofree char *folder = client_env_absolute(parser->client_env, *name == 'u' ? "~" : "");
        size_t length = strlen(folder);
        buf_add(out, folder, length - (length > 1 && folder[length - 1] == '/'));
        return 0;
    }
    const char *value = client_env_secret(parser->client_env, name);
    if (!value && !fallback)
        return error_set(parser->err, EINVAL,
                         "${%.60s} is not set; set it in the \"env\" of the client's entry for "
                         "sandbox-mcp, or write ${NAME:-default}",
                         name);
    if (value && !(value[0] == '/' && file_exists(value)))
        secrets_add(parser->definition->secrets, name, value);
    buf_add_text(out, value ? value : fallback + 2);
    return 0;
}

/* Whether the $NAME at `at` is all of a value, or all that follows its "Bearer " or "--key=". */
static bool is_whole_value(const char *text, const char *at)
{
    return (at == text || strchr(" =", at[-1])) && isupper((unsigned char)at[1]) &&
           !at[1 + strspn(at + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")];
}

/* The name of the variable that starts at `*at` in `text`, and moves past it; or NULL. A $NAME that
 * is not set may be plain text, such as part of a password. */
static char *take_variable(const struct parser *parser, const char *text, const char **at)
{
    const char *start = *at;
    const char *end = text_after(start, "${") ? strchr(start, '}') : NULL;
    if (end) {
        *at = end + 1;
        return mem_copy(start + 2, (size_t)(end - start - 2));
    }
    if (*start != '$' || parser->in_script || (start > text && strchr("$\\", start[-1])))
        return NULL;
    autofree char *name = mem_copy(start + 1, env_file_name_length(start + 1));
    if (!name[strspn(name, "_")] ||
        (!client_env_secret(parser->client_env, name) && !is_whole_value(text, start)))
        return NULL;
    *at += 1 + strlen(name);
    return TAKE(name);
}

/* The text of a string, number or boolean, with its variables filled in. NULL on failure. */
static char *expand(struct parser *parser, const struct json *value, const char *key)
{
    if (json_type(value) == JSON_BOOL)
        return json_text(value);
    const char *text = json_scalar(value);
    if (!text || strlen(text) != json_length(value)) {
        error_set(parser->err, EINVAL, "\"%.60s\" takes text without NUL characters, not %s", key,
                  json_type_name(json_type(value)));
        return NULL;
    }
    autobuf struct buf out = {0};
    for (const char *at = text; *at;) {
        autofree char *name = take_variable(parser, text, &at);
        if (!name)
            buf_add_char(&out, *at++);
        else if (add_variable(parser, &out, name) < 0)
            return NULL;
        if (out.length > EXPANDED_MAX) {
            error_set(parser->err, E2BIG, "\"%.60s\" is longer than 128 KiB", key);
            return NULL;
        }
    }
    return buf_take(&out);
}

/* For a program, folder or URL, where surrounding blanks can only be left over from pasting. */
static char *expand_trimmed(struct parser *parser, const struct json *value, const char *key)
{
    char *text = expand(parser, value, key);
    return text ? utf8_trim(text) : NULL;
}

/* 1 for true and 0 for false, in quotes or not; otherwise -1. */
static int truth_of(const struct json *value)
{
    const char *text = json_string(value);
    if (!text)
        return json_type(value) == JSON_BOOL ? json_true(value) : -1;
    return strcasecmp(text, "true") == 0 ? 1 : strcasecmp(text, "false") == 0 ? 0 : -1;
}

/* Other clients' keys must be accepted, so only a near miss of one of ours counts as a typo. */
static int refuse_near_miss(struct parser *parser, const char *key)
{
    JSON_FOREACH (member, parser->entry) {
        size_t typed = strlen(json_key(member));
        size_t wanted = strlen(key);
        if (typed + 1 >= wanted && typed <= wanted + 1 &&
            strncasecmp(json_key(member), key, typed < wanted ? typed : wanted) == 0)
            return error_set(parser->err, EINVAL, "\"%s\" is not a key; did you mean \"%s\"?",
                             json_key(member), key);
    }
    return 0;
}

static int expect(struct parser *parser, const char *key, enum json_type type)
{
    const struct json *value = json_get(parser->entry, key);
    enum json_type found = json_type(value);
    if (!value)
        return refuse_near_miss(parser, key);
    if (found == type || found == JSON_NULL || (type == JSON_BOOL && truth_of(value) >= 0))
        return 0;
    return error_set(parser->err, EINVAL, "\"%s\" must be %s, not %s%s", key, json_type_name(type),
                     json_type_name(found),
                     type == JSON_ARRAY ? "; write each by itself, as in [\"-y\", \"my folder\"]"
                                        : "");
}

static int check_types(struct parser *parser)
{
    static const struct {
        const char *key;
        enum json_type type;
    } keys[] = {
        {"command", JSON_STRING},     {"args", JSON_ARRAY},     {"env", JSON_OBJECT},
        {"cwd", JSON_STRING},         {"url", JSON_STRING},     {"headers", JSON_OBJECT},
        {"shared", JSON_BOOL},        {"disabled", JSON_BOOL},  {"enabled", JSON_BOOL},
        {"description", JSON_STRING}, {"envFile", JSON_STRING},
    };
    if (json_type(parser->entry) != JSON_OBJECT)
        return error_set(parser->err, EINVAL,
                         "it must be an object, as in \"NAME\": {\"command\": ...}");
    if (json_get(parser->entry, "mcpServers") || text_equal(parser->definition->name, "mcpServers"))
        return error_set(parser->err, EINVAL,
                         "\"mcpServers\" is there twice, one inside the other; remove one");
    int result = 0;
    for (size_t i = 0; i < COUNT_OF(keys) && result == 0; i++)
        result = expect(parser, keys[i].key, keys[i].type);
    return result;
}

/* Reads "env" or "headers" into `out`. A name or a value may hold none of the given characters. */
static int read_pairs(struct parser *parser, const char *key, const char *not_in_name,
                      const char *not_in_value, struct json *out)
{
    JSON_FOREACH (member, json_get(parser->entry, key)) {
        const char *name = json_key(member);
        if (json_type(member) == JSON_NULL)
            continue;
        autofree char *value = expand(parser, member, name);
        if (!value)
            return error_wrap(parser->err, -EINVAL, "%s", key);
        if (!*name || strpbrk(name, not_in_name) || strpbrk(value, not_in_value))
            return error_set(parser->err, EINVAL,
                             "%s: \"%.60s\" has a character that cannot be sent", key, name);
        json_set_string(out, name, value);
        secrets_add(parser->definition->secrets, name, value);
        if (strchr(value, ' ') && strcasecmp(name, "Authorization") == 0)
            secrets_add(parser->definition->secrets, name, strrchr(value, ' ') + 1);
    }
    return 0;
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Also detects it behind a wrapper such as env or sh -c. */
static bool starts_sandboxd(const struct strv *argv)
{
    autofree char *real = argv->items[0][0] == '/' ? realpath(argv->items[0], NULL) : NULL;
    autostrv struct strv words = {0};
    STRV_FOREACH (argument, argv)
        strv_split(&words, argument, " \"';");
    STRV_ADD(&words, real ? real : argv->items[0]);
    STRV_FOREACH (word, &words)
        if (text_equal(base_name(word), "sandbox-mcp"))
            return true;
    return text_equal(base_name(words.items[words.count - 1]), "sandboxd");
}

static bool allows_self(const struct client_env *client_env)
{
    const char *value = client_env_variable(client_env, "MCP_BRIDGE_ALLOW_SELF_SERVER");
    return value && (text_equal(value, "1") || strcasecmp(value, "true") == 0 ||
                     strcasecmp(value, "yes") == 0);
}

/* As in "sh -c", "bash -lc" and "sh -ce". */
static bool is_script_option(const char *word)
{
    return *word == '-' && strchr(word, 'c') && !word[1 + strspn(word + 1, "ceilux")];
}

/* Whether `word`, after `argv`, is for another program to expand: it follows -c, ssh sends it to a
 * remote shell, or it has several words before its variable and is not an HTTP header. */
static bool is_script(const struct strv *argv, const char *word)
{
    const char *slash = strrchr(argv->items[0], '/');
    if (is_script_option(argv->items[argv->count - 1]) ||
        text_equal(slash ? slash + 1 : argv->items[0], "ssh"))
        return true;
    size_t first = strcspn(word, " \t\n");
    return first < strcspn(word, "$") && !memchr(word, ':', first) && !strstr(word, "Bearer $");
}

static int add_word(struct parser *parser, const struct json *value, const char *key)
{
    const struct strv *argv = &parser->definition->argv;
    bool is_program = !argv->count;
    parser->in_script = !is_program && json_string(value) && is_script(argv, json_string(value));
    autofree char *word =
        is_program ? expand_trimmed(parser, value, key) : expand(parser, value, key);
    parser->in_script = false;
    if (!word)
        return -EINVAL;
    autofree char *path =
        text_after(word, "~/") ? client_env_absolute(parser->client_env, word) : NULL;
    STRV_ADD(&parser->definition->argv, path ? path : word);
    return 0;
}

static int read_folder(struct parser *parser)
{
    struct definition *definition = parser->definition;
    const struct json *cwd = json_get(parser->entry, "cwd");
    definition->own_folder = json_length(cwd) > 0;
    autofree char *folder = definition->own_folder ? expand_trimmed(parser, cwd, "cwd") : NULL;
    if (definition->own_folder && !folder)
        return -EINVAL;
    definition->folder = folder               ? client_env_absolute(parser->client_env, folder)
                         : definition->shared ? mem_strdup("/") /* no one client's folder */
                                              : client_env_folder(parser->client_env);
    return 0;
}

static int read_env_file(struct parser *parser, struct json *env)
{
    const struct json *named = json_get(parser->entry, "envFile");
    if (!json_length(named))
        return 0;
    autofree char *typed = expand_trimmed(parser, named, "envFile");
    if (!typed)
        return -EINVAL;
    autofree char *path = client_env_absolute(parser->client_env, typed);
    if (client_env_is_writable(parser->client_env, path))
        return error_set(
            parser->err, EINVAL,
            "sandboxed code could change its \"envFile\"; move that out of the workspace");
    if (env_file_read(path, env, parser->err) < 0)
        return error_wrap(parser->err, -EINVAL, "envFile");
    JSON_FOREACH (variable, env)
        secrets_add(parser->definition->secrets, json_key(variable), json_string(variable));
    return 0;
}

/* A desktop client's PATH lacks the folders that a login shell adds. The program's own folder joins
 * the server's PATH, since a program such as npx needs its neighbours. */
static void find_off_path(struct parser *parser)
{
    struct definition *definition = parser->definition;
    const char *command = definition->argv.items[0];
    autofree char *folder = client_env_install_folder(parser->client_env, command);
    if (!folder)
        return;
    const char *usual = json_get_string(definition->env, "PATH");
    autofree char *path = mem_printf("%s%s%s", folder, *usual ? ":" : "", usual);
    json_set_string(definition->env, "PATH", path);
    definition->program = mem_printf("%s/%s", folder, command);
}

/* Whether "command" has spaces because it is a whole command line, and not a program's name. */
static bool is_command_line(const struct definition *definition)
{
    const char *command = definition->argv.items[0];
    if (!strchr(command, ' '))
        return false;
    bool relative = command[0] != '/' && strchr(command, '/');
    autofree char *path = relative ? mem_printf("%s/%s", definition->folder, command) : NULL;
    autofree char *found =
        paths_find_program(path ? path : command, json_get_string(definition->env, "PATH"));
    return !found;
}

static int read_sandboxed(struct parser *parser, const struct json *env, struct json *identity)
{
    struct definition *definition = parser->definition;
    const struct json *workspace = json_get(parser->entry, "workspace");
    const struct json *cwd = json_get(parser->entry, "cwd");
    autofree char *mounted = NULL;
    definition->env = json_copy(env);
    definition->own_folder = json_length(cwd) > 0;
    if (expect(parser, "workspace", JSON_STRING) < 0 ||
        (json_length(workspace) && !(mounted = expand_trimmed(parser, workspace, "workspace"))) ||
        (definition->own_folder && !(definition->folder = expand_trimmed(parser, cwd, "cwd"))))
        return -EINVAL;
    struct confinement *confinement = definition->confinement =
        confinement_new(json_get_string(parser->entry, "sandbox"), mounted,
                        definition->argv.items[0], parser->client_env, parser->err);
    if (!confinement)
        return -EINVAL;
    if (!definition->folder)
        definition->folder = mem_strdup(confinement_start_folder(confinement, parser->client_env));
    confinement_identify(confinement, json_append(identity, json_new_object()));
    return 0;
}

static int read_on_host(struct parser *parser, const struct json *own)
{
    struct definition *definition = parser->definition;
    if (read_folder(parser) < 0)
        return -EINVAL;
    definition->env = client_env_environment(parser->client_env);
    JSON_FOREACH (variable, own)
        json_set(definition->env, json_key(variable), json_copy(variable));
    if (is_command_line(definition))
        return error_set(parser->err, EINVAL,
                         "\"command\" has a space, and there is no such program; name only the "
                         "program there, without quotes, and put the rest in \"args\"%s",
                         utf8_accent_hint(definition->argv.items[0]));
    const char *command = definition->argv.items[0];
    definition->program =
        strchr(command, '/')
            ? mem_strdup(command)
            : paths_find_program(command, json_get_string(definition->env, "PATH"));
    if (!definition->program && !json_get(own, "PATH"))
        find_off_path(parser);
    return 0;
}

static int read_stdio(struct parser *parser, struct json *identity)
{
    struct definition *definition = parser->definition;
    int result = add_word(parser, json_get(parser->entry, "command"), "command");
    JSON_FOREACH (argument, json_get(parser->entry, "args"))
        result = result < 0 ? result : add_word(parser, argument, "args");
    struct json *own = json_append(identity, json_new_object());
    if (result < 0 || read_env_file(parser, own) < 0 || read_pairs(parser, "env", "=", "", own) < 0)
        return -EINVAL;
    if (starts_sandboxd(&definition->argv) && !allows_self(parser->client_env))
        return error_set(parser->err, ECANCELED, "it would start sandboxd itself");
    bool is_sandboxed = json_get(parser->entry, "sandbox") != NULL;
    if ((is_sandboxed ? read_sandboxed(parser, own, identity) : read_on_host(parser, own)) < 0)
        return -EINVAL;
    json_append(identity, json_new_strings(&definition->argv));
    json_append(identity, json_new_string(definition->folder));
    secrets_add_arguments(definition->secrets, &definition->argv);
    return 0;
}

static int read_http(struct parser *parser, const struct json *url, struct json *identity)
{
    struct definition *definition = parser->definition;
    if (text_equal(json_get_string(parser->entry, "type"), "sse"))
        return error_set(parser->err, EINVAL,
                         "the HTTP+SSE transport is not supported; give the server's Streamable "
                         "HTTP address, with \"type\": \"http\"");
    if (json_get(parser->entry, "sandbox"))
        return error_set(parser->err, EINVAL,
                         "\"sandbox\" is for a server with a \"command\", and sandboxd does not "
                         "start one with a \"url\"; remove \"sandbox\", or give its command");
    definition->headers = json_new_object();
    if (!(definition->url = expand_trimmed(parser, url, "url")) ||
        read_pairs(parser, "headers", ":; \t\r\n", "\r\n", definition->headers) < 0)
        return -EINVAL;
    if (!text_after(definition->url, "http://") && !text_after(definition->url, "https://"))
        return error_set(parser->err, EINVAL, "\"url\" must start with http:// or https://");
    secrets_add_url(definition->secrets, definition->url);
    if (strchr(definition->url, '?'))
        secrets_add(definition->secrets, "query", strchr(definition->url, '?') + 1);
    json_append(identity, json_new_string(definition->url));
    json_append(identity, json_copy(definition->headers));
    return 0;
}

static int read_transport(struct parser *parser, struct json *identity)
{
    static const char *const url_keys[] = {"url", "serverUrl", "httpUrl"};
    if (json_length(json_get(parser->entry, "command")))
        return read_stdio(parser, identity);
    for (size_t i = 0; i < COUNT_OF(url_keys); i++)
        if (json_get_string(parser->entry, url_keys[i]))
            return read_http(parser, json_get(parser->entry, url_keys[i]), identity);
    return error_set(parser->err, EINVAL, "it has neither \"command\" nor \"url\"");
}

static int read_tool_list(struct parser *parser, const char *key, const struct json *list)
{
    bool sound = json_type(list) == JSON_ARRAY && json_length(list) <= TOOL_LIST_MAX;
    struct json *names = json_set(parser->definition->filter, key, json_new_array());
    for (const struct json *item = json_first(list); sound && item; item = json_next(item)) {
        autofree char *name = json_string(item) ? expand_trimmed(parser, item, key) : NULL;
        if (json_string(item) && !name)
            return -EINVAL;
        sound = name && strlen(name) <= TOOL_LIST_NAME_MAX && !strchr(name, ',');
        json_append(names, json_new_string(sound ? name : ""));
    }
    if (sound)
        return 0;
    return error_set(parser->err, EINVAL,
                     "\"%s\" must be an array of at most %d tool names, each in its own quotes, as "
                     "in [\"read_file\", \"list_*\"]",
                     key, TOOL_LIST_MAX);
}

/* Clients also use "tools" for objects that describe or configure each tool, and for "*". */
static bool is_tool_list(const struct json *tools)
{
    return json_type(tools) != JSON_OBJECT && json_type(json_first(tools)) != JSON_OBJECT &&
           !text_equal(json_string(tools), "*");
}

/* A list that cannot be read makes the entry invalid, so that no tool is on by mistake. */
static int read_filter(struct parser *parser)
{
    const struct json *tools = json_get(parser->entry, "tools");
    int result = 0;
    for (const struct filter_key *key = filter_keys; key->name && result == 0; key++) {
        const char *member = text_after(key->name, "tools.");
        const struct json *list =
            member ? json_get(tools, member) : json_get(parser->entry, key->name);
        if (!list)
            result = refuse_near_miss(parser, key->name);
        else if (json_type(list) != JSON_NULL && (list != tools || is_tool_list(tools)))
            result = read_tool_list(parser, key->name, list);
    }
    return result;
}

static int read_entry(struct parser *parser)
{
    struct definition *definition = parser->definition;
    const struct json *entry = parser->entry;
    if (!*definition->name || strlen(definition->name) > DEFINITION_NAME_MAX)
        return error_set(parser->err, EINVAL, "its name must have from 1 to %d bytes",
                         DEFINITION_NAME_MAX);
    if (check_types(parser) < 0)
        return -EINVAL;
    if (truth_of(json_get(entry, "disabled")) == 1 || truth_of(json_get(entry, "enabled")) == 0)
        return error_set(parser->err, ECANCELED, "it is disabled");
    if (confinement_check_entry(entry, parser->err) < 0 || read_filter(parser) < 0)
        return -EINVAL;

    const char *words = json_get_string(entry, "description");
    words = words ? words : "";
    definition->description = mem_copy(words, utf8_floor(words, strlen(words), DESCRIPTION_MAX));
    definition->shared = truth_of(json_get(entry, "shared")) == 1;

    autojson struct json *identity = json_new_array();
    json_append(identity, json_new_string(definition->name));
    json_append(identity, json_new_string(definition->description));
    json_append(identity, json_new_bool(parser->client_env->owner));
    /* The tool index is keyed by identity, so each filter needs an identity of its own. */
    if (json_length(definition->filter))
        json_append(identity, json_copy(definition->filter));
    int result = read_transport(parser, identity);
    definition->identity = json_text(identity);
    return result;
}

int definition_parse(const char *name, const struct json *entry,
                     const struct client_env *client_env, struct definition **out,
                     struct error *err)
{
    struct definition *definition = mem_alloc(sizeof *definition);
    definition->name = mem_strdup(name);
    definition->secrets = json_new_object();
    definition->filter = json_new_object();
    definition->references = 1;
    int result = read_entry(&(struct parser){definition, entry, client_env, err});
    if (result < 0)
        definition_unref(definition);
    else
        *out = definition;
    return result;
}

struct definition *definition_ref(struct definition *definition)
{
    definition->references++;
    return definition;
}

void definition_unref(struct definition *definition)
{
    if (!definition || --definition->references)
        return;
    free(definition->name);
    free(definition->description);
    free(definition->identity);
    strv_free(&definition->argv);
    json_free(definition->env);
    free(definition->program);
    free(definition->folder);
    confinement_free(definition->confinement);
    free(definition->url);
    json_free(definition->headers);
    json_free(definition->filter);
    json_free(definition->secrets);
    free(definition);
}
