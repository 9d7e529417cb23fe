#include "client/hook/codex.h"

#include "base/file.h"
#include "base/text.h"
#include "client/hook/settings.h"
#include "client/install/syntax.h"
#include "proto/toml.h"

#define CONFIG_MAX (16 * MIB)

char *codex_rules(const char *program)
{
    autojson struct json *path = json_new_string(program);
    autofree char *quoted = json_text(path);
    return mem_printf("# From `sandboxctl install codex --shell`. The command runs in sandboxd.\n"
                      "prefix_rule(pattern = [%s, \"run\", \"%s\"], decision = \"allow\")\n",
                      quoted, CODEX_OPTION);
}

bool codex_trusts(const char *hooks_path, size_t index)
{
    autofree char *path = dialects_path(&dialects_codex, "config.toml");
    autofree char *state = mem_printf("hooks.state.%s:pre_tool_use:%zu:0.", hooks_path, index);
    autobuf struct buf text = {0};
    file_read(path, CONFIG_MAX, &text);
    autotoml struct toml_reader reader = {syntax_after_bom(buf_text(&text))};
    bool is_trusted = false;
    while (toml_read(&reader)) {
        autofree char *key = strv_join(&reader.path, ".");
        const char *member = text_after(key, state);
        bool is_switch = text_equal(member, "enabled") ||
                         text_is_among(key, " features.hooks features.codex_hooks ");
        if (is_switch && reader.value && text_after(reader.value, "false"))
            return false;
        is_trusted |= text_equal(member, "trusted_hash");
    }
    return is_trusted;
}

bool codex_runs_hook(void)
{
    autofree char *path = dialects_path(&dialects_codex, dialects_codex.file);
    autobuf struct buf text = {0};
    autohook struct hook_setting found = {0};
    return file_read(path, CONFIG_MAX, &text) >= 0 &&
           settings_find_hook(dialects_find("codex"), &text, &found, NULL) == 0 && found.line &&
           settings_check_heeded(&dialects_codex, buf_text(&text), NULL) == 0 &&
           codex_trusts(path, found.index);
}
