/* The editors of other programs' configs. Each input is tried as JSON and as TOML. */
#include "client/install/syntax.h"
#include "tests/fuzz/fuzz.h"

static const struct address ours = {"servers", "ours"};
static const struct address theirs = {"servers", "theirs"};

/* An entry that is refused is null, and one that is not there is NULL. */
static struct json *entry_at(const struct syntax *syntax, const char *text, struct address address)
{
    struct json *entry = NULL;
    struct error err = {""};
    if (syntax->read(text, address, &entry, &err) == 0)
        return entry;
    HOLDS(!entry && strstr(err.text, "line "));
    return json_new_null();
}

static void check_neighbour(const struct syntax *syntax, const char *before, const char *after)
{
    autojson struct json *was = entry_at(syntax, before, theirs);
    autojson struct json *is = entry_at(syntax, after, theirs);
    HOLDS(json_equal(was, is));
}

static void check_set(const struct syntax *syntax, struct buf *text, const struct json *member)
{
    autofree char *before = mem_strdup(buf_text(text));
    struct error err = {""};
    if (syntax->set(text, ours, member, &err) < 0) {
        HOLDS(*err.text && fuzz_same(text, before, strlen(before)));
        return;
    }
    autojson struct json *entry = entry_at(syntax, buf_text(text), ours);
    HOLDS(json_equal(json_get(entry, json_key(member)), member));
    check_neighbour(syntax, before, buf_text(text));

    autofree char *once = mem_strdup(buf_text(text));
    HOLDS(syntax->set(text, ours, member, NULL) == 0 && fuzz_same(text, once, strlen(once)));
}

static void check_remove(const struct syntax *syntax, const char *before)
{
    autobuf struct buf text = {0};
    buf_add_text(&text, before);
    syntax->remove(&text, ours);
    autojson struct json *entry = entry_at(syntax, buf_text(&text), ours);
    HOLDS(!entry);
    check_neighbour(syntax, before, buf_text(&text));
}

static void check_syntax(const struct syntax *syntax, const char *original)
{
    autojson struct json *old = entry_at(syntax, original, ours);
    if (old && json_type(old) == JSON_NULL)
        return;
    if (old)
        check_remove(syntax, original);

    autojson struct json *entry = json_new_object();
    json_set_string(entry, "command", "/a \"b\" \\ #é/*");
    struct json *args = json_set(entry, "args", json_new_array());
    json_append(args, json_new_string("]'''"));
    json_append(args, json_new_string(""));
    autobuf struct buf text = {0};
    buf_add_text(&text, original);
    JSON_FOREACH (member, entry)
        check_set(syntax, &text, member);
    check_remove(syntax, buf_text(&text));
}

void fuzz_install(const char *data, size_t size)
{
    check_syntax(&jsonc_syntax, data);
    check_syntax(&toml_syntax, data);
}
