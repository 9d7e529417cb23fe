#include "daemon/mcp/instructions.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/units.h"
#include "base/utf8.h"
#include "pool/mounts.h"
#include "pool/runtime.h"

#define QUOTED_MAX 600 /* bytes of a list or a path */

static bool runs_code(const struct tool *tool)
{
    return tool->runs_code;
}

static bool uses_workspace(const struct tool *tool)
{
    return tool->runs_code || text_equal(tool->subject, "path");
}

static bool uses_network(const struct tool *tool)
{
    return tool->runs_code || text_equal(tool->subject, "url");
}

static bool offers_any(const struct profile *profile, bool (*matches)(const struct tool *))
{
    for (const struct tool *const *tool = tools; *tool; tool++)
        if (matches(*tool) && profile_offers(profile, (*tool)->name))
            return true;
    return false;
}

static struct units_text size_limit(const struct profile *profile, const char *name)
{
    return units_size((uint64_t)settings_number(profile->settings, name));
}

/* As JSON, so that a name cannot pass for a sentence. */
static void add_quoted(struct buf *out, const struct json *value)
{
    autofree char *text = json_text(value);
    size_t shown = utf8_floor(text, strlen(text), QUOTED_MAX);
    buf_printf(out, "%.*s%s", (int)shown, text, text[shown] ? "... and more" : "");
}

static bool is_throwaway(const struct profile *profile)
{
    return !profile->spec->workspace_folder && !profile->kept;
}

static const char *workspace_sentence(const struct profile *profile)
{
    const struct spec *spec = profile->spec;
    if (!spec->workspace_folder && profile->kept)
        return "/workspace is kept: its files last between sessions.";
    if (!spec->workspace_folder)
        return "/workspace is throwaway, for this session only.";
    return spec->workspace_read_only
               ? "/workspace is the user's real folder, read-only: writes fail."
               : "/workspace is the user's real folder: changes are real.";
}

static bool cluster_decides_network(const struct spec *spec)
{
    return spec->runtime->has_network && !spec->loopback_only;
}

static void add_services(struct buf *out, const struct json *services)
{
    buf_add_text(out, " Call these APIs by plain HTTP at the address in their variable, plus a "
                      "path; the credentials are added for you:");
    JSON_FOREACH (service, services)
        buf_printf(out, " $%s is %s%s", json_get_string(service, "env"),
                   json_get_string(service, "url"), json_next(service) ? "," : ".");
}

/* An agent that is not told what its code can reach spends calls on finding out. */
static void add_network(struct buf *out, const struct profile *profile, bool for_code)
{
    const struct json *hosts = settings_get(profile->settings, "network.allow");
    bool direct = for_code && cluster_decides_network(profile->spec);
    bool asks = json_true(settings_get(profile->settings, "network.ask"));
    const struct json *services = settings_get(profile->settings, "network.services");
    bool has_services = for_code && json_length(services);
    if (has_services)
        add_services(out, services);
    if (!json_length(hosts) && !asks) {
        buf_add_text(out, direct         ? " Network: what the cluster allows."
                          : has_services ? " No other network."
                                         : " No network.");
        return;
    }
    buf_printf(out, " Network: %s by the preset HTTP proxy, to ",
               direct ? "what the cluster allows, and" : "only");
    if (json_length(hosts)) {
        add_quoted(out, hosts);
        buf_add_text(out, asks ? " and " : ".");
    }
    if (asks)
        buf_add_text(out, "public hosts that the user allows. Just connect: the user is asked "
                          "about a new host while the connection waits.");
    if (for_code && json_length(json_get(profile->spec->settings, "direct")))
        buf_add_text(out, " A listed host:port also works without the proxy, as for psql.");
}

static void add_workspace(struct buf *out, const struct profile *profile)
{
    const struct spec *spec = profile->spec;
    buf_printf(out, " %s", workspace_sentence(profile));
    if (!spec->workspace_folder) {
        buf_printf(out,
                   " It %s, holds %s, and is not a folder of the user's: put what they "
                   "need in your reply.",
                   profile->kept ? "may be shared with other sessions" : "starts empty",
                   size_limit(profile, "limits.workspace").text);
        return;
    }
    autojson struct json *folder = json_new_string(spec->workspace_folder);
    bool has_host_path = spec_has_host_path(spec);
    buf_add_text(out, has_host_path ? " It is a link to " : " The user knows it as ");
    add_quoted(out, folder);
    buf_add_text(out, has_host_path ? ", the folder's path for the user too; calls take either."
                                    : "; in calls, use paths under /workspace.");
}

static void add_mounts(struct buf *out, const struct spec *spec)
{
    if (!json_length(spec->mounts))
        return;
    autojson struct json *targets = json_new_array();
    JSON_FOREACH (mount, spec->mounts) {
        autofree char *source = NULL;
        autofree char *target = NULL;
        mounts_parse(json_string(mount), &source, &target);
        json_append(targets, json_new_string(target));
    }
    buf_add_text(out, " Code can also read these paths from the host: ");
    add_quoted(out, targets);
    buf_add_char(out, '.');
}

