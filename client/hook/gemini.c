#include "client/hook/gemini.h"

#include <errno.h>

#include "base/text.h"
#include "client/hook/settings.h"

#define SYSTEM_SETTINGS  "/etc/gemini-cli/settings.json"
#define PROJECT_SETTINGS ".gemini/settings.json"
#define EXTENSIONS       ".gemini/extensions/"
#define EXTENSION        "sandboxd"
#define SO_UNTRUSTED     ", which runs the hook in folders that you have not trusted"

void gemini_add_extension(struct json *files, const char *line)
{
    autojson struct json *settings = json_new_object();
    struct json *hooks = json_set(settings, "hooks", json_new_object());
    json_append(json_set(hooks, dialects_gemini.event, json_new_array()),
                settings_new_hook(&dialects_gemini, line));
    autofree char *text = json_text(settings);
    json_set_string(files, EXTENSIONS EXTENSION "/hooks/hooks.json", text);
    json_set_string(files, EXTENSIONS EXTENSION "/gemini-extension.json",
                    "{\"name\": \"" EXTENSION "\", \"version\": \"1\"}\n");
}

static int check_settings(const char *path, const char *line, struct error *err)
{
    autojson struct json *settings = NULL;
    json_parse_file(path, &settings, NULL);
    if (settings_find_switch(settings))
        return error_set(err, EPERM, "%s turns hooks off", path);
    JSON_FOREACH (name, json_get(json_get(settings, "hooksConfig"), "disabled"))
        if (text_equal(json_string(name), line))
            return error_set(err, EPERM, "%s lists it in hooksConfig.disabled", path);
    if (json_length(json_get(json_get(settings, "security"), "allowedExtensions")))
        return error_set(
            err, EPERM,
            "security.allowedExtensions in %s turns off the extension " EXTENSION SO_UNTRUSTED,
            path);
    return 0;
}

/* An override that starts with "!" turns it off in some folders. */
static int check_enabled(struct error *err)
{
    autofree char *path = dialects_path(&dialects_gemini, EXTENSIONS "extension-enablement.json");
    autojson struct json *extensions = NULL;
    json_parse_file(path, &extensions, NULL);
    JSON_FOREACH (rule, json_get(json_get(extensions, EXTENSION), "overrides"))
        if (json_is_text(rule) && *json_string(rule) == '!')
            return error_set(err, EPERM, "%s turns off the extension " EXTENSION SO_UNTRUSTED,
                             path);
    return 0;
}

int gemini_check(const char *line, struct error *err)
{
    autofree char *own = dialects_path(&dialects_gemini, dialects_gemini.file);
    const char *const paths[] = {SYSTEM_SETTINGS, own, PROJECT_SETTINGS};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (check_settings(paths[i], line, err) < 0)
            return -EPERM;
    return check_enabled(err);
}
