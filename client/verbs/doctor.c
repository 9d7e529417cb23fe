/* It goes through the real daemon, as a client does, so what it reports is what agents get. Each
 * probe runs in a session with tightened limits, and is bounded in case the limit does not hold. */
#include <errno.h>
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

#define OWNER_FIX                                                                                  \
    "this takes room for two more pods, and must be run as the daemon's owner, who alone may "     \
    "loosen the limits of a probe"
#define POD_FIX "a pod has no pids limit of its own; docs/runtimes.md explains each word"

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
    "assert os.statvfs('/usr').f_flag & os.ST_RDONLY, '/usr is writable'\n";

static const char route_code[] =
    "up = [n for n in open('/proc/net/route').readlines()[1:] if not n.startswith('lo')]\n"
    "assert not up, 'it has a route to a network'\n";

/* These two run in pods of our own, and the one connects to nothing but the other. */
static const char listen_code[] =
    "import socket\n"
    "socket.socket(type=socket.SOCK_DGRAM).close()  # fails behind the guest's filter\n"
    "family, *_, own = socket.getaddrinfo(socket.gethostname(), 0)[0]\n"
    "server = socket.create_server(own, family=family)\n"
    "socket.create_connection(server.getsockname()[:2], 3).close()\n"
    "print(*server.getsockname()[:2])\n";
static const char connect_code[] =
    "import socket\n"
    "try: socket.create_connection(address.split(), 3); print('reached')\n"
    "except OSError: print('refused')\n";

/* The kubelet's limit is on the pod's cgroup, which cannot be seen from inside. */
#define POD_PIDS_SOUGHT "4200"
static const char pod_pids_code[] = "import _thread, time\n"
                                    "_thread.stack_size(1 << 16)\n"
                                    "for made in range(" POD_PIDS_SOUGHT "):\n"
                                    "    try: _thread.start_new_thread(time.sleep, (60,))\n"
                                    "    except RuntimeError: print(made); break\n"
                                    "else: print('none')\n";

