#include "client/hook/settings.h"

#include <errno.h>
#include <string.h>

#include "client/hook/line.h"
#include "client/install/jsonc.h"

static struct address address_of(const struct dialect *dialect)
{
    return (struct address){"hooks", dialect->event};
}

static const char *line_if_ours(const struct json *hook, const char *client)
{
    const char *line = json_get_string(hook, "command");
    autofree char *program = line ? line_hook_program(line, client) : NULL;
    return program ? line : NULL;
}

static const char *find_line(const struct json *item, const char *client)
{
    JSON_FOREACH (hook, json_get(item, "hooks"))
        if (line_if_ours(hook, client))
            return line_if_ours(hook, client);
    return line_if_ours(item, client);
}

int settings_find_hook(const struct action_row *client, const struct buf *text,
                       struct hook_setting *found, struct error *err)
{
    const struct dialect *dialect = client->how;
    if (strlen(buf_text(text)) < text->length)
        return error_set(err, EILSEQ, "it is UTF-16, or not text; save it as UTF-8");
    autojson struct json *list = NULL;
    if (jsonc_syntax.read(buf_text(text), address_of(dialect), &list, err) < 0)
        return -EBADMSG;
    if (list && json_type(list) != JSON_ARRAY)
        return error_set(err, EBADMSG, "its hooks.%s is not a list", dialect->event);
    *found = (struct hook_setting){.list = TAKE(list)};
    JSON_FOREACH (item, found->list) {
        if ((found->line = find_line(item, client->name))) {
            found->item = item;
            break;
        }
        found->index++;
    }
    return 0;
}

void settings_free_hook(struct hook_setting *found)
{
    json_free(TAKE(found->list));
}

const char *settings_find_switch(const struct json *settings)
{
    const struct json *enabled = json_get(json_get(settings, "hooksConfig"), "enabled");
    if (json_type(enabled) == JSON_BOOL && !json_true(enabled))
        return "hooksConfig.enabled";
    return json_true(json_get(settings, "disableAllHooks")) ? "disableAllHooks" : NULL;
}

int settings_check_heeded(const struct dialect *dialect, const char *text, struct error *err)
{
    const char *start = syntax_after_bom(text);
    autojson struct json *strict = NULL;
    autojson struct json *settings = NULL;
    if (dialect->needs_no_bom && start > text)
        return error_set(err, EBADMSG,
                         "the client skips a file with a byte-order mark; save it without one");
    if (dialect->needs_plain_json && json_parse(start, strlen(start), &strict, NULL) == -EBADMSG)
        return error_set(err, EBADMSG,
                         "the client skips a file with comments or trailing commas; remove them");
    json_parse_relaxed(start, strlen(start), &settings, NULL);
    const char *off = settings_find_switch(settings);
    return off ? error_set(err, EPERM, "its %s turns hooks off; remove that", off) : 0;
}

struct json *settings_new_hook(const struct dialect *dialect, const char *line)
{
    struct json *item = json_new_object();
    struct json *hook = item;
    json_set_string(item, "matcher", dialect->matcher);
    if (dialect->has_flat_list)
        json_set_bool(hook, "failClosed", true);
    else
        hook = json_append(json_set(item, "hooks", json_new_array()), json_new_object());
    json_set_string(hook, "type", "command");
    json_set_string(hook, "command", line);
    return item;
}

static int add_version(struct buf *text, struct error *err)
{
    autojson struct json *settings = NULL;
    autojson struct json *first = json_new_int(1);
    json_parse_relaxed(buf_text(text), text->length, &settings, NULL);
    if (json_get(settings, "version"))
        return 0;
    return jsonc_set(text, (const char *[]){"version", NULL}, first, err);
}

int settings_set_hook(const struct action_row *client, struct buf *text, const char *line,
                      struct error *err)
{
    const struct dialect *dialect = client->how;
    autohook struct hook_setting found = {0};
    if (settings_find_hook(client, text, &found, err) < 0)
        return -EBADMSG;
    if (json_length(json_get(found.item, "hooks")) > 1)
        return error_set(err, EBADMSG, "the sandbox's hook shares its entry with another");
    if (!line) {
        jsonc_remove_item(text, address_of(dialect), found.index);
        return 0;
    }
    autojson struct json *item = settings_new_hook(dialect, line);
    if (found.item && json_equal(found.item, item))
        return 0;
    if (dialect->has_flat_list && add_version(text, err) < 0)
        return -EBADMSG;
    return jsonc_set_item(text, address_of(dialect), found.index, item, err);
}
