/* It goes through the real daemon, as a client does, so what it reports is what agents get. Each
 * probe runs in a session with tightened limits, and is bounded in case the limit does not hold. */
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "client/audit/source.h"
#include "client/autostart.h"
#include "client/table.h"
#include "client/verb.h"

#define CGROUP_FIX                                                                                 \
    "run sandboxd as a systemd service (docs/service.md), or from a login session with a user "    \
    "manager, on a host with cgroup v2; on cgroup v1 it takes root"

struct probe {
    const char *name;
    const char *limits; /* JSON */
    const char *code;
    const char *breach; /* that it must cause; NULL if it must succeed */
    const char *claim;
    const char *fix;
};

static const char isolation_code[] =
    "import os\n"
    "status = dict(line.split(':\\t', 1) for line in open('/proc/self/status') if ':\\t' in line)\n"
    "assert os.getuid() != 0, 'it runs as root'\n"
    "assert int(status['CapEff'], 16) == 0, 'it has capabilities'\n"
    "assert status.get('NoNewPrivs', '1').strip() == '1', 'it can gain privileges'\n"
    "assert os.statvfs('/usr').f_flag & os.ST_RDONLY, '/usr is writable'\n"
    "up = [n for n in open('/proc/net/route').readlines()[1:] if not n.startswith('lo')]\n"
    "assert not up, 'it has a route to a network'\n";

/* clang-format off */
static const struct probe probes[] = {
    {"sandbox", "{}", "assert 6 * 7 == 42", NULL,
     "a sandbox starts and runs Python", NULL},
    {"isolation", "{}", isolation_code, NULL,
     "not root, no capabilities, a read-only system, no network",
     "use the bwrap runtime, or correct the engine's own settings"},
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
/* clang-format on */

static void report(struct json *checks, const char *name, const char *status, const char *detail,
                   const char *fix)
{
    struct json *check = json_append(checks, json_new_object());
    json_set_string(check, "check", name);
    json_set_string(check, "status", status);
    json_set_string(check, "detail", detail);
    json_set_string(check, "fix", fix);
}

static int run_probe(const struct probe *probe, const char *profile, struct json **fields,
                     struct error *err)
{
    autojson struct json *hello = connection_session_hello(profile, NULL);
    struct json *limits = NULL;
    json_parse(probe->limits, strlen(probe->limits), &limits, NULL);
    json_set(hello, "limits", limits);
    json_set_string(json_set(hello, "client", json_new_object()), "name", "sandboxctl doctor");

    autoconnection struct connection connection = {.fd = -1};
    int result = connection_open(&connection, hello, true, NULL, err);
    if (result < 0)
        return result;
    struct json *params = json_new_object();
    json_set_string(params, "name", "run_python");
    json_set_string(json_set(params, "arguments", json_new_object()), "code", probe->code);
    autojson struct json *reply = NULL;
    result = connection_ask(&connection, "tools/call", params, &reply, err);
    *fields = json_take(reply, "structuredContent");
    return result;
}

static const char *last_words(const struct json *fields)
{
    const char *words = json_get_string(fields, "error");
    JSON_FOREACH (line, json_get(fields, "stderr"))
        words = json_string(line);
    return words ? words : "the run went past the limit, and nothing stopped or reported it";
}

static bool check_probe(struct json *checks, const struct probe *probe, const char *profile,
                        int64_t *run)
{
    autojson struct json *fields = NULL;
    struct error err;
    int result = run_probe(probe, profile, &fields, &err);
    *run = json_get_int(fields, "run", 0);
    bool holds = !probe->breach && text_equal(json_get_string(fields, "status"), "success");
    JSON_FOREACH (kind, json_get(fields, "breaches"))
        holds |= text_equal(json_string(kind), probe->breach);
    if (holds)
        report(checks, probe->name, "ok", probe->claim, NULL);
    else
        report(checks, probe->name, "failed", result < 0 ? err.text : last_words(fields),
               probe->fix);
    return holds;
}

static bool check_config(struct json *checks)
{
    autofree char *output = NULL;
    struct error err;
    int status = autostart_run("--check", &output, &err);
    report(checks, "config", status ? "failed" : "ok", status < 0 ? err.text : output, NULL);
    return status == 0;
}

static void check_enforcement(struct json *checks, int64_t first_probe)
{
    autojson struct json *hello = connection_control_hello();
    autojson struct json *status = NULL;
    autojson struct json *run = NULL;
    autosource struct source source = {0};
    autoconnection struct connection connection = {.fd = -1};
    if (connection_open(&connection, hello, false, NULL, NULL) < 0 ||
        connection_ask(&connection, "status", NULL, &status, NULL) < 0)
        return;
    /* What that really ran under, which with an engine only its row can tell. */
    if (first_probe && source_open(&source, NULL, NULL) == 0)
        source_find_run(&source, first_probe, &run, NULL);
    const char *held = json_get_string(run, "enforcement");
    held = held ? held : json_get_string(status, "enforcement");
    const char *cause = json_get_string(status, "no_cgroups");
    bool whole = held && text_after(held, "cgroup") && !strchr(held, ',');
    autofree char *detail = mem_printf("limits are held by %s%s%s", held,
                                       !whole && cause ? ", since there are no cgroups: " : "",
                                       !whole && cause ? cause : "");
    report(checks, "enforcement", whole ? "ok" : "warning", detail, whole ? NULL : CGROUP_FIX);
}

static int run(const struct options *options)
{
    const char *profile = options_get(options, "--profile");
    autojson struct json *checks = json_new_array();
    bool sound = check_config(checks);
    int64_t id;
    bool starts = check_probe(checks, &probes[0], profile, &id);
    check_enforcement(checks, id);
    for (size_t i = 1; starts && i < COUNT_OF(probes); i++)
        sound &= check_probe(checks, &probes[i], profile, &id);

    if (options_get(options, "--json"))
        verb_print_json(checks);
    JSON_FOREACH (check, options_get(options, "--json") ? NULL : checks) {
        table_print_line("%-8s %-12s %s", json_get_string(check, "status"),
                         json_get_string(check, "check"), json_get_string(check, "detail"));
        if (json_get_string(check, "fix"))
            table_print_line("%-8s %-12s fix: %s", "", "", json_get_string(check, "fix"));
    }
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
