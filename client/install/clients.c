#include "client/install/clients.h"

#include "base/paths.h"
#include "base/text.h"

#define CLIENT(name, title, ...)                                                                   \
    {                                                                                              \
        name, NULL, title, &(const struct client)                                                  \
        {                                                                                          \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }

const struct action_row clients_table[] = {
    CLIENT("claude-code", "Claude Code", "CLAUDE_CONFIG_DIR", "", ".claude.json", &jsonc_syntax,
           "mcpServers", "stdio"),
    CLIENT("claude-desktop", "Claude Desktop", "XDG_CONFIG_HOME", ".config/",
           "Claude/claude_desktop_config.json", &jsonc_syntax, "mcpServers"),
    CLIENT("codex", "Codex", "CODEX_HOME", ".codex/", "config.toml", &toml_syntax, "mcp_servers"),
    CLIENT("cursor", "Cursor", NULL, ".cursor/", "mcp.json", &jsonc_syntax, "mcpServers", "stdio"),
    CLIENT("gemini", "Gemini CLI", "GEMINI_CLI_HOME", "", ".gemini/settings.json", &jsonc_syntax,
           "mcpServers"),
    CLIENT("vscode", "VS Code", "XDG_CONFIG_HOME", ".config/", "Code/User/mcp.json", &jsonc_syntax,
           "servers", "stdio"),
    {0},
};

char *clients_locate(const char *variable, const char *folder, const char *file)
{
    const char *named = variable ? paths_variable(variable) : NULL;
    /* The XDG specification says to ignore a relative path. */
    if (named && (*named == '/' || !text_after(variable, "XDG_"))) {
        autofree char *moved = paths_absolute(named);
        return mem_printf("%s/%s", moved, file);
    }
    autofree char *home = paths_home();
    return mem_printf("%s/%s%s", home, folder, file);
}

char *clients_path(const struct client *client)
{
    return clients_locate(client->variable, client->folder, client->file);
}
