#include "proto/hello.h"

#include <errno.h>
#include <string.h>

#include <stddef.h>

#include "base/paths.h"
#include "base/text.h"

const char *hello_restart_command(const char *socket_path)
{
    /* A user's daemon is started again by its next client, or by its socket unit. */
    return text_equal(socket_path, PATHS_SYSTEM_SOCKET) ? "sudo systemctl restart sandboxd"
                                                        : "sandboxctl stop";
}

const struct hello_variable hello_variables[] = {
    {"MCP_BRIDGE_RUNTIME", "runtime", true},
    {"MCP_BRIDGE_IMAGE", "image", true},
    {"MCP_BRIDGE_CONTAINER_USER", "user", true},
    {"MCP_BRIDGE_OUTPUT_MODE", "output_mode", true},
    {"MCP_BRIDGE_MEMORY", "limits.memory", true},
    {"MCP_BRIDGE_PIDS", "limits.pids", true},
    {"MCP_BRIDGE_CPUS", "limits.cpus", true},
    {"MCP_BRIDGE_TIMEOUT", "limits.timeout", true},
    {"MCP_BRIDGE_MAX_TIMEOUT", "limits.max_timeout", true},
    {"MCP_BRIDGE_ALLOW_SELF_SERVER", NULL, true},
    {"MCP_SERVERS_CONFIG", NULL, true},
    {"MCP_BRIDGE_RUNTIME_IDLE_TIMEOUT", "idle_timeout", false},
    {"MCP_BRIDGE_STATE_DIR", NULL, false},
    {"MCP_BRIDGE_LOG_LEVEL", NULL, false},
    {0},
};

int hello_check_keep(const char *name, struct error *err)
{
    /* A number stands for a session, and dots alone for a folder. */
    if (name[strspn(name, HELLO_KEEP_LETTERS)] || !name[strspn(name, "0123456789")] ||
        !name[strspn(name, ".")] || strlen(name) > 64)
        return error_set(err, EINVAL,
                         "--keep takes a name of 1 to 64 letters, digits, \".\", \"_\" and \"-\" "
                         "that is not all digits or all dots; not \"%.100s\"",
                         name);
    return 0;
}
