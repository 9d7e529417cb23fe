/* It goes through the real daemon, as a client does, so what it reports is what agents get. Each
 * probe runs in a session with tightened limits, and is bounded in case the limit does not hold. */
#include <string.h>

#include "base/paths.h"
#include "base/text.h"
#include "client/audit/source.h"
#include "client/autostart.h"
#include "client/doctor/hooks.h"
#include "client/doctor/pods.h"
#include "client/doctor/probe.h"
#include "client/doctor/toolchains.h"
#include "client/table.h"
#include "client/verb.h"

#define CGROUP_FIX                                                                                 \
    "run sandboxd as a systemd service (docs/service.md), or from a login session with a user "    \
    "manager, on a host with cgroup v2; on cgroup v1 it takes root"

#define POD_FIX "a pod has no pids limit of its own; docs/runtimes.md explains each word"

#define APPARMOR_LABEL "sandboxd-bwrap//&sandboxd-guest (enforce)"
#define FORKED_LABEL   "sandboxd-guest//&sandboxd-zygote (enforce)"
#define APPARMOR_FIX                                                                               \
    "for a second layer of isolation, install sandboxd's Debian package, or its AppArmor profile " \
    "as docs/service.md describes"

#define SNAP_DETAIL                                                                                \
    "this Docker is a snap, so mounts and workspaces in /tmp, /usr, /opt, /srv and /var/lib are "  \
    "refused"
#define SNAP_FIX "install Docker with apt (the package docker.io) in its place"

struct probe {
    const char *name;
    const char *limits; /* JSON */
    const char *code;
    const char *breach; /* that it must cause; NULL if it must succeed */
    const char *claim;
    const char *fix;
};

static const char isolation_code[] =
    "import contextlib, os\n"
    "with contextlib.suppress(OSError):\n"
    "    print(open('/proc/self/attr/apparmor/current').read().strip())\n"
    "status = dict(line.split(':\\t', 1) for line in open('/proc/self/status') if ':\\t' in line)\n"
    "assert os.getuid() != 0, 'it runs as root'\n"
    "assert int(status['CapEff'], 16) == 0, 'it has capabilities'\n"
    "assert status.get('NoNewPrivs', '1').strip() == '1', 'it can gain privileges'\n"
    "assert os.statvfs('/usr').f_flag & os.ST_RDONLY, '/usr is writable'\n";

static const char route_code[] =
    "up = [n for n in open('/proc/net/route').readlines()[1:] if not n.startswith('lo')]\n"
    "assert not up, 'it has a route to a network'\n";

/* clang-format off */
static const struct probe start_probe =
    {"sandbox", "{}", "assert 6 * 7 == 42\n" TOOLCHAINS_LIST_CODE, NULL,
     "a sandbox starts and runs Python", NULL};

static const struct probe isolation_probe =
    {"isolation", "{}", isolation_code, NULL,
     "not root, no capabilities, a read-only system",
     "use the bwrap runtime, or correct the engine's own settings"};

static const struct probe limit_probes[] = {
    {"wall_time", "{\"timeout\": 0.3}", "import time; time.sleep(20)", "wall_time",
     "a run is stopped at its timeout", "report this as a bug"},
    {"cpu_time", "{\"cpu_time\": 0.3}",
     "import time\nwhile time.process_time() < 20: pass", "cpu_time",
     "a run is stopped at its CPU time", "report this as a bug"},
    {"memory", "{\"memory\": \"96m\"}", "held = [b'x' * 2**20 for _ in range(256)]", "memory",
     "a run cannot pass the memory limit", CGROUP_FIX},
    {"pids", "{\"pids\": 64}",
     "import os, time\nfor _ in range(80):\n    if os.fork() == 0: time.sleep(9); os._exit(0)\n"
     "time.sleep(2)", "pids",
     "a run cannot pass the process limit", CGROUP_FIX},
    {"disk", "{\"tmp\": \"1m\"}", "open('/tmp/fill', 'wb').write(bytes(4 * 2**20))", "disk",
     "/tmp has a size", "upgrade bubblewrap or the engine"},
    {"output", "{\"output\": 1024}", "print('x' * 4096)", "output",
     "output is cut at its cap", "report this as a bug"},
};

static const struct probe route_probe =
    {"network", "{}", route_code, NULL,
     "no route to a network", "use the bwrap runtime, or correct the engine's own settings"};
/* clang-format on */

static int run_alone(const struct probe *probe, const char *profile, struct json **fields,
                     struct error *err)
{
    autoconnection struct connection connection = {.fd = -1};
    int result = probe_open(&connection, profile, probe->limits, err);
    return result < 0 ? result : probe_run(&connection, probe->code, NULL, fields, err);
}

/* Unless `kept` is NULL, it gets the result's fields. */
static bool check_probe(struct json *checks, const struct probe *probe, const char *profile,
                        struct json **kept)
{
    autojson struct json *fields = NULL;
    struct error err;
    int result = run_alone(probe, profile, &fields, &err);
    bool holds = !probe->breach && text_equal(json_get_string(fields, "status"), "success");
    JSON_FOREACH (kind, json_get(fields, "breaches"))
        holds |= text_equal(json_string(kind), probe->breach);
    if (holds)
        probe_report(checks, probe->name, "ok", probe->claim, NULL);
    else
        probe_report(checks, probe->name, "failed",
                     result < 0 ? err.text : probe_failure_reason(fields), probe->fix);
    if (kept)
        *kept = TAKE(fields);
    return holds;
}

