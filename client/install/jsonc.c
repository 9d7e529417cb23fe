/* Edits JSON with comments. It has its own scanner because proto/json keeps no positions, and
 * refuses what clients write elsewhere in the file: lone surrogates, millions of values. */
#include "client/install/jsonc.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "client/install/syntax.h"

#define DEPTH_MAX 512
#define BLANKS    " \t\r\n"

struct scanner {
    const char *at;
    size_t comments; /* passed so far */
    int depth;
};

struct member {
    const char *key; /* its opening quote; NULL if there is no such member */
    const char *value;
    const char *end;
    const char *comma_before;
    const char *comma_after;
    bool has_comment; /* inside the value */
};

/* An object or an array, and the member that was looked for in it. */
struct container {
    const char *open;
    const char *close;
    struct member first, last, found;
    const char *repeat; /* a second member of that name */
};

static void skip_space(struct scanner *scanner)
{
    for (;; scanner->comments++) {
        const char *at = scanner->at += strspn(scanner->at, BLANKS);
        const char *end = text_after(at, "/*") ? strstr(at + 2, "*/") : NULL;
        if (!end && !text_after(at, "//"))
            return;
        scanner->at = end ? end + 2 : at + strcspn(at, "\r\n");
    }
}

static bool skip_char(struct scanner *scanner, char c)
{
    skip_space(scanner);
    bool there = *scanner->at == c;
    scanner->at += there;
    return there;
}

static bool skip_string(struct scanner *scanner)
{
    if (!skip_char(scanner, '"'))
        return false;
    for (; (unsigned char)*scanner->at >= ' ' && *scanner->at != '"'; scanner->at++)
        scanner->at += scanner->at[0] == '\\' && scanner->at[1];
    return *scanner->at == '"' && skip_char(scanner, '"');
}

static bool skip_scalar(struct scanner *scanner)
{
    static const char *const literals[] = {"true", "false", "null"};
    const char *start = scanner->at;
    scanner->at += strspn(start, "-+.0123456789eE");
    for (size_t i = 0; i < COUNT_OF(literals); i++)
        if (text_after(start, literals[i]))
            scanner->at = start + strlen(literals[i]);
    return scanner->at > start;
}

static bool is_named(const char *key, const char *name)
{
    struct scanner scanner = {key};
    autojson struct json *parsed = NULL;
    return skip_string(&scanner) &&
           json_parse(key, (size_t)(scanner.at - key), &parsed, NULL) == 0 &&
           json_is_text(parsed) && text_equal(json_string(parsed), name);
}

static bool scan_container(struct scanner *scanner, const char *name, struct container *out);

static bool scan_member(struct scanner *scanner, bool has_key, struct member *member)
{
    member->key = scanner->at;
    if (has_key && !(skip_string(scanner) && skip_char(scanner, ':')))
        return false;
    skip_space(scanner);
    member->value = scanner->at;
    size_t comments = scanner->comments;
    char c = *scanner->at;
    struct container inner;
    bool sound = c == '{' || c == '[' ? scan_container(scanner, NULL, &inner)
                 : c == '"'           ? skip_string(scanner)
                                      : skip_scalar(scanner);
    member->end = scanner->at;
    member->has_comment = scanner->comments > comments;
    if (sound && skip_char(scanner, ','))
        member->comma_after = scanner->at - 1;
    return sound;
}

/* On failure the scanner is at the fault. `name` may be NULL. */
static bool scan_container(struct scanner *scanner, const char *name, struct container *out)
{
    *out = (struct container){.open = scanner->at++};
    bool is_object = *out->open == '{';
    if (++scanner->depth > DEPTH_MAX)
        return false;
    while (!skip_char(scanner, is_object ? '}' : ']')) {
        struct member member = {.comma_before = out->last.comma_after};
        if ((out->last.key && !member.comma_before) || !scan_member(scanner, is_object, &member))
            return false;
        if (name && is_named(member.key, name)) {
            out->repeat = out->found.key ? member.key : NULL;
            out->found = member;
        }
        out->first = out->first.key ? out->first : member;
        out->last = member;
    }
    out->close = scanner->at - 1;
    scanner->depth--;
    return true;
}

/* Returns NULL, or an error message with the scanner left at the error. */
static const char *scan_object(struct scanner *scanner, const char *name, bool is_root,
                               struct container *object)
{
    if (*scanner->at != '{')
        return "expected a JSON object, in braces";
    if (!scan_container(scanner, name, object) || (is_root && !skip_char(scanner, '\0')))
        return "this is not valid JSON";
    scanner->at = object->repeat ? object->repeat : scanner->at;
    return object->repeat ? "this key is there twice" : NULL;
}