static void add_toolchains(struct buf *out, const struct spec *spec)
{
    if (json_true(json_get(spec->settings, "toolchains")) && !spec->runtime->has_engine)
        buf_add_text(out, " The user's compilers and interpreters are on PATH, read-only; their "
                          "caches are in HOME.");
}

static void add_lifetimes(struct buf *out, const struct profile *profile)
{
    struct units_text tmp = size_limit(profile, "limits.tmp");
    buf_add_text(out, " Code starts in /workspace.");
    if (profile->kept || profile->spec->disk)
        buf_printf(out, " HOME is on disk, and lasts %s. /tmp (%s) lasts",
                   profile->kept ? "between sessions" : "for this session", tmp.text);
    else
        buf_printf(out, " /tmp and HOME (%s each) last", tmp.text);
    buf_add_text(out, " as long as the sandbox, which may be stopped when idle; the next result "
                      "then says so.");
    if (profile_has_background(profile))
        buf_printf(out,
                   " Processes end with their call, but for up to %.0f that run_command starts "
                   "with background or leaves running.",
                   settings_number(profile->settings, "limits.background"));
    else
        buf_add_text(out, " Processes end with their call, background ones too.");
    if (profile_offers(profile, "run_python"))
        buf_add_text(out, " Python variables last only between calls that name the same context.");
}

static void add_limits(struct buf *out, const struct profile *profile)
{
    double cpu_time = settings_number(profile->settings, "limits.cpu_time");
    buf_printf(out,
               " The sandbox has %s of memory and %" PRIu64 " processes and threads. A call has %s "
               "of output and %s of time (up to %s with timeout)",
               size_limit(profile, "limits.memory").text, profile->spec->pids,
               size_limit(profile, "limits.output").text,
               units_duration(profile_timeout(profile, 0)).text,
               units_duration(profile_timeout(profile, INFINITY)).text);
    if (cpu_time > 0)
        buf_printf(out, ", and %s of CPU time", units_duration(cpu_time).text);
    buf_add_char(out, '.');
}

void instructions_set(struct json *result, const struct profile *profile, bool awaits_root)
{
    bool has_code = offers_any(profile, runs_code);
    bool has_files = offers_any(profile, uses_workspace);
    bool has_network = offers_any(profile, uses_network);
    if (!has_files && !has_network)
        return;
    autobuf struct buf text = {0};
    buf_add_text(&text, "This session has one Linux sandbox, isolated from the user's computer.");
    if (has_files && awaits_root)
        buf_add_text(&text, " /workspace is the user's real folder if their client has one open; "
                            "the tools' descriptions say whether it is.");
    else if (has_files)
        add_workspace(&text, profile);
    if (has_code) {
        add_mounts(&text, profile->spec);
        add_toolchains(&text, profile->spec);
        add_lifetimes(&text, profile);
        add_limits(&text, profile);
    }
    if (has_network)
        add_network(&text, profile, has_code);
    json_set_string(result, "instructions", buf_text(&text));
}

bool instructions_tool_is_contained(const struct tool *tool, const struct profile *profile)
{
    const struct spec *spec = profile->spec;
    bool has_network = spec->has_proxy || cluster_decides_network(spec);
    return uses_workspace(tool) && is_throwaway(profile) && !(tool->runs_code && has_network);
}

static void describe_timeout(struct json *entry, const struct profile *profile)
{
    struct json *properties = json_edit(json_edit(entry, "inputSchema"), "properties");
    autofree char *words =
        mem_printf("Seconds; default %.15g, max %.15g", profile_timeout(profile, 0),
                   profile_timeout(profile, INFINITY));
    if (json_get(properties, "timeout"))
        json_set_string(json_edit(properties, "timeout"), "description", words);
}

struct json *instructions_describe_tool(const struct tool *tool, const struct profile *profile)
{
    struct json *entry = tool_describe(tool, profile_has_background(profile));
    autobuf struct buf text = {0};
    buf_add_text(&text, tool->description);
    if (uses_workspace(tool))
        buf_printf(&text, "\n%s", workspace_sentence(profile));
    if (tool->runs_code) {
        buf_printf(&text, " /tmp lasts until idle%s. %s RAM, %s output.",
                   profile_has_background(profile) ? "" : "; processes end with the call",
                   size_limit(profile, "limits.memory").text,
                   size_limit(profile, "limits.output").text);
        describe_timeout(entry, profile);
        if (profile->spec->has_proxy || cluster_decides_network(profile->spec))
            json_set_bool(json_edit(entry, "annotations"), "openWorldHint", true);
    }
    if (uses_network(tool))
        add_network(&text, profile, tool->runs_code);
    json_set_string(entry, "description", buf_text(&text));
    return entry;
}
