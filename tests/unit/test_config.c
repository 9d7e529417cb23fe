#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "daemon/config/config.h"
#include "tests/unit/support.h"

#define PROFILE(keys) "{'profiles':{'default':{" keys "}}}"
#define LIMITS(keys)  PROFILE("'limits':{" keys "}")
#define FOLDER        "/proc/self/fd/"

/* Loads a file of this text, with " in place of '. */
static struct config *load(const char *text, struct error *err)
{
    int fd = memfd_create("config", MFD_CLOEXEC);
    for (; *text; text++)
        cr_assert_eq(write(fd, *text == '\'' ? "\"" : text, 1), 1);
    autofree char *path = mem_printf(FOLDER "%d", fd);
    struct config *config = config_load(path, err);
    close(fd);
    return config;
}

static struct config *loaded(const char *text)
{
    struct error err;
    struct config *config = load(text, &err);
    cr_assert(config, "%s", err.text);
    return config;
}

static const struct settings *settings_of(const struct config *config, const char *profile)
{
    for (size_t i = 0; i < config->profile_count; i++)
        if (strcmp(config->profiles[i]->name, profile) == 0)
            return config->profiles[i]->settings;
    cr_assert_fail("there is no profile %s", profile);
    return NULL;
}

Test(config, sizes_and_durations_take_units)
{
    struct config *config =
        loaded(LIMITS("'memory':'1.5G','tmp':'64MiB','workspace':'512m','output':4096,"
                      "'timeout':'30s','max_timeout':'5m','cpu_time':'1h','cpus':0.5"));
    autojson struct json *expected = json_literal(
        "{'limits.memory':1610612736,'limits.tmp':67108864,'limits.workspace':536870912,"
        "'limits.output':4096,'limits.timeout':30,'limits.max_timeout':300,"
        "'limits.cpu_time':3600,'limits.cpus':0.5}");
    JSON_FOREACH (limit, expected)
        cr_expect_eq(settings_number(settings_of(config, "default"), json_key(limit)),
                     json_double(limit, -1), "%s", json_key(limit));
    config_free(config);
}

Test(config, defaults_and_empty_values_can_be_written_out)
{
    config_free(loaded("{'idle_timeout':0,'max_sandboxes':256,'mcpServers':{}}"));
    config_free(loaded(PROFILE("'runtime':'auto','preload':[],'tools':['run_*'],"
                               "'output_mode':'compact'")));
    config_free(loaded(PROFILE("'tools':['run_python','run_command','*_file','list_files'],"
                               "'network':{'allow':[]},'policy':[]")));
}

Test(config, comments_trailing_commas_bom_and_crlf)
{
    struct config *config =
        loaded("\xEF\xBB\xBF// a line\r\n{'profiles': /* a block */ {'default': {\r\n"
               "'env': {'WHO': 'a//b/*c*/,}',}, 'preload': ['json', // why\r\n],},},}\r\n");
    assert_json(settings_get(settings_of(config, "default"), "env"), "{'WHO':'a//b/*c*/,}'}");
    config_free(config);
}

Test(config, code_mode_is_compact_unless_the_user_chose_a_mode)
{
    static const char *const cases[][2] = {
        {"{}", "compact"},
        {PROFILE("'output_mode':'exact'"), "exact"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct config *config = loaded(cases[i][0]);
        cr_assert_str_eq(settings_text(settings_of(config, "code-mode"), "output_mode"),
                         cases[i][1]);
        config_free(config);
    }
}

Test(config, a_mistake_names_the_file_the_key_and_the_nearest_spelling)
{
    static const struct {
        const char *text, *words[4];
    } cases[] = {
        {"{'max_sandbox':1}", {"max_sandbox:", "max_sandboxes"}},
        {PROFILE("'wram':1"), {"wram", "warm"}},
        {"{'memory':'1g'}", {"profiles.default.limits.memory"}},
        {LIMITS("'memroy':'1g'"), {"memroy", "memory"}},
        {PROFILE("'runtime':'bwarp'"), {"runtime", "bwarp", "bwrap"}},
        {PROFILE("'output_mode':'exakt'"), {"output_mode", "exakt", "exact"}},
        {LIMITS("'memory':'lots'"), {"memory", "lots"}},
        {LIMITS("'memory':'99999999999999999999g'"), {"memory"}},
        {LIMITS("'timeout':'5 parsecs'"), {"timeout", "5 parsecs"}},
        {LIMITS("'pids':-1"), {"pids"}},
        {LIMITS("'parallel':0"), {"parallel"}},
        {PROFILE("'warm':1.5"), {"warm"}},
        {PROFILE("'preload':[1]"), {"preload"}},
        {PROFILE("'mounts':['relative/path']"), {"mounts"}},
        {PROFILE("'mounts':['/usr/share:/data:rw']"), {"mounts", "drop :rw"}},
        {PROFILE("'mounts':['/usr/share:rw']"), {"mounts", "drop :rw"}},
        {PROFILE("'runtime':'bwrap','image':'x'"), {"image: ", "\"image\" to \"\""}},
        {PROFILE("'runtime':'bwrap','oci_runtime':'x'"), {"oci_runtime: ", "to \"\""}},
        {"{'profiles':[]}", {"profiles"}},
        {"{'max_sandboxes':1,'max_sandboxes':2}", {"max_sandboxes"}},
        {"{'profiles':{"},
        {"[]"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct error err;
        cr_assert_null(load(cases[i].text, &err), "%s", cases[i].text);
        assert_contains(err.text, FOLDER);
        for (const char *const *word = cases[i].words; *word; word++)
            assert_contains(err.text, *word);
    }
}

Test(config, an_error_quotes_no_password)
{
    struct error err;
    cr_assert_null(load("{'embeddings':{'url':'htps://me:hunter2@h.test'}}", &err));
    assert_contains(err.text, "embeddings.url");
    cr_assert_null(strstr(err.text, "hunter2"), "%s", err.text);
}