static bool check_config(struct json *checks)
{
    autofree char *output = NULL;
    struct error err;
    int status = autostart_run("--check", &output, &err);
    probe_report(checks, "config", status ? "failed" : "ok", status < 0 ? err.text : output, NULL);
    return status == 0;
}

/* The probe's audit row. With a container engine, only that shows the enforcement in use. */
static struct json *row_of(int64_t probe)
{
    autosource struct source source = {0};
    struct json *row = NULL;
    if (probe && source_open(&source, NULL, NULL) == 0)
        source_find_run(&source, probe, &row, NULL);
    return row;
}

static void check_enforcement(struct json *checks, const struct json *run, bool in_pods)
{
    autojson struct json *status = NULL;
    if (verb_request("status", NULL, false, &status, NULL) < 0)
        return;
    const char *held = json_get_string(run, "enforcement");
    held = held ? held : json_get_string(status, "enforcement");
    const char *cause = in_pods ? NULL : json_get_string(status, "no_cgroups");
    if (!held)
        return;
    bool whole = text_after(held, "cgroup") && !strchr(held, ',');
    autofree char *detail = mem_printf("limits are held by %s%s%s", held,
                                       !whole && cause ? ", since there are no cgroups: " : "",
                                       !whole && cause ? cause : "");
    const char *fix = in_pods ? POD_FIX : CGROUP_FIX;
    probe_report(checks, "enforcement", whole ? "ok" : "warning", detail, whole ? NULL : fix);
}

/* `fields` is the result of the isolation probe. */
static void check_apparmor(struct json *checks, const struct json *fields)
{
    const char *label = json_string(json_first(json_get(fields, "stdout")));
    if (!label)
        return;
    bool confined = text_equal(label, APPARMOR_LABEL) || text_equal(label, FORKED_LABEL);
    autofree char *detail = mem_printf("sandboxes run as %s", label);
    probe_report(checks, "apparmor", confined ? "ok" : "warning", detail,
                 confined ? NULL : APPARMOR_FIX);
}

/* The probes mount no folder, so they can pass where a session with a workspace would not. */
static void check_docker_snap(struct json *checks)
{
    autofree char *docker = paths_find_program("docker", NULL);
    if (docker && strstr(docker, "/snap/bin/"))
        probe_report(checks, "docker", "warning", SNAP_DETAIL, SNAP_FIX);
}

static void check_servers(struct json *checks)
{
    autojson struct json *rows = NULL;
    autostrv struct strv names = {0};
    verb_request("servers", connection_session_hello(NULL, NULL), false, &rows, NULL);
    JSON_FOREACH (row, rows)
        if (json_type(json_get(row, "sandbox")) == JSON_BOOL)
            STRV_ADD(&names, json_get_string(row, "name"));
    autofree char *list = strv_join(&names, ", ");
    autofree char *detail = mem_printf("these MCP servers run unsandboxed: %s", list);
    if (names.count)
        probe_report(checks, "servers", "warning", detail,
                     "add \"sandbox\": \"PROFILE\" to each entry");
}

static void print_checks(const struct json *checks)
{
    JSON_FOREACH (check, checks) {
        table_print_line("%-8s %-12s %s", json_get_string(check, "status"),
                         json_get_string(check, "check"), json_get_string(check, "detail"));
        if (json_get_string(check, "fix"))
            table_print_line("%-8s %-12s fix: %s", "", "", json_get_string(check, "fix"));
    }
}

static int run(const struct options *options)
{
    const char *profile = options_get(options, "--profile");
    autojson struct json *checks = json_new_array();
    bool sound = check_config(checks);
    autojson struct json *first = NULL;
    bool starts = check_probe(checks, &start_probe, profile, &first);
    toolchains_report(checks, first);
    autojson struct json *row = row_of(json_get_int(first, "run", 0));
    const char *runtime = json_get_string(row, "runtime");
    bool in_pods = text_equal(runtime, "kubernetes");
    check_enforcement(checks, row, in_pods);
    if (starts && text_equal(runtime, "docker"))
        check_docker_snap(checks);
    check_servers(checks);
    autojson struct json *isolation = NULL;
    sound &= starts && check_probe(checks, &isolation_probe, profile, &isolation);
    if (text_equal(runtime, "bwrap"))
        check_apparmor(checks, isolation);
    for (size_t i = 0; starts && i < COUNT_OF(limit_probes); i++)
        sound &= check_probe(checks, &limit_probes[i], profile, NULL);
    if (starts && in_pods) {
        sound &= pods_check_network(checks, profile);
        pods_check_pids(checks, profile);
    } else if (starts) {
        sound &= check_probe(checks, &route_probe, profile, NULL);
    }
    sound &= hooks_check(checks);

    if (options_get(options, "--json"))
        verb_print_json(checks);
    else
        print_checks(checks);
    return sound && starts ? 0 : 1;
}

const struct verb doctor_verb = {
    .name = "doctor",
    .summary = "Start real sandboxes, provoke each limit, and say what holds",
    .options = (const struct option_row[]){{"--profile", "NAME", "check this profile", NULL},
                                           OPTION_JSON,
                                           {0}},
    .examples = "  sandboxctl doctor\n",
    .run = run,
};
