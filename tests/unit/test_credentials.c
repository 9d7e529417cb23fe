/* Credentials are put together here at run time, so that no scanner takes this file for a leak. */
#include <criterion/criterion.h>
#include <string.h>

#include "base/credentials.h"

/* In a template, "^" stands for 16 random-looking characters, and "`" for nothing. */
static char *expand(const char *template)
{
    struct buf out = {0};
    for (const char *at = template; *at; at++)
        if (*at == '^')
            buf_add_text(&out, "Q7wErT2yUi9oPaS4");
        else if (*at != '`')
            buf_add_char(&out, *at);
    return buf_take(&out);
}

static void check(const char *template, const char *expected)
{
    autofree char *text = expand(template);
    autofree char *wanted = expand(expected);
    autofree char *got = credentials_redacted(text);
    cr_expect_str_eq(got, wanted, "%s became %s", template, got);
}

#define BEGIN "-----BEGIN RSA PRIV`ATE KEY-----"
#define END   "-----END RSA PRIV`ATE KEY-----"
#define GAP   "\n[... 12 bytes left out ...]\n"

Test(credentials, tokens_go_whatever_surrounds_them)
{
    static const char *const tokens[] = {
        "ghp_^^abcd",
        "github_pat_^abcdef_^^^",
        "glpat-^a-_b",
        "AK`IA0123456789ABCDEF",
        "AIza^^a-b",
        "sk-^^^",
        "sk-ant-api03-^-^_^",
        "sk-proj-^_^",
        "hf_^^ab",
        "xoxb-12-34-^",
        "npm_^^abcd",
        "pypi-Ag^^^",
        "sk_live_^^",
        "eyJ^.eyJ^.^-^",
        "ya29.^^",
        "gsk_^^^",
    };
    static const char *const settings[][2] = {
        {"", ""}, {"KEY='", "'\n"}, {"\"a\\n", "\\n\""}, {"\033[32m", "\033[0m"}, {"?t%3D", "&a"},
    };
    for (size_t i = 0; i < COUNT_OF(tokens); i++) {
        for (size_t j = 0; j < COUNT_OF(settings); j++) {
            autofree char *text = mem_printf("%s%s%s", settings[j][0], tokens[i], settings[j][1]);
            autofree char *left = mem_printf("%s" REDACTED "%s", settings[j][0], settings[j][1]);
            check(text, left);
        }
    }
}

Test(credentials, what_names_a_secret_stays)
{
    check("postgres://me:p@ss#1@db/x", "postgres://me:" REDACTED "@db/x");
    check("redis://:pw@db", "redis://:" REDACTED "@db");
    check("-H 'authorization: Basic dTpw'", "-H 'authorization: Basic " REDACTED "'");
    check("{\"Authorization\": \"Bearer abcdefgh\"}",
          "{\"Authorization\": \"Bearer " REDACTED "\"}");
    check("h = 'Bearer ^'", "h = 'Bearer " REDACTED "'");
    check("aws_secret_access_key = ^^abcd/fgh", "aws_secret_access_key = " REDACTED);
    check(BEGIN "\n^^^^\n^^^^\nab==\n" END, BEGIN "\n" REDACTED "\n" END);
    check(BEGIN "\\n^^^^\\n^^^^\\nab==\\n" END, BEGIN "\\n" REDACTED "\\n" END);
    check(BEGIN "\n  2\t^^^^\n  3\t^^^^\n  4\tab\n  5\t" END,
          BEGIN "\n  2\t" REDACTED "\n  5\t" END);
    check(BEGIN "\n^^^^\nos.remove(x)\n" END, BEGIN "\n" REDACTED "\nos.remove(x)\n" END);
}