/* Follows the NULL-terminated `path` as far as its keys exist, and gives the last object reached.
 * Returns how many of the keys were found. */
static int descend(const char *text, const char *const *path, struct container *object,
                   struct error *err)
{
    struct scanner scanner = {syntax_after_bom(text)};
    skip_space(&scanner);
    int depth = 0;
    for (; path[depth]; depth++) {
        const char *fault = scan_object(&scanner, path[depth], depth == 0, object);
        if (fault) {
            syntax_fault(text, scanner.at, fault, err);
            return -EBADMSG;
        }
        if (!object->found.key)
            break;
        scanner.at = object->found.value;
    }
    return depth;
}

static bool is_empty(const char *text)
{
    return skip_char(&(struct scanner){syntax_after_bom(text)}, '\0');
}

static int read_entry(const char *text, struct address address, struct json **entry,
                      struct error *err)
{
    struct container section = {0};
    const char *path[] = {address.section, address.name, NULL};
    int depth = is_empty(text) ? 0 : descend(text, path, &section, err);
    if (depth < 2)
        return depth < 0 ? depth : 0;
    const struct member *found = &section.found;
    if (json_parse_relaxed(found->value, (size_t)(found->end - found->value), entry, NULL) < 0)
        return syntax_fault(text, found->key, "this entry is not valid, or repeats a key", err);
    return 0;
}

/* ---- Writing, in the file's own style ---- */

static bool spans_lines(const char *start, const char *end)
{
    return start + strcspn(start, "\r\n") < end;
}

/* The start of the white space before `at`, not counting an earlier line's trailing spaces. */
static const char *gap_before(const char *text, const char *at)
{
    const char *start = at;
    while (start > text && strchr(BLANKS, start[-1]))
        start--;
    return spans_lines(start, at) ? start + strspn(start, " \t") : start;
}

static bool starts_line(const char *text, const char *at)
{
    return spans_lines(gap_before(text, at), at);
}

static char *indent_of_line(const char *text, const char *at)
{
    while (at > text && at[-1] != '\n')
        at--;
    return mem_copy(at, strspn(at, " \t"));
}

static char *indent_step(const char *text)
{
    struct scanner scanner = {syntax_after_bom(text)};
    skip_char(&scanner, '{');
    skip_space(&scanner);
    return *scanner.at == '"' && starts_line(text, scanner.at) ? indent_of_line(text, scanner.at)
                                                               : mem_strdup("  ");
}

/* Adds `value`, nested in an object for each further key. `margin` starts a line, or is empty. */
static void add_member(struct buf *out, const char *const *path, const struct json *value,
                       const char *margin, const char *step)
{
    buf_add_text(out, margin);
    if (*path)
        buf_printf(out, "\"%s\": ", *path);
    if (!*path || !path[1]) {
        syntax_add_value(out, value);
        return;
    }
    autofree char *inner = mem_printf("%s%s", margin, *margin ? step : "");
    buf_add_char(out, '{');
    add_member(out, path + 1, value, inner, step);
    buf_printf(out, "%s}", margin);
}

/* After the last member, and any comment on that. For an array, `path` is empty. */
static void append(struct buf *file, const struct container *object, const char *const *path,
                   const struct json *value)
{
    const char *text = buf_text(file);
    const char *newline = syntax_newline(text);
    const struct member *last = &object->last;
    const char *tail = gap_before(text, object->close);
    bool has_own_line = last->key && starts_line(text, last->key);
    bool closes_below = spans_lines(tail, object->close);
    bool flat = last->key && !has_own_line && !closes_below;

    autofree char *step = indent_step(text);
    autofree char *indent = indent_of_line(text, has_own_line ? last->key : object->open);
    autofree char *margin = mem_printf("%s%s%s", newline, indent, has_own_line ? "" : step);
    autobuf struct buf added = {0};
    add_member(&added, path, value, flat ? "" : margin, step);
    buf_add_text(&added, last->comma_after ? "," : "");
    if (!last->key && !closes_below)
        buf_printf(&added, "%s%s", newline, indent);

    size_t last_end = last->key ? (size_t)(last->end - text) : 0;
    syntax_splice(file, tail, tail, buf_text(&added));
    if (last->key && !last->comma_after)
        syntax_splice(file, buf_text(file) + last_end, buf_text(file) + last_end, ",");
}

