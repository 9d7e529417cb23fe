#include <string.h>

#include "daemon/schema/tool.h"
#include "tests/unit/support.h"

/* The texts have ' for ". */
static struct json *arguments_of(const char *text)
{
    autofree char *json = mem_strdup(text);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    struct json *arguments = NULL;
    cr_assert_eq(json_parse(json, strlen(json), &arguments, NULL), 0, "%s", text);
    return arguments;
}

Test(repair, arguments_with_one_meaning_are_rewritten)
{
    static const char *const cases[][3] = {
        {"run_command", "{'command':'ls','argv':[],'cwd':'','env':{},'timeout':0}",
         "{'command':'ls'}"},
        {"run_command", "{'command':'','argv':['ls'],'env':'','timeout':'0'}", "{'argv':['ls']}"},
        {"run_command", "{'cmd':['ls'],'description':'Lists'}", "{'argv':['ls']}"},
        {"run_command", "{'command':'ls','timeout_ms':1500}", "{'command':'ls','timeout':1.5}"},
        {"run_command", "{'command':'```sh\\nls\\n```'}", "{'command':'ls\\n'}"},
        {"run_command", "{'command':'`which ls`'}", "{'command':'`which ls`'}"},
        {"run_python", "{'code':'\\n~~~\\n1\\n~~~\\n'}", "{'code':'1\\n'}"},
        {"run_python", "{'code':'','servers':'[]'}", "{'code':''}"},
        {"read_file", "{'filePath':'f','offset':0,'limit':0,'encoding':''}", "{'path':'f'}"},
        {"read_file", "{'path':'f','file':'','file_path':'f'}", "{'path':'f'}"},
        {"edit_file", "{'path':'f','old_string':'a','new_string':'','diff':''}",
         "{'path':'f','old':'a','new':''}"},
        {"edit_file", "{'path':'f','old':'','new':'','diff':'d'}", "{'path':'f','diff':'d'}"},
        {"edit_file", "{'patch':'\\n*** Add File: f\\n'}",
         "{'diff':'\\n*** Add File: f\\n','path':'f'}"},
        {"write_file", "{'path':'f','content':{'a':1.10}}",
         "{'path':'f','content':'{\\'a\\':1.10}'}"},
        {"write_file", "{'path':'f.json','content':['a']}",
         "{'path':'f.json','content':'[\\'a\\']'}"},
        {"write_file", "{'path':'f','content':'```\\na\\n```'}",
         "{'path':'f','content':'```\\na\\n```'}"},
        {"list_files", "{'path':'','recursive':false}", "{'recursive':false}"},
        {"move_file", "{'source':'a','destination':'b'}", "{'path':'a','to':'b'}"},
        {"kb_write", "{'uri':'kb://a/b/c','content':'x','links':[],'restore':0}",
         "{'uri':'kb://a/b/c','content':'x','links':[]}"},
        {"kb_write", "{'uri':'kb://a/b/c','content':'','links':[],'restore':1}",
         "{'uri':'kb://a/b/c','restore':1}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autojson struct json *given = arguments_of(cases[i][1]);
        autojson struct json *wanted = arguments_of(cases[i][2]);
        struct error err;
        cr_assert_eq(tool_validate(tool_find(cases[i][0]), given, &err), 0, "%zu: %s", i, err.text);
        cr_assert_eq(json_length(given), json_length(wanted), "%s", cases[i][1]);
        JSON_FOREACH (member, wanted)
            cr_assert(json_equal(member, json_get(given, json_key(member))), "%s", cases[i][1]);
    }
}

Test(repair, arguments_with_two_meanings_are_refused)
{
    static const char *const cases[][3] = {
        {"read_file", "{'path':'a','file_path':'b'}", "give only 'path'"},
        {"write_file", "{'path':'f','content':['a','b']}", "join lines"},
        {"edit_file", "{'path':'f','old':'','new':'a'}", "'old' is empty"},
        {"run_python", "{'code':'```bash\\nls\\n```'}", "run_command"},
        {"run_command", "{'command':'```Python\\n1\\n```'}", "run_python"},
        {"run_command", "{'command':'```\\nls\\n```\\nor\\n```\\npwd\\n```'}", "one whole block"},
        {"run_command", "{'command':'```\\nrm -r a'}", "one whole block"},
        {"run_command", "{'command':'ls','timeout':-1}", "above 0"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autojson struct json *given = arguments_of(cases[i][1]);
        struct error err;
        cr_assert_lt(tool_validate(tool_find(cases[i][0]), given, &err), 0, "%s", cases[i][1]);
        cr_assert(strstr(err.text, cases[i][2]), "%s", err.text);
    }
}
