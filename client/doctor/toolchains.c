#include "client/doctor/toolchains.h"

#include <string.h>

#include "client/doctor/probe.h"

/* pool/guest/init/setup_toolchains.py writes this file. */
static const char list_code[] = "import os\n"
                                "if os.path.exists(path := '/sandbox/toolchains'):\n"
                                "    print(open(path).read() or 'none was found on PATH')\n";

void toolchains_check(struct json *checks, const char *profile)
{
    autoconnection struct connection connection = {.fd = -1};
    autojson struct json *fields = NULL;
    struct error err;
    if (probe_open(&connection, profile, "{}", &err) < 0 ||
        probe_run(&connection, list_code, NULL, &fields, &err) < 0)
        probe_report(checks, "toolchains", "warning", err.text, NULL);
    JSON_FOREACH (line, json_get(fields, "stdout")) {
        const char *status = strstr(json_string(line), ": left out, ") ? "warning" : "ok";
        probe_report(checks, "toolchains", status, json_string(line), NULL);
    }
}