int jsonc_set(struct buf *file, const char *const *path, const struct json *member,
              struct error *err)
{
    const char *newline = syntax_newline(buf_text(file));
    if (is_empty(buf_text(file)))
        buf_printf(file, "%s{}%s", *syntax_after_bom(buf_text(file)) ? newline : "", newline);
    struct container object = {0};
    int depth = descend(buf_text(file), path, &object, err);
    if (depth < 0)
        return depth;
    if (path[depth]) {
        append(file, &object, path + depth, member);
        return 0;
    }
    if (object.found.has_comment)
        return syntax_fault(buf_text(file), object.found.key, "a comment here would be lost", err);
    autobuf struct buf value = {0};
    syntax_add_value(&value, member);
    syntax_splice(file, object.found.value, object.found.end, buf_text(&value));
    return 0;
}

static int set_member(struct buf *file, struct address address, const struct json *member,
                      struct error *err)
{
    const char *path[] = {address.section, address.name, json_key(member), NULL};
    return jsonc_set(file, path, member, err);
}

static void remove_found(struct buf *file, const struct container *container)
{
    const char *text = buf_text(file);
    const struct member *found = &container->found;
    const char *start = gap_before(text, found->key);
    const char *end = found->end + (*found->end == ',');
    if (start == container->open + 1 && end + strspn(end, BLANKS) == container->close)
        end = container->close;
    else if (!strchr("\r\n", *end) && spans_lines(start, found->key))
        start = found->key; /* the line break may be what ends a comment */

    /* Delete from the end first. Shrinking does not move the text, so the pointers stay valid. */
    if (found->comma_after && found->comma_after >= end)
        syntax_splice(file, found->comma_after, found->comma_after + 1, "");
    syntax_splice(file, start, end, "");
    if (found->comma_before && !found->comma_after)
        syntax_splice(file, found->comma_before, found->comma_before + 1, "");
}

static void remove_entry(struct buf *file, struct address address)
{
    struct container section = {0};
    const char *path[] = {address.section, address.name, NULL};
    if (descend(buf_text(file), path, &section, NULL) == 2)
        remove_found(file, &section);
}

const struct syntax jsonc_syntax = {read_entry, set_member, remove_entry};

/* ---- Arrays ---- */

/* Gives the array at `address`, with the item at `index` as the one found. */
static bool find_item(const char *text, struct address address, size_t index,
                      struct container *array)
{
    struct container section = {0};
    const char *path[] = {address.section, address.name, NULL};
    if (is_empty(text) || descend(text, path, &section, NULL) < 2 ||
        !scan_container(&(struct scanner){section.found.value}, NULL, array))
        return false;
    struct scanner scanner = {array->open + 1};
    for (size_t i = 0; i <= index; i++) {
        skip_space(&scanner);
        array->found = (struct member){.comma_before = array->found.comma_after};
        if (scanner.at == array->close || !scan_member(&scanner, false, &array->found))
            break;
    }
    return true;
}

int jsonc_set_item(struct buf *file, struct address address, size_t index, const struct json *item,
                   struct error *err)
{
    struct container array = {0};
    if (!find_item(buf_text(file), address, index, &array)) {
        autojson struct json *items = json_new_array();
        json_append(items, json_copy(item));
        return jsonc_set(file, (const char *[]){address.section, address.name, NULL}, items, err);
    }
    if (array.found.has_comment)
        return syntax_fault(buf_text(file), array.found.key, "a comment here would be lost", err);
    autofree char *value = json_text(item);
    if (array.found.key)
        syntax_splice(file, array.found.value, array.found.end, value);
    else
        append(file, &array, (const char *[]){NULL}, item);
    return 0;
}

static void remove_if_empty(struct buf *file, const char *const *path)
{
    struct container parent = {0};
    int depth = descend(buf_text(file), path, &parent, NULL);
    if (depth < 0 || path[depth] || !parent.found.key)
        return;
    const char *inside = parent.found.value + 1;
    if (inside + strspn(inside, BLANKS) + 1 == parent.found.end)
        remove_found(file, &parent);
}

void jsonc_remove_item(struct buf *file, struct address address, size_t index)
{
    struct container array = {0};
    if (!find_item(buf_text(file), address, index, &array) || !array.found.key)
        return;
    remove_found(file, &array);
    remove_if_empty(file, (const char *[]){address.section, address.name, NULL});
    remove_if_empty(file, (const char *[]){address.section, NULL});
}
