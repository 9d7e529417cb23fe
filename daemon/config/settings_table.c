/* Every setting. Parsing, defaults and error messages all come from these rows. */
#include "daemon/config/settings.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "daemon/net/allowlist.h"
#include "daemon/net/service.h"
#include "daemon/schema/tool.h"

#define SANDBOX SETTING_SHAPES_SANDBOX
#define OR_NONE SETTING_ZERO_IS_NONE
#define CEILING SETTING_LOWER_IS_TIGHTER
#define YEAR    (365.0 * 86400)
#define TIB     0x1p40

static int check_path(const struct json *value, struct error *err)
{
    const char *path = json_string(value);
    if (path[0] != '/' && !text_after(path, "~/"))
        return error_set(err, EINVAL, "\"%.200s\" must be an absolute path, or start with ~/",
                         path);
    return 0;
}

static int check_optional_path(const struct json *value, struct error *err)
{
    return json_length(value) ? check_path(value, err) : 0;
}

static int check_paths(const struct json *paths, struct error *err)
{
    JSON_FOREACH (path, paths)
        if (check_path(path, err) < 0)
            return -EINVAL;
    return 0;
}

static int check_folder_globs(const struct json *globs, struct error *err)
{
    JSON_FOREACH (item, globs) {
        const char *glob = json_string(item);
        autofree char *framed = mem_printf("/%s/", glob);
        if (strstr(framed, "//") || strstr(framed, "/./") || strstr(framed, "/../") ||
            strstr(glob, "**") || text_after(glob, "~/") || *glob == '!')
            return error_set(err, EINVAL,
                             "\"%.200s\" must be a name or the end of a path, such as \".env*\" or "
                             "\"config/keys\", with no slash at either end and no ., .., ** or !; "
                             "it applies at any depth, and to all that a folder holds",
                             glob);
    }
    return 0;
}

static int check_modules(const struct json *names, struct error *err)
{
    JSON_FOREACH (item, names) {
        const char *name = json_string(item);
        if (!*name || isdigit((unsigned char)*name) || strpbrk(name, " ,-/"))
            return error_set(err, EINVAL,
                             "\"%.100s\" is not a module; write each as it is imported", name);
    }
    return 0;
}

static int check_url(const struct json *value, struct error *err)
{
    const char *url = json_string(value);
    if (*url && !text_after(url, "http://") && !text_after(url, "https://"))
        return error_set(err, EINVAL, "must start with http:// or https://");
    return 0;
}

/* It goes into a header. */
static int check_key(const struct json *value, struct error *err)
{
    for (const char *at = json_string(value); *at; at++)
        if (*at <= ' ' || *at > '~')
            return error_set(err, EINVAL, "a key is printable ASCII, with no spaces or line ends");
    return 0;
}

