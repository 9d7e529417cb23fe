#include "pool/guest.h"

#include <inttypes.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "pool/ca_bundle.h"
#include "pool/runtime.h"
#include "pool/syscall_filter.h"
#include "pool/zone.h"
#include "proto/frame.h"

/* Generated from pool/guest/ by tools/embed.c. */
extern const size_t guest_boot_size;

static const char *const interpreter_variables[][2] = {
    {"LANG", "C.UTF-8"},       {"PYTHONDONTWRITEBYTECODE", "1"}, {"PYTHONHASHSEED", "0"},
    {"PYTHONNOUSERSITE", "1"}, {"PYTHONUNBUFFERED", "1"},        {"PYTHONUTF8", "1"},
};

const struct guest_folder guest_folders[] = {
    {"workspace", GUEST_WORKSPACE, 0755, true},
    {"tmp", "/tmp", 01777, false},
    {"shm", "/dev/shm", 01777, false},
    {"private", GUEST_PRIVATE, 0755, false},
    {0},
};

uint64_t guest_folder_size(const struct guest_folder *folder, const struct spec *spec)
{
    return folder->is_workspace ? spec->workspace_size : spec->tmp_size;
}

bool guest_folder_is_tmpfs(const struct guest_folder *folder, const struct spec *spec)
{
    return !folder->is_workspace || !spec->workspace_folder;
}

const char *guest_user_name(const struct spec *spec)
{
    return spec->uid == SPEC_NOBODY ? "nobody" : "sandbox";
}

void guest_arguments(struct strv *argv)
{
    /* Not -I, which would discard PYTHONHASHSEED; boot.py takes the working folder off the path. */
    STRV_ADD(argv, "-c");
    strv_printf(argv, "exec(open(0, 'rb', closefd=False).read(%zu)) # sandboxd", guest_boot_size);
}

void guest_environment(struct strv *env)
{
    for (size_t i = 0; i < COUNT_OF(interpreter_variables); i++)
        strv_printf(env, "%s=%s", interpreter_variables[i][0], interpreter_variables[i][1]);
}

/* Numerical libraries start a thread per core of the host, whatever the limits are. */
static long numeric_threads(const struct spec *spec)
{
    long threads = spec->cpus > 0 ? (long)(spec->cpus + 0.99) : sysconf(_SC_NPROCESSORS_ONLN);
    long most = (long)(spec->pids / 32);
    return threads < 1 || most < 1 ? 1 : threads < most ? threads : most;
}

/* The profile's own options come last, and so take precedence. */
static void prepend_option(struct json *env, const char *name, const char *option)
{
    const char *own = json_get_string(env, name);
    autofree char *options = mem_printf("%s%s%s", option, own ? " " : "", own ? own : "");
    json_set_string(env, name, options);
}

/* Node and the JVM size their heaps from the host's memory where they cannot read their cgroup. */
static void size_heaps(struct json *env, uint64_t memory)
{
    uint64_t megabytes = memory / MIB;
    autofree char *node = mem_printf("--max-old-space-size=%" PRIu64, megabytes * 3 / 4);
    autofree char *java = mem_printf("-XX:MaxRAM=%" PRIu64 "m -XX:MaxRAMPercentage=50", megabytes);
    prepend_option(env, "NODE_OPTIONS", node);
    prepend_option(env, "JAVA_TOOL_OPTIONS", java);
}

static struct json *environment(const struct spec *spec)
{
    static const char *const thread_counts[] = {"OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS",
                                                "MKL_NUM_THREADS", "POLARS_MAX_THREADS"};
    struct json *env = json_new_object();
    for (size_t i = 0; i < COUNT_OF(interpreter_variables); i++)
        json_set_string(env, interpreter_variables[i][0], interpreter_variables[i][1]);
    autofree char *threads = mem_printf("%ld", numeric_threads(spec));
    for (size_t i = 0; i < COUNT_OF(thread_counts); i++)
        json_set_string(env, thread_counts[i], threads);
    json_set_string(env, "HOME", GUEST_PRIVATE "/home");
    json_set_string(env, "MPLBACKEND", "agg");
    json_set_string(env, "TERM", "xterm");
    json_set_string(env, "USER", guest_user_name(spec));
    JSON_FOREACH (variable, spec->env)
        json_set(env, json_key(variable), json_copy(variable));
    if (!spec->runtime->has_engine)
        size_heaps(env, spec->memory);
    return env;
}

