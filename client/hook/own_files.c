#include "client/hook/own_files.h"

#include "client/hook/codex.h"
#include "client/hook/gemini.h"

struct json *own_files_list(const struct dialect *dialect, const char *program, const char *line)
{
    struct json *files = json_new_object();
    if (dialect == &dialects_codex) {
        autofree char *rules = codex_rules(program);
        json_set_string(files, CODEX_RULES_FILE, rules);
    } else if (dialect == &dialects_gemini) {
        gemini_add_extension(files, line);
    }
    return files;
}