Test(credentials, key_lines_go_whatever_their_prefix)
{
    static const char *const settings[][2] = {
        {"-", "\n"}, {"k.pem:", "\n"}, {"a/k.pem:2:", "\r\n"}, {"b'", "\\n'\n"}, {"k.pem:", "\\n"},
    };
    static const char *const lines[] = {BEGIN, "^^^^", "^^^^", "^^^^", "^ab==", END, "^^^^"};
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        autobuf struct buf text = {0};
        autobuf struct buf left = {0};
        for (size_t j = 0; j < COUNT_OF(lines); j++) {
            const char *kept = j >= 1 && j <= 4 ? REDACTED : lines[j];
            buf_printf(&text, "%s%s%s", settings[i][0], lines[j], settings[i][1]);
            buf_printf(&left, "%s%s%s", settings[i][0], kept, settings[i][1]);
        }
        check(buf_text(&text), buf_text(&left));
    }
    check(GAP "\nk:^^^^\nk:" END, GAP "\nk:" REDACTED "\nk:" END);
}

Test(credentials, values_go_from_urls_commands_and_config_files)
{
    static const char *const cases[][3] = {
        {"postgres://h/db?user=a&password=", "hunter2pass", "&ssl=1"},
        {"https://me:", "ab/cd+ef12", "@h.test/x"},
        {"https://h/x?access_token=", "^", "&a=1"},
        {"https://h/x?a=1&api_key=", "^", ""},
        {"https://", "^^", "@h.test/x"},
        {"https://h/c?sv=1&sig=", "^^%3D", ""},
        {"curl -u me:", "pass", " https://h"},
        {"curl h \\\n  -su 'me:", "two words", "' -v"},
        {"['curl', '--user', 'me:", "pass", "']"},
        {"PRIVATE-TOKEN: ", "^^", ""},
        {"client-key-data: ", "^^^^", "\n"},
        {"{\"auth\": \"", "^ab==", "\"}"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autofree char *text = mem_printf("%s%s%s", cases[i][0], cases[i][1], cases[i][2]);
        autofree char *left = mem_printf("%s" REDACTED "%s", cases[i][0], cases[i][2]);
        check(text, left);
    }
    check("curl -d ghp_^^ -u me:pw", "curl -d " REDACTED " -u me:" REDACTED);
}

Test(credentials, both_halves_of_a_cut_secret_go)
{
    check("a ghp_Q7wEr" GAP "^ b", "a " REDACTED GAP REDACTED " b");
    check("http://me:pas" GAP "word@db", "http" REDACTED GAP REDACTED "@db");
    check(BEGIN "\n^^^^\nQ7" GAP "ab\n^^^^\nab==\n" END,
          "-----BEGIN RSA " REDACTED GAP REDACTED "\n" END);
    check("some wor" GAP "ds and 12345678", "some wor" GAP "ds and 12345678");
}

Test(credentials, ordinary_text_stays)
{
    static const char *const texts[] = {
        "pip install sk-learn sk-learn-compatible-estimators-2 task-^^",
        "da39a3ee5e6b4b0d3255bfef95601890afd80709 123e4567-e89b-12d3-a456-426614174000",
        "hf_hub_download(npm_config_registry, ghp_x) in ASIA",
        "http://localhost:8080/a@b http://h:80?to=a@b ssh://git@h:22/x https://h/a:b@c",
        "f'pg://{user}:{password}@db' pg://me:$PASSWORD@db pg://%s:%s@db",
        "Authorization: Bearer $TOKEN, the bearer of news, Bearer authentication-scheme",
        // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): one text, joined around a macro
        "if line == '" BEGIN "': pass",
        "-----BEGIN CERTIFICATE-----\n^^^^",
        "^^^^^^ eyJ^",
        "connect(password=password, token=access_token) ?password={pw}&page_token=^&sig=1",
        "curl -u me:$PASSWORD h && docker run -u 1000:1000 x\ndate -u +%H:%M",
        "{\"auth\": \"required\"} http://h:{port}/a@b file://C:/a@b http://[::1]:80/a@b",
        "https://my-organization-2024@h.test",
        "'" BEGIN "'\nda39a3ee5e6b4b0d3255bfef95601890afd80709\nimport os\n",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        check(texts[i], texts[i]);
}