static void set_hex(struct json *object, const char *key, const struct buf *bytes)
{
    autobuf struct buf hex = {0};
    for (size_t i = 0; i < bytes->length; i++)
        buf_printf(&hex, "%02x", (unsigned char)buf_text(bytes)[i]);
    json_set_string(object, key, buf_text(&hex));
}

/* With its rules, since an image may have none. */
static struct json *time_zone(const struct spec *spec)
{
    autozone struct zone zone = zone_find(spec);
    struct json *described = json_new_object();
    json_set_string(described, "name", zone.name ? zone.name : "");
    set_hex(described, "rules", &zone.rules);
    return described;
}

/* A profile given to an engine would replace its own. The guest can add this one on top. */
static struct json *filter(const struct spec *spec)
{
    const struct buf *program = syscall_filter_program(spec_writes_to_host(spec), NULL);
    struct utsname host;
    if (!program || uname(&host) < 0)
        return NULL; /* the guest will not report it, and so the record will say so */
    struct json *offer = json_new_object();
    set_hex(offer, "program", program);
    json_set_string(offer, "machine", host.machine);
    json_set_int(offer, "bits", 8 * sizeof(void *));
    return offer;
}

void guest_add_setup(struct buf *out, const struct spec *spec, enum guest_cgroup cgroup,
                     const struct json *toolchains, bool hurried)
{
    static const char *const cgroup_names[] = {"none", "daemon", "engine"};
    autojson struct json *setup = json_new_object();
    json_set(setup, "env", environment(spec));
    if (toolchains)
        json_set(setup, "toolchains", json_copy(toolchains));
    json_set(setup, "zone", time_zone(spec));
    json_set(setup, "preload", json_copy(spec->preload));
    json_set_string(setup, "cgroup", cgroup_names[cgroup]);
    json_set_int(setup, "memory", (int64_t)spec->memory);
    json_set_bool(setup, "throttled", spec->cpus > 0);
    json_set_bool(setup, "hurried", hurried);
    json_set_int(setup, "pids", (int64_t)spec->pids);
    json_set_bool(setup, "shared_workspace", spec_mounts_workspace(spec));
    json_set_bool(setup, "tmp_on_disk", spec->tmp_on_disk);
    if (cgroup == GUEST_CGROUP_ENGINE)
        json_set(setup, "filter", filter(spec));
    json_set_bool(setup, "proxy", spec->has_proxy);
    autobuf struct buf certificates = {0};
    if (spec->has_proxy) {
        json_set(setup, "services", json_copy(json_get(spec->settings, "services")));
        json_set(setup, "direct", json_copy(json_get(spec->settings, "direct")));
        ca_bundle_add(&certificates);
    }
    frame_add(out, FRAME_SETUP, 0, setup, buf_text(&certificates), certificates.length);
}

void guest_add_zygote(struct buf *out, const struct spec *spec)
{
    struct json *sizes = json_new_object();
    for (const struct guest_folder *folder = guest_folders; folder->name; folder++)
        json_set_int(sizes, folder->path, (int64_t)guest_folder_size(folder, spec));
    autojson struct json *plan = json_new_object();
    json_set(plan, "folders", sizes);
    const struct buf *program = syscall_filter_program(false, NULL);
    if (program) /* without it, no fork starts */
        set_hex(plan, "filter", program);
    frame_add(out, FRAME_ZYGOTE, 0, plan, NULL, 0);
}
