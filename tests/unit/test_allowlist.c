/* The address rules, as pure functions. Nothing here connects to anything. */
#include <criterion/criterion.h>
#include <string.h>

#include "daemon/net/allowlist.h"

static struct allowlist *list_of(const char *text, struct error *err)
{
    autojson struct json *entries = NULL;
    cr_assert_eq(json_parse(text, strlen(text), &entries, NULL), 0, "%s", text);
    return allowlist_new(entries, err);
}

static enum allowlist_verdict judge(const char *entries, const char *host, int port)
{
    struct allowlist *allowlist = list_of(entries, NULL);
    struct destination destination;
    enum allowlist_verdict verdict = allowlist_destination(host, port, &destination)
                                         ? allowlist_judge(allowlist, &destination)
                                         : ALLOWLIST_REFUSED;
    allowlist_free(allowlist);
    return verdict;
}

static bool admits(const char *entries, const char *text, uint16_t port)
{
    struct allowlist *allowlist = list_of(entries, NULL);
    struct address address;
    cr_assert(address_parse(text, &address), "%s", text);
    bool admitted = allowlist_admits(allowlist, &address, port);
    allowlist_free(allowlist);
    return admitted;
}

static bool is_offered(const char *host)
{
    struct destination destination;
    cr_assert(allowlist_destination(host, 443, &destination), "%s", host);
    return allowlist_may_be_public(&destination);
}

Test(allowlist, only_public_hosts_are_put_to_the_user)
{
    const char *hidden[] = {
        "10.0.0.5",      "192.168.1.1",       "169.254.0.7",     "0xa000005", "[fe80::1]",
        "[fd00::5]",     "[::ffff:10.0.0.5]", "localhost",       "intranet",  "wiki.internal",
        "printer.local", "a.localdomain",     "router.home.arpa"};
    for (size_t i = 0; i < COUNT_OF(hidden); i++)
        cr_expect_not(is_offered(hidden[i]), "%s", hidden[i]);
    cr_expect(is_offered("example.com"));
}

