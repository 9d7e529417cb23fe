#include "pool/spec.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/paths.h"
#include "base/text.h"
#include "pool/runtime.h"

static const char *optional_text(const struct json *settings, const char *name)
{
    const char *text = json_get_string(settings, name);
    return text && *text ? text : NULL;
}

static bool parse_id(const char **text, unsigned *id)
{
    char *end;
    unsigned long value = strtoul(*text, &end, 10);
    bool valid = isdigit((unsigned char)**text) && value > 0 && value < INT32_MAX;
    *text = end;
    *id = (unsigned)value;
    return valid;
}

static int parse_user(struct spec *spec, const char *user, struct error *err)
{
    const char *at = user;
    bool valid = parse_id(&at, &spec->uid);
    spec->gid = spec->uid;
    if (valid && *at == ':') {
        at++;
        valid = parse_id(&at, &spec->gid);
    }
    if (!valid || *at)
        return error_set(err, EINVAL,
                         "user: \"%.60s\" is not UID or UID:GID in numbers other than root's 0, "
                         "such as 65534:65534",
                         user);
    return 0;
}

static int check_mounts(const struct spec *spec, struct error *err)
{
    JSON_FOREACH (entry, spec->mounts)
        if (text_equal(strrchr(json_string(entry), ':'), ":rw"))
            return error_set(err, EINVAL,
                             "mounts: \"%.200s\" cannot be writable, since mounts are read-only; "
                             "drop :rw, or use --workspace",
                             json_string(entry));
    return 0;
}

bool spec_allows_host_path(const char *folder)
{
    static const char *const reserved[] = {"/proc", "/dev", "/etc", GUEST_PRIVATE, GUEST_WORKSPACE};
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (paths_within(folder, reserved[i]))
            return false;
    return !paths_within("/tmp", folder);
}

/* An engine cannot make the link, and a second mount of the folder would not be protected. */
static const char *choose_workspace_path(const struct spec *spec)
{
    const char *folder = spec->workspace_folder;
    bool usable = folder && json_true(json_get(spec->settings, "host_path")) &&
                  !spec->runtime->has_engine && spec_allows_host_path(folder);
    return usable ? folder : GUEST_WORKSPACE;
}

struct spec *spec_new(struct json *settings, struct error *err)
{
    struct spec *spec = mem_alloc(sizeof *spec);
    *spec = (struct spec){
        .image = optional_text(settings, "image"),
        .python = optional_text(settings, "python"),
        .oci_runtime = optional_text(settings, "oci_runtime"),
        .env = json_get(settings, "env"),
        .mounts = json_get(settings, "mounts"),
        .session_mounts = json_get(settings, "session_mounts"),
        .preload = json_get(settings, "preload"),
        .memory = (uint64_t)json_get_int(settings, "limits.memory", 0),
        .pids = (uint64_t)json_get_int(settings, "limits.pids", 0),
        .cpus = json_double(json_get(settings, "limits.cpus"), 0),
        .tmp_size = (uint64_t)json_get_int(settings, "limits.tmp", 0),
        .workspace_size = (uint64_t)json_get_int(settings, "limits.workspace", 0),
        .require_cgroups = json_true(json_get(settings, "require_cgroups")),
        .has_proxy = json_true(json_get(settings, "has_proxy")),
        .loopback_only = json_true(json_get(settings, "limits.loopback_only")),
        .workspace_folder = optional_text(settings, "workspace_folder"),
        .workspace_read_only = json_true(json_get(settings, "workspace_read_only")),
        .storage_folder = optional_text(settings, "storage_folder"),
        .disk = json_true(json_get(settings, "disk")),
        .settings = settings,
        .references = 1,
    };
    spec->runtime =
        runtime_choose(json_get_string(settings, "runtime"), spec->image || spec->oci_runtime, err);
    if (!spec->runtime || parse_user(spec, json_get_string(settings, "user"), err) < 0 ||
        (spec->runtime->check && spec->runtime->check(spec, err) < 0) ||
        check_mounts(spec, err) < 0) {
        spec_unref(spec);
        return NULL;
    }
    spec->workspace_path = choose_workspace_path(spec);
    spec->tmp_on_disk = spec->disk && !spec->runtime->has_claims;
    json_free(json_take(settings, "runtime")); /* "auto" equals what it stands for */
    return spec;
}

struct spec *spec_ref(struct spec *spec)
{
    spec->references++;
    return spec;
}

void spec_unref(struct spec *spec)
{
    if (!spec || --spec->references)
        return;
    json_free(spec->settings);
    free(spec);
}

const char *spec_text(const struct spec *spec, const char *name)
{
    return optional_text(spec->settings, name);
}

void spec_add_hosts(const struct spec *spec, bool as_lines, struct strv *hosts)
{
    JSON_FOREACH (listener, json_get(spec->settings, "direct")) {
        const char *name = json_get_string(listener, "host");
        const char *address = json_get_string(listener, "address");
        autofree char *entry =
            as_lines ? mem_printf("%s %s\n", address, name) : mem_printf("%s:%s", name, address);
        if (json_true(json_get(listener, "named")) && !strv_contains(hosts, entry))
            STRV_ADD(hosts, entry);
    }
}

bool spec_has_system_python(const struct spec *spec)
{
    return !spec->runtime->has_engine && !spec->python && !json_length(spec->mounts);
}

bool spec_writes_to_host(const struct spec *spec)
{
    return spec->workspace_folder && !spec->workspace_read_only;
}

bool spec_mounts_workspace(const struct spec *spec)
{
    return spec->workspace_folder || spec->storage_folder;
}

bool spec_has_host_path(const struct spec *spec)
{
    return spec->workspace_path && !text_equal(spec->workspace_path, GUEST_WORKSPACE);
}

bool spec_equal(const struct spec *a, const struct spec *b)
{
    return a->runtime == b->runtime && json_equal(a->settings, b->settings);
}
