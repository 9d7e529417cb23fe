#include "client/doctor/pods.h"

#include <errno.h>

#include "base/text.h"
#include "client/doctor/probe.h"

#define OWNER_FIX                                                                                  \
    "this takes room for two more pods, and must be run as the daemon's owner, who alone may "     \
    "loosen the limits of a probe"

/* Both scripts run in the doctor's own pods. The client connects only to the listener. */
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

/* The line that the code prints in a new session, which is left open; NULL if it fails. */
static char *ask_pod(struct connection *connection, const char *profile, const char *limits,
                     const char *code, struct error *err)
{
    autojson struct json *fields = NULL;
    if (probe_open(connection, profile, limits, err) < 0 ||
        probe_run(connection, code, "doctor", &fields, err) < 0)
        return NULL;
    const char *line = json_string(json_first(json_get(fields, "stdout")));
    if (!line)
        error_set(err, EIO, "could not be probed: %s", probe_failure_reason(fields));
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

bool pods_check_network(struct json *checks, const char *profile)
{
    static const char unfenced[] = "{\"loopback_only\": false}";
    autoconnection struct connection listener = {.fd = -1};
    struct error err;
    autofree char *address = ask_pod(&listener, profile, unfenced, listen_code, &err);
    int by_cluster = address ? reaches(address, profile, unfenced, &err) : -EIO;
    int by_profile = by_cluster < 0 ? by_cluster : reaches(address, profile, "{}", &err);
    if (by_profile < 0) {
        probe_report(checks, "network", "failed", err.text, OWNER_FIX);
        return false;
    }
    if (by_profile)
        probe_report(checks, "network", "failed", "code in one pod connected to another",
                     "set limits.loopback_only to true");
    else
        probe_report(checks, "network", "ok", "code in one pod cannot connect to another", NULL);
    if (by_cluster)
        probe_report(checks, "pod_network", "warning",
                     "the cluster does not keep pods apart: no NetworkPolicy is enforced on them",
                     "apply kubernetes/sandboxd.yaml, and use a network plugin that enforces it");
    else
        probe_report(checks, "pod_network", "ok", "the cluster keeps pods apart by itself", NULL);
    return !by_profile;
}

void pods_check_pids(struct json *checks, const char *profile)
{
    static const char roomy[] = "{\"pids\": 5000, \"memory\": \"512m\"}";
    autoconnection struct connection connection = {.fd = -1};
    struct error err;
    autofree char *made = ask_pod(&connection, profile, roomy, pod_pids_code, &err);
    if (!made) {
        probe_report(checks, "pod_pids", "warning", err.text, OWNER_FIX);
    } else if (text_equal(made, "none")) {
        probe_report(checks, "pod_pids", "warning",
                     "the node let a pod start " POD_PIDS_SOUGHT
                     " threads, so only memory bounds a "
                     "fork storm until it is sampled",
                     "set podPidsLimit in the kubelet's configuration");
    } else {
        autofree char *detail = mem_printf("the node stopped a pod after %s threads", made);
        probe_report(checks, "pod_pids", "ok", detail, NULL);
    }
}