Test(allowlist, an_entry_has_one_spelling)
{
    const char *cases[][2] = {{"Example.COM.", "example.com"},
                              {"*.Example.com:8443", "*.example.com:8443"},
                              {"*", "*"},
                              {"[FD00:0::5]:81", "[fd00::5]:81"},
                              {"[fd00::5]", "fd00::5"},
                              {"fd00::5", "fd00::5"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autofree char *entry = allowlist_canonical(cases[i][0], NULL, NULL);
        cr_expect_str_eq(entry, cases[i][1]);
    }
}

/* Calls `check` with each of the words. */
static void for_each(const char *words, void (*check)(const char *word))
{
    autostrv struct strv list = {0};
    strv_split(&list, words, " ");
    STRV_FOREACH (word, &list)
        check(word);
}

Test(allowlist, a_name_allows_the_web_ports_unless_one_is_given)
{
    const char *list = "[\"Example.COM.\", \"git.example.org:22\"]";
    cr_assert_eq(judge(list, "example.com", 80), ALLOWLIST_ALLOWED);
    cr_assert_eq(judge(list, "EXAMPLE.com.", 443), ALLOWLIST_ALLOWED);
    cr_assert_eq(judge(list, "example.com", 8080), ALLOWLIST_REFUSED);
    cr_assert_eq(judge(list, "example.com", 65536 + 80), ALLOWLIST_REFUSED);
    cr_assert_eq(judge(list, "www.example.com", 443), ALLOWLIST_REFUSED);
    cr_assert_eq(judge(list, "git.example.org", 22), ALLOWLIST_ALLOWED);
    cr_assert_eq(judge(list, "git.example.org", 443), ALLOWLIST_REFUSED);
}

static void is_not_beneath(const char *host)
{
    cr_assert_eq(judge("[\"*.example.com\"]", host, 443), ALLOWLIST_REFUSED, "%s", host);
}

Test(allowlist, a_wildcard_covers_subdomains_and_nothing_that_looks_like_one)
{
    cr_assert_eq(judge("[\"*.example.com\"]", "a.b.example.com", 443), ALLOWLIST_ALLOWED);
    for_each("example.com .example.com badexample.com a.example.com.evil.test a..example.com "
             "evil.test/.example.com evil.test#.example.com evil.test@a.example.com "
             "evil.test\\.example.com \xc3\xa9.example.com a.example.com.. [a.example.com]",
             is_not_beneath);
}

static void is_closed(const char *host)
{
    cr_assert_eq(judge("[\"*\"]", host, 80), ALLOWLIST_REFUSED, "%s", host);
    cr_assert_not(admits("[\"*\", \"example.com\"]", host, 80), "%s", host);
}

Test(allowlist, private_and_link_local_addresses_are_refused_in_any_spelling)
{
    for_each("10.0.0.1 012.0.0.1 0xa.1 167772161 172.16.0.1 172.31.255.255 192.168.1.1 100.64.0.1 "
             "169.254.169.254 0xA9FEA9FE 2852039166 0251.0376.0251.0376 169.254.43518 0.1.2.3 "
             "168.63.129.16 198.18.0.1 224.0.0.1 255.255.255.255 ::ffff:10.0.0.1 ::ffff:a9fe:a9fe "
             "::10.0.0.1 64:ff9b::10.0.0.1 64:ff9b::7f00:1 64:ff9b:1::1 2002:a00:1:: 2001::1 "
             "fe80::1 FC00::1 fd00:ec2::254 fec0::1 ff02::1",
             is_closed);
    cr_assert_eq(judge("[\"*\"]", "[fe80::1%eth0]", 80), ALLOWLIST_REFUSED);
    cr_assert_eq(judge("[\"*\"]", "10.0.0.1 x", 80), ALLOWLIST_REFUSED);
    cr_assert_eq(judge("[\"*\"]", "10.0.0.256", 80), ALLOWLIST_REFUSED);
}

static void is_open(const char *host)
{
    cr_assert_eq(judge("[\"*\"]", host, 80), ALLOWLIST_ALLOWED, "%s", host);
    cr_assert_eq(judge("[\"example.com\"]", host, 80), ALLOWLIST_REFUSED, "%s", host);
    cr_assert(admits("[\"example.com\"]", host, 80), "%s", host);
}

Test(allowlist, the_neighbours_of_those_ranges_are_public)
{
    for_each("9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.128.0.0 169.255.0.0 "
             "223.255.255.255 2600::1 2001:200::1 64:ff9b::11.0.0.0",
             is_open);
}

static void is_inside(const char *host)
{
    cr_assert_eq(judge("[\"*\", \"127.0.0.1:8080\"]", host, 80), ALLOWLIST_INSIDE, "%s", host);
}

static void is_the_listed_one(const char *host)
{
    cr_assert_eq(judge("[\"127.0.0.1:8080\"]", host, 8080), ALLOWLIST_ALLOWED, "%s", host);
}

Test(allowlist, loopback_is_the_sandboxs_own_unless_it_is_listed)
{
    for_each("127.0.0.1 127.9.9.9 127.1 0 0.0.0.0 [::1] [::] LOCALHOST. app.localhost", is_inside);
    for_each("127.0.0.1 0x7f.1 2130706433 [::ffff:127.0.0.1] localhost", is_the_listed_one);
    cr_assert_eq(judge("[\"127.0.0.1:8080\"]", "127.0.0.2", 8080), ALLOWLIST_INSIDE);
    cr_assert_not(admits("[\"127.0.0.1:8080\"]", "::1", 8080));
    cr_assert(admits("[\"localhost:8080\"]", "::1", 8080));
}

Test(allowlist, a_private_address_is_admitted_only_with_its_own_port)
{
    const char *list = "[\"wiki.example:81\", \"10.0.0.5:81\", \"[fd00::5]:81\", \"fd00::6\"]";
    cr_assert(admits(list, "10.0.0.5", 81));
    cr_assert(admits(list, "fd00:0::5", 81));
    cr_assert(admits(list, "fd00::6", 443));
    cr_assert_not(admits(list, "10.0.0.5", 80));
    cr_assert_not(admits(list, "10.0.0.6", 81));
    cr_assert_eq(judge(list, "other.example", 81), ALLOWLIST_REFUSED);
}

static void is_named_as_bad(const char *entry)
{
    autofree char *list = mem_printf("[\"%s\"]", entry);
    struct error err;
    cr_assert_null(list_of(list, &err), "%s", entry);
    cr_assert_not_null(strstr(err.text, entry), "%s", err.text);
}

Test(allowlist, a_bad_entry_is_named)
{
    for_each("https://example.com 10.0.0.0/8 example.com:0 example.com:70000 example.com: :80 "
             "example.com:http a.*.com *example.com *. *.10.0.0.1 1.2.3.4.5 b\xc3\xbc.example",
             is_named_as_bad);
}
