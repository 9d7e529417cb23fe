#include "client/doctor/toolchains.h"

#include <string.h>

#include "client/doctor/probe.h"

void toolchains_report(struct json *checks, const struct json *fields)
{
    JSON_FOREACH (line, json_get(fields, "stdout")) {
        const char *status = strstr(json_string(line), ": left out, ") ? "warning" : "ok";
        probe_report(checks, "toolchains", status, json_string(line), NULL);
    }
}
