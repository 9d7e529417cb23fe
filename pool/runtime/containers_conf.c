#include "pool/runtime/containers_conf.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/text.h"
#include "pool/runtime/command.h"
#include "proto/toml.h"

#define WHOLE_VARIABLE    "CONTAINERS_CONF"
#define OVERRIDE_VARIABLE "CONTAINERS_CONF_OVERRIDE"

static const char *const emptied_lists[] = {
    "annotations", "cgroup_conf", "default_sysctls", "devices", "env", "mounts", "volumes",
};

static void add_with_drop_ins(struct strv *files, const char *folder)
{
    autofree char *pattern = mem_printf("%s/containers/containers.conf.d/*.conf", folder);
    strv_printf(files, "%s/containers/containers.conf", folder);
    glob_t found = {0};
    if (glob(pattern, 0, NULL, &found) == 0)
        strv_add_all(files, (const char *const *)found.gl_pathv);
    globfree(&found);
}

/* What a Podman before 4.8 reads, in its order. */
static void add_usual_files(struct strv *files)
{
    if (paths_variable(WHOLE_VARIABLE)) {
        STRV_ADD(files, paths_variable(WHOLE_VARIABLE));
        return;
    }
    STRV_ADD(files, "/usr/share/containers/containers.conf");
    add_with_drop_ins(files, "/etc");
    autofree char *in_home = paths_absolute("~/.config");
    const char *chosen = paths_variable("XDG_CONFIG_HOME");
    if (geteuid() != 0 && (chosen || in_home))
        add_with_drop_ins(files, chosen ? chosen : in_home);
}

static char *dotted_name(char *const *keys, size_t count)
{
    struct buf name = {0};
    for (size_t i = 0; i < count; i++) {
        autojson struct json *key = json_new_string(keys[i]);
        autofree char *quoted = json_text(key);
        buf_printf(&name, "%s%s", i ? "." : "", quoted);
    }
    return buf_take(&name);
}

/* `tables` maps each table's name to its keys, and those to their values as written. A later value
 * replaces an earlier one, as in Podman. Returns whether the text is TOML. */
static bool merge(struct json *tables, const char *text)
{
    autotoml struct toml_reader reader = {text};
    while (toml_read(&reader)) {
        if (!reader.value || reader.path.count < 2)
            continue;
        size_t depth = reader.path.count - 1;
        autofree char *table = dotted_name(reader.path.items, depth);
        autofree char *key = dotted_name(reader.path.items + depth, 1);
        struct json *keys = json_take(tables, table);
        json_set(json_set(tables, table, keys ? keys : json_new_object()), key,
                 json_new_bytes(reader.value, (size_t)(reader.value_end - reader.value)));
    }
    return !reader.failed;
}

static char *merged_text(const struct json *tables)
{
    struct buf text = {0};
    JSON_FOREACH (table, tables) {
        buf_printf(&text, "[%s]\n", json_key(table));
        JSON_FOREACH (value, table)
            buf_printf(&text, "%s = %s\n", json_key(value), json_string(value));
    }
    return buf_take(&text);
}

static int merge_files(struct json *tables, const struct strv *files, struct error *err)
{
    STRV_FOREACH (path, files) {
        autobuf struct buf text = {0};
        if ((errno = -file_read(path, MIB, &text)) && errno != ENOENT)
            return error_errno(err, "cannot read Podman's settings in %s", path);
        if (!merge(tables, buf_text(&text)))
            return error_set(err, EINVAL, "%s is not valid TOML; correct it", path);
    }
    return 0;
}

static void merge_ours(struct json *tables, bool has_override)
{
    autobuf struct buf text = {0};
    buf_add_text(&text, "[containers]\nbase_hosts_file = 'none'\nseccomp_profile = ''\ntz = ''\n");
    /* Once an earlier file has turned `append` on, an empty list would replace nothing. */
    for (size_t i = 0; i < COUNT_OF(emptied_lists); i++)
        buf_printf(&text, "%s = [%s]\n", emptied_lists[i], has_override ? "{append = false}" : "");
    merge(tables, buf_text(&text));
}

/* By rename, since other clients may be reading it. Returns 0 or -errno. */
static int save(const char *folder, const char *path, const char *text)
{
    autobuf struct buf old = {0};
    if (file_read(path, MIB, &old) == 0 && text_equal(buf_text(&old), text))
        return 0;
    int result = file_make_folders(folder);
    if (result < 0)
        return result;
    autofree char *draft = mem_printf("%s.new", path);
    autoclose int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    result = fd < 0 ? -errno : file_write_all(fd, text, strlen(text));
    return result == 0 && rename(draft, path) < 0 ? -errno : result;
}

char *containers_conf_folder(void)
{
    return paths_in_state("podman-settings");
}

int containers_conf_apply(struct strv *env, bool has_override, struct error *err)
{
    autostrv struct strv files = {0};
    if (!has_override)
        add_usual_files(&files);
    if (paths_variable(OVERRIDE_VARIABLE))
        STRV_ADD(&files, paths_variable(OVERRIDE_VARIABLE));
    autojson struct json *tables = json_new_object();
    int result = merge_files(tables, &files, err);
    if (result < 0)
        return result;
    merge_ours(tables, has_override);

    autofree char *text = merged_text(tables);
    autofree char *folder = containers_conf_folder();
    autofree char *path = mem_printf("%s/containers.conf", folder);
    if ((errno = -save(folder, path, text)))
        return error_errno(err, "cannot write %s", path);
    const char *variable = has_override ? OVERRIDE_VARIABLE : WHOLE_VARIABLE;
    command_environment(env, COMMAND_WORDS(variable, OVERRIDE_VARIABLE));
    strv_printf(env, "%s=%s", variable, path);
    return 0;
}