/* clang-format off */
static const struct probe probes[] = {
    {"sandbox", "{}", "assert 6 * 7 == 42", NULL,
     "a sandbox starts and runs Python", NULL},
    {"isolation", "{}", isolation_code, NULL,
     "not root, no capabilities, a read-only system",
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

static const struct probe route_probe =
    {"network", "{}", route_code, NULL,
     "no route to a network", "use the bwrap runtime, or correct the engine's own settings"};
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

static int open_session(struct connection *connection, const char *profile, const char *limits,
                        struct error *err)
{
    autojson struct json *hello = connection_session_hello(profile, NULL);
    struct json *parsed = NULL;
    json_parse(limits, strlen(limits), &parsed, NULL);
    json_set(hello, "limits", parsed);
    json_set_string(json_set(hello, "client", json_new_object()), "name", "sandboxctl doctor");
    return connection_open(connection, hello, true, NULL, err);
}

/* `context` may be NULL. */
static int run_code(struct connection *connection, const char *code, const char *context,
                    struct json **fields, struct error *err)
{
    struct json *params = json_new_object();
    json_set_string(params, "name", "run_python");
    struct json *arguments = json_set(params, "arguments", json_new_object());
    json_set_string(arguments, "code", code);
    json_set_string(arguments, "context", context);
    autojson struct json *reply = NULL;
    int result = connection_ask(connection, "tools/call", params, &reply, err);
    *fields = json_take(reply, "structuredContent");
    return result;
}

static int run_probe(const struct probe *probe, const char *profile, struct json **fields,
                     struct error *err)
{
    autoconnection struct connection connection = {.fd = -1};
    int result = open_session(&connection, profile, probe->limits, err);
    return result < 0 ? result : run_code(&connection, probe->code, NULL, fields, err);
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

/* The line that the code prints in a new session, which is left open; NULL if it fails. */
static char *ask_pod(struct connection *connection, const char *profile, const char *limits,
                     const char *code, struct error *err)
{
    autojson struct json *fields = NULL;
    if (open_session(connection, profile, limits, err) < 0 ||
        run_code(connection, code, "doctor", &fields, err) < 0)
        return NULL;
    const char *line = json_string(json_first(json_get(fields, "stdout")));
    if (!line)
        error_set(err, EIO, "could not be probed: %s", last_words(fields));
    return mem_strdup(line);
}

/* 1 if a new pod can connect to the address, 0 if it cannot, and negative if that is not known. */
static int reaches(const char *address, const char *profile, const char *limits, struct error *err)
{
    autoconnection struct connection connection = {.fd = -1};
    autojson struct json *text = json_new_string(address);
    autofree char *literal = json_text(text);
    autofree char *code = mem_printf("address = %s\n%s", literal, connect_code);
    autofree char *answer = ask_pod(&connection, profile, limits, code, err);
    return answer ? !text_equal(answer, "refused") : -EIO;
}

static bool check_pod_network(struct json *checks, const char *profile)
{
    static const char unfenced[] = "{\"loopback_only\": false}";
    autoconnection struct connection listener = {.fd = -1};
    struct error err;
    autofree char *address = ask_pod(&listener, profile, unfenced, listen_code, &err);
    int by_cluster = address ? reaches(address, profile, unfenced, &err) : -EIO;
    int by_profile = by_cluster < 0 ? by_cluster : reaches(address, profile, "{}", &err);
    if (by_profile < 0) {
        report(checks, "network", "failed", err.text, OWNER_FIX);
        return false;
    }
    if (by_profile)
        report(checks, "network", "failed", "code in one pod connected to another",
               "set limits.loopback_only to true");
    else
        report(checks, "network", "ok", "code in one pod cannot connect to another", NULL);
    if (by_cluster)
        report(checks, "pod_network", "warning",
               "the cluster does not keep pods apart: no NetworkPolicy is enforced on them",
               "apply kubernetes/sandboxd.yaml, and use a network plugin that enforces it");
    else
        report(checks, "pod_network", "ok", "the cluster keeps pods apart by itself", NULL);
    return !by_profile;
}

static void check_pod_pids(struct json *checks, const char *profile)
{
    static const char roomy[] = "{\"pids\": 5000, \"memory\": \"512m\"}";
    autoconnection struct connection connection = {.fd = -1};
    struct error err;
    autofree char *made = ask_pod(&connection, profile, roomy, pod_pids_code, &err);
    if (!made) {
        report(checks, "pod_pids", "warning", err.text, OWNER_FIX);
    } else if (text_equal(made, "none")) {
        report(checks, "pod_pids", "warning",
               "the node let a pod start " POD_PIDS_SOUGHT " threads, so only memory bounds a "
               "fork storm until it is sampled",
               "set podPidsLimit in the kubelet's configuration");
    } else {
        autofree char *detail = mem_printf("the node stopped a pod after %s threads", made);
        report(checks, "pod_pids", "ok", detail, NULL);
    }
}

static bool check_config(struct json *checks)
{
    autofree char *output = NULL;
    struct error err;
    int status = autostart_run("--check", &output, &err);
    report(checks, "config", status ? "failed" : "ok", status < 0 ? err.text : output, NULL);
    return status == 0;
}

/* What a probe really ran under, which with an engine only its row can tell. */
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
    autojson struct json *hello = connection_control_hello();
    autojson struct json *status = NULL;
    autoconnection struct connection connection = {.fd = -1};
    if (connection_open(&connection, hello, false, NULL, NULL) < 0 ||
        connection_ask(&connection, "status", NULL, &status, NULL) < 0)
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
    report(checks, "enforcement", whole ? "ok" : "warning", detail, whole ? NULL : fix);
}

static int run(const struct options *options)
{
    const char *profile = options_get(options, "--profile");
    autojson struct json *checks = json_new_array();
    bool sound = check_config(checks);
    int64_t id;
    bool starts = check_probe(checks, &probes[0], profile, &id);
    autojson struct json *row = row_of(id);
    bool in_pods = text_equal(json_get_string(row, "runtime"), "kubernetes");
    check_enforcement(checks, row, in_pods);
    for (size_t i = 1; starts && i < COUNT_OF(probes); i++)
        sound &= check_probe(checks, &probes[i], profile, &id);
    if (starts && in_pods) {
        sound &= check_pod_network(checks, profile);
        check_pod_pids(checks, profile);
    } else if (starts) {
        sound &= check_probe(checks, &route_probe, profile, &id);
    }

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
