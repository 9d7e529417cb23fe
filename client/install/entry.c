#include "client/install/entry.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/paths.h"
#include "base/text.h"
#include "client/mount_option.h"
#include "client/project.h"
#include "proto/hello.h"

#define SHIM "sandbox-mcp"

/* Fails unless a client would read the text back unchanged. */
static int check_literal(const char *text, struct error *err)
{
    autobuf struct buf inert = {0};
    text_add_inert(&inert, text, strlen(text), false);
    if (!*text || !text_equal(text, buf_text(&inert)))
        return error_set(err, EINVAL, "\"%s\" is empty, or is not plain UTF-8 text", text);
    if (strchr(text, '$'))
        return error_set(err, EINVAL, "clients take the $ in %s for a variable; rename it", text);
    return 0;
}

/* Absolute, since a client starts its servers wherever it likes. */
static int add_workspace(struct strv *args, const char *typed, struct error *err)
{
    if (text_after(typed, "${")) {
        STRV_ADD(args, "--workspace", typed);
        return 0;
    }
    const char *mode = strrchr(typed, ':');
    mode = text_equal(mode, ":ro") || text_equal(mode, ":rw") ? mode : "";
    autofree char *folder = mem_copy(typed, strlen(typed) - strlen(mode));
    autofree char *absolute = paths_absolute(folder);
    autofree char *real = realpath(absolute, NULL);
    struct stat info;
    if (!*folder || !real || stat(real, &info) < 0 || !S_ISDIR(info.st_mode))
        return error_set(err, ENOTDIR, "--workspace: there is no folder \"%s\"", folder);
    STRV_ADD(args, "--workspace");
    strv_printf(args, "%s%s", real, mode);
    return check_literal(real, err);
}

static int add_mounts(struct strv *args, const struct options *options, struct error *err)
{
    autostrv struct strv mounts = {0};
    if (mount_option_list(options, &mounts, err) < 0)
        return -EINVAL;
    STRV_FOREACH (mount, &mounts) {
        STRV_ADD(args, "--mount", mount);
        if (!text_after(mount, "${") && check_literal(mount, err) < 0)
            return -EINVAL;
    }
    return 0;
}

struct json *entry_new(const char *type, const struct options *options, struct error *err)
{
    const char *profile = options_get(options, "--profile");
    const char *workspace = options_get(options, "--workspace");
    const char *keep = options_get(options, "--keep");
    autofree char *shim = paths_find_sibling(SHIM);
    autostrv struct strv args = {0};
    if (!shim) {
        error_set(err, ENOENT, SHIM " is neither beside sandboxctl nor on PATH; install it");
        return NULL;
    }
    if (profile)
        STRV_ADD(&args, "--profile", profile);
    if (keep)
        STRV_ADD(&args, "--keep", keep);
    if (options_get(options, "--project"))
        STRV_ADD(&args, "--project");
    if (project_check_options(options, err) < 0 || check_literal(shim, err) < 0 ||
        (keep && hello_check_keep(keep, err) < 0) || (profile && check_literal(profile, err) < 0) ||
        (workspace && add_workspace(&args, workspace, err) < 0) ||
        add_mounts(&args, options, err) < 0)
        return NULL;
    struct json *entry = json_new_object();
    json_set_string(entry, "type", type);
    json_set_string(entry, "command", shim);
    json_set(entry, "args", args.count ? json_new_strings(&args) : NULL);
    return entry;
}

bool entry_is_ours(const struct json *entry)
{
    const char *command = json_get_string(entry, "command");
    return command && text_equal(basename(command), SHIM);
}

/* Replaces every use of the option, or appends it if there is none. */
static void set_option(struct strv *args, const char *name, const char *value)
{
    autofree char *joined = mem_printf("%s=", name);
    bool found = false;
    for (size_t i = 0; i < args->count; i++) {
        if (text_after(args->items[i], joined)) {
            free(args->items[i]);
            args->items[i] = mem_printf("%s%s", joined, value);
            found = true;
        } else if (text_equal(args->items[i], name) && i + 1 < args->count) {
            mem_replace(&args->items[++i], value);
            found = true;
        }
    }
    if (!found)
        STRV_ADD(args, name, value);
}

static void remove_option(struct strv *args, const char *name, bool has_value)
{
    autofree char *joined = mem_printf("%s=", name);
    struct strv rest = {0};
    for (size_t i = 0; i < args->count; i++) {
        if (text_equal(args->items[i], name))
            i += has_value;
        else if (!text_after(args->items[i], joined))
            STRV_ADD(&rest, args->items[i]);
    }
    strv_free(args);
    *args = rest;
}

int entry_inherit(struct json *entry, const struct json *old, struct error *err)
{
    const struct json *old_args = json_get(old, "args");
    const struct json *new_args = json_get(entry, "args");
    if (!old_args || !new_args)
        return 0;
    autostrv struct strv args = {0};
    JSON_FOREACH (word, old_args)
        if (json_is_text(word))
            STRV_ADD(&args, json_string(word));
    if (json_type(old_args) != JSON_ARRAY || args.count < json_length(old_args))
        return error_set(err, EINVAL, "the entry's args are not a list of plain strings");
    autostrv struct strv mounts = {0};
    for (const struct json *name = json_first(new_args); name; name = json_next(name)) {
        const char *option = json_string(name);
        if (text_equal(option, "--project")) {
            remove_option(&args, "--workspace", true);
            if (!strv_contains(&args, option))
                STRV_ADD(&args, option);
            continue;
        }
        name = json_next(name);
        if (text_equal(option, "--workspace"))
            remove_option(&args, "--project", false);
        if (text_equal(option, "--mount"))
            STRV_ADD(&mounts, option, json_string(name));
        else
            set_option(&args, option, json_string(name));
    }
    if (mounts.count) /* they take the place of all the old ones */
        remove_option(&args, "--mount", true);
    strv_extend(&args, &mounts);
    json_set(entry, "args", json_new_strings(&args));
    return 0;
}