static int check_namespace(const struct json *value, struct error *err)
{
    const char *name = json_string(value);
    if (!*name || name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-")])
        return error_set(
            err, EINVAL,
            "\"%.100s\" is not a namespace, which has lower-case letters, digits and hyphens",
            name);
    return 0;
}

/* clang-format off */
const struct setting settings_of_daemon[] = {
    {"idle_timeout", SETTING_DURATION, "300",
     "Time without a call after which sandboxes are parked and stopped; 0 is never.",
     OR_NONE, .least = 0.01, .most = YEAR},
    {"context_timeout", SETTING_DURATION, "3600",
     "Time without a call for which a session's contexts put off its parking.",
     .most = YEAR},
    {"resume_timeout", SETTING_DURATION, "604800",
     "How long after the daemon stops a shim can still resume its session.",
     .most = YEAR},
    {"approval_timeout", SETTING_DURATION, "45",
     "How long a call or a connection waits for `sandboxctl approvals` before it is denied.",
     .least = 0.01, .most = YEAR},
    {"max_sandboxes", SETTING_COUNT, "256",
     "Sandboxes at once, warm ones included.",
     .least = 1, .most = 100000},
    {"require_cgroups", SETTING_BOOL, "false",
     "The default of the profile setting of that name.", .flags = 0},
    {"min_free", SETTING_SIZE, "1073741824",
     "Free space to keep on the state folder's disk. Unset, it is at most a twentieth of the disk.",
     .most = 64 * TIB},
    {"keep_for", SETTING_DURATION, "0",
     "A kept workspace that is unused for this long is deleted; 0 is never.",
     OR_NONE, .least = 1, .most = 100 * YEAR},
    {"history.max_size", SETTING_SIZE, "2147483648",
     "Contents that history keeps for one folder; the oldest are dropped first.",
     .least = 64 * KIB, .most = 64 * TIB},
    {"history.max_file", SETTING_SIZE, "104857600",
     "A larger file's changes are recorded, but cannot be undone.",
     .least = 1, .most = 64 * TIB},
    {"history.max_age", SETTING_DURATION, "2592000",
     "Contents that were replaced longer ago than this are dropped; 0 is never.",
     OR_NONE, .least = 1, .most = 100 * YEAR},
    {"audit.max_age", SETTING_DURATION, "0",
     "Records older than this are deleted; 0 is never.",
     OR_NONE, .least = 1, .most = 100 * YEAR},
    {"audit.max_size", SETTING_SIZE, "0",
     "The oldest records are deleted to keep the database below this; 0 is never.",
     OR_NONE, .least = 256 * KIB, .most = 64 * TIB},
    {"audit.max_input", SETTING_SIZE, "1048576",
     "Input kept in the record of one call.",
     .most = 16 * MIB},
    {"audit.max_output", SETTING_SIZE, "1048576",
     "Output kept in the record of one call, for each stream.",
     .most = 64 * MIB},
    {"audit.redact", SETTING_TEXTS, "[]",
     "Regular expressions whose matches are never stored.", .flags = 0},
    {"audit.redact_secrets", SETTING_BOOL, "true",
     "Whether tokens, keys and passwords of well-known shapes are kept out of the audit.", .flags = 0},
    {"audit.sync", SETTING_TEXT, "\"normal\"",
     "normal survives a crash; full also survives a loss of power, and waits for the disk.",
     .choices = "normal full"},
    {"mcpServers", SETTING_JSON, "{}",
     "Upstream MCP servers, in the form that clients use.", .flags = 0},
    {"server_idle_timeout", SETTING_DURATION, "300",
     "Time without a call after which an upstream server is stopped; 0 is never.",
     OR_NONE, .least = 0.01, .most = YEAR},
    {"embeddings.url", SETTING_TEXT, "\"\"",
     "An OpenAI-compatible endpoint, which makes the knowledge base's search semantic.",
     .check = check_url},
    {"embeddings.model", SETTING_TEXT, "\"\"",
     "The model to ask it for.", .flags = 0},
    {"embeddings.key", SETTING_TEXT, "\"\"",
     "Its API key, if it wants one.",
     SETTING_SECRET, .check = check_key},
    {"kb.max_size", SETTING_SIZE, "1073741824",
     "Size of one user's knowledge base; 0 is no limit.",
     OR_NONE, .least = 256 * KIB, .most = 64 * TIB},
    {"profiles", SETTING_JSON, "{}",
     "Profiles by name. The others inherit from \"default\".", .flags = 0},
    {0},
};

const struct setting settings_of_profile[] = {
    {"runtime", SETTING_TEXT, "\"auto\"",
     "What starts the sandboxes. auto is bwrap unless an image is named.", .flags = SANDBOX},
    {"image", SETTING_TEXT, "\"\"",
     "The container image.", .flags = SANDBOX},
    {"oci_runtime", SETTING_TEXT, "\"\"",
     "What the container engine runs the sandbox with, such as runsc.", .flags = SANDBOX},
    {"create_machine", SETTING_BOOL, "false",
     "Whether to create a podman machine when Podman needs one and has none.", .flags = SANDBOX},
    {"kubernetes.kubectl", SETTING_TEXT, "\"\"",
     "The path of kubectl. Empty: the one on PATH.",
     SANDBOX, .check = check_optional_path},
    {"kubernetes.kubeconfig", SETTING_TEXT, "\"\"",
     "The path of its config. Empty: kubectl's own choice.",
     SANDBOX, .check = check_optional_path},
    {"kubernetes.context", SETTING_TEXT, "\"\"",
     "The context in that config. Empty: the current one.", .flags = SANDBOX},
    {"kubernetes.namespace", SETTING_TEXT, "\"sandboxd\"",
     "Where the pods go.",
     SANDBOX, .check = check_namespace},
    {"kubernetes.runtime_class", SETTING_TEXT, "\"\"",
     "The pods' RuntimeClass, such as one for gVisor or Kata.", .flags = SANDBOX},
    {"kubernetes.storage_class", SETTING_TEXT, "\"\"",
     "The StorageClass of workspaces on disk. Empty: the cluster's default.", .flags = SANDBOX},
    {"kubernetes.node_selector", SETTING_VARIABLES, "{}",
     "Labels that a pod's node must have.", .flags = SANDBOX},
    {"kubernetes.pull_secrets", SETTING_TEXTS, "[]",
     "Secrets of the namespace with which to pull the image.", .flags = SANDBOX},
    {"kubernetes.requests.memory", SETTING_SIZE, "0",
     "Memory that a pod reserves; 0 is all of limits.memory.",
     SANDBOX | OR_NONE, .least = MIB, .most = 64 * TIB},
    {"kubernetes.requests.cpus", SETTING_NUMBER, "0.1",
     "Cores that a pod reserves.",
     SANDBOX, .most = 4096},
    {"kubernetes.schedule_timeout", SETTING_DURATION, "30",
     "How long a pod may wait for a node that has room for it.",
     SANDBOX, .least = 0.01, .most = 3600},
    {"python", SETTING_TEXT, "\"\"",
     "The interpreter, or a virtual environment or conda prefix.", .flags = SANDBOX},
    {"user", SETTING_TEXT, "\"65534:65534\"",
     "The uid and gid inside the sandbox.", .flags = SANDBOX},
    {"env", SETTING_VARIABLES, "{}",
     "Environment variables for the code.", .flags = SANDBOX},
    {"mounts", SETTING_TEXTS, "[]",
     "Host paths to show read-only, each as PATH or PATH:TARGET.",
     SANDBOX, .check = check_paths},
    {"preload", SETTING_TEXTS, "[]",
     "Modules to import once, before the lease.",
     SANDBOX, .check = check_modules},
    {"require_cgroups", SETTING_BOOL, "false",
     "Refuse to run anything rather than fall back to rlimits.", .flags = SANDBOX},
    {"warm", SETTING_COUNT, "2",
     "Sandboxes to keep started ahead of need. Unless 0, it grows with demand.",
     .most = 10000},
    {"users", SETTING_TEXTS, "[]",
     "Who besides the daemon's owner may use it: names, uids, @group, or *.",
     .flags = SETTING_NOT_INHERITED},
    {"workspace_roots", SETTING_TEXTS, "[]",
     "Folders beneath which --workspace may point. Empty: the owner's own folders.",
     .check = check_paths},
    {"keep", SETTING_BOOL, "false",
     "Whether each mounted folder gets a kept workspace, and other users may give --keep.", .flags = 0},
    {"disk", SETTING_BOOL, "false",
     "Whether /workspace, /tmp and HOME are on disk, and not in memory.", .flags = SANDBOX},
    {"protect", SETTING_TEXTS,
     "[\".git/hooks\", \".git/config\", \".git/config.worktree\", \".git/commondir\", "
     "\".gitmodules\", \".mcp.json\", \".vscode\", \".idea\", \".cursor\", \".claude\", \".codex\"]",
     "Paths in a mounted folder that code cannot change, since tools on the host run them.",
     .flags = SANDBOX, .check = check_folder_globs},
    {"hide", SETTING_TEXTS, "[]",
     "Globs for what code cannot read in a mounted folder.",
     .flags = SANDBOX, .check = check_folder_globs},
    {"history", SETTING_BOOL, "true",
     "Record what each run changes in a read-write folder or a kept workspace.", .flags = 0},
    {"host_path", SETTING_BOOL, "false",
     "Whether a mounted folder is at its own path, to which /workspace then leads.", .flags = SANDBOX},
    {"toolchains", SETTING_BOOL, "false",
     "Whether the user's compilers and interpreters are shown, read-only.", .flags = SANDBOX},
    {"tools", SETTING_TEXTS, "[\"run_python\", \"run_command\", \"*_file\", \"list_files\"]",
     "Names or globs of the tools that are listed and callable.",
     .check = tool_check_patterns},
    {"network.allow", SETTING_TEXTS, "[]",
     "Hosts that the code may reach through the proxy. Empty, and without network.ask: no network.",
     .check = allowlist_check},
    {"network.ask", SETTING_BOOL, "false",
     "Whether the user is asked about a public host that network.allow does not list.", .flags = 0},
    {"network.services", SETTING_JSON, "{}",
     "APIs that code calls on its loopback, while the daemon adds the headers with their keys.",
     .check = service_check},
    {"web_search.provider", SETTING_TEXT, "\"searxng\"",
     "What kind of service web_search asks.",
     .choices = "searxng brave"},
    {"web_search.url", SETTING_TEXT, "\"\"",
     "Its address. Empty: Brave's own, and none for SearXNG.",
     .check = check_url},
    {"web_search.key", SETTING_TEXT, "\"\"",
     "Its API key, which never enters a sandbox or the audit.",
     SETTING_SECRET, .check = check_key},
    {"policy", SETTING_JSON, "[]",
     "Rules that allow, deny or ask about calls. The first that matches decides.", .flags = 0},
    {"ask_if_undoable", SETTING_BOOL, "true",
     "Whether the built-in rules also ask about what undo can take back.", .flags = 0},
    {"output_mode", SETTING_TEXT, "\"exact\"",
     "exact drops nothing; compact drops blank lines from run_python's output; toon is a TOON block.",
     SETTING_ANYONE_MAY_SET, .choices = "exact compact toon"},
    {"saved_tools", SETTING_BOOL, "false",
     "Whether save_tool() may keep functions for the user's later sessions.", .flags = 0},
    {"limits.memory", SETTING_SIZE, "536870912",
     "Memory of the whole sandbox, its files included.",
     CEILING | SANDBOX, .least = 16 * MIB, .most = 64 * TIB},
    {"limits.pids", SETTING_COUNT, "128",
     "Processes and threads in the whole sandbox.",
     CEILING | SANDBOX, .least = 4, .most = 1000000},
    {"limits.cpus", SETTING_NUMBER, "0",
     "CPU quota of the whole sandbox, in cores; 0 is none.",
     CEILING | SANDBOX | OR_NONE, .least = 0.01, .most = 4096},
    {"limits.tmp", SETTING_SIZE, "67108864",
     "Size of /tmp, and also of /dev/shm and of HOME.",
     CEILING | SANDBOX, .least = 64 * KIB, .most = TIB},
    {"limits.workspace", SETTING_SIZE, "134217728",
     "Size of /workspace. On disk it includes HOME, and is 20g unless it is set.",
     CEILING | SANDBOX, .least = 64 * KIB, .most = TIB},
    {"limits.loopback_only", SETTING_BOOL, "true",
     "Whether a pod's guest keeps the code off the network. If not, only the cluster can.",
     .flags = SANDBOX | SETTING_HIGHER_IS_TIGHTER},
    {"limits.cpu_time", SETTING_DURATION, "120",
     "CPU time of one call, over all its processes; 0 is none.",
     CEILING | OR_NONE, .least = 0.01, .most = YEAR},
    {"limits.timeout", SETTING_DURATION, "30",
     "Wall time of a call that names no timeout.",
     CEILING, .least = 0.01, .most = YEAR},
    {"limits.max_timeout", SETTING_DURATION, "120",
     "The longest timeout that a call can ask for.",
     CEILING, .least = 0.01, .most = YEAR},
    {"limits.output", SETTING_SIZE, "32768",
     "Output kept from one call, stdout and stderr together.",
     CEILING, .least = 64, .most = 64 * MIB},
    {"limits.parallel", SETTING_COUNT, "8",
     "Calls of one session that run at once.",
     CEILING, .least = 1, .most = 128},
    {"limits.background", SETTING_COUNT, "0",
     "Background processes that a workspace may have at once. 0 turns them off.",
     CEILING, .most = 256},
    {"limits.background_time", SETTING_DURATION, "28800",
     "Wall time of a background process.",
     CEILING, .least = 0.01, .most = YEAR},
    {"limits.connections", SETTING_COUNT, "1000",
     "Connections to hosts that one call may ask for.",
     CEILING, .least = 1, .most = 1000000},
    {"limits.open_connections", SETTING_COUNT, "64",
     "Connections to hosts that one call has open at once.",
     CEILING, .least = 1, .most = 256},
    {"limits.traffic", SETTING_SIZE, "1073741824",
     "Bytes that one call may send to and receive from hosts.",
     CEILING, .least = KIB, .most = 64 * TIB},
    {"limits.inner_calls", SETTING_COUNT, "1000",
     "Calls to MCP servers that the code of one run may make.",
     CEILING, .most = 1000000},
    {"limits.inner_parallel", SETTING_COUNT, "16",
     "Calls to MCP servers that one run has under way at once; the rest wait.",
     CEILING, .least = 1, .most = 128},
    {0},
};
/* clang-format on */
