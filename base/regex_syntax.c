#include "base/regex_syntax.h"

#include <ctype.h>
#include <limits.h>
#include <regex.h>
#include <string.h>

#include "base/text.h"

#define DEPTH_MAX       100
#define TRANSLATION_MAX MIB
#define UNBOUNDED       (-1)

static const char bad_escape[] = "it has a back-reference or an unknown \\ escape";

struct parser {
    const char *at;
    bool ignore_case;
    bool callouts;
    int depth;
    const char *flaw;
};

static const struct escape {
    char letter;
    bool is_anchor;
    const char *alone;
    const char *in_brackets; /* in POSIX's syntax; NULL if it cannot stand there */
} escapes[] = {
    {'d', false, "\\d", "0-9"},
    {'D', false, "\\D"},
    {'s', false, "\\s", "[:space:]"},
    {'S', false, "\\S"},
    {'w', false, "\\w", "[:alnum:]_"},
    {'W', false, "\\W"},
    {'n', false, "\\n", "\n"},
    {'r', false, "\\r", "\r"},
    {'t', false, "\\t", "\t"},
    {'b', true, "\\b"},
    {'B', true, "\\B"},
    {'A', true, "^"},
    {'Z', true, "\\z"},
};

static const struct escape *find_escape(char letter)
{
    for (size_t i = 0; i < COUNT_OF(escapes); i++)
        if (escapes[i].letter == letter)
            return &escapes[i];
    return NULL;
}

static bool quotes_itself(char c)
{
    return c && !isalnum((unsigned char)c);
}

static void add_byte(struct buf *out, unsigned char byte)
{
    buf_printf(out, isalnum(byte) ? "%c" : "\\x%02x", byte);
}

/* Reads a bracket expression into POSIX's syntax, where [.c.] is the way to quote. */
static void read_brackets(struct parser *parser, struct buf *posix)
{
    const char *first = parser->at + (parser->at[1] == '^' ? 2 : 1);
    const char *at = first;
    buf_add(posix, parser->at, (size_t)(first - parser->at));
    for (; *at && (*at != ']' || at == first) && !parser->flaw; at++) {
        bool opens_name = *at == '[' && at[1] && strchr(":.=", at[1]);
        const char *name_end = opens_name ? strstr(at + 2, (char[]){at[1], ']', 0}) : NULL;
        const struct escape *escape = find_escape(at[1]);
        if (name_end) {
            buf_add(posix, at, (size_t)(name_end - at) + 2);
            at = name_end + 1;
        } else if (*at != '\\') {
            buf_add_char(posix, *at);
        } else if (escape && escape->in_brackets) {
            buf_add_text(posix, escape->in_brackets);
            at++;
        } else if (quotes_itself(at[1])) {
            buf_printf(posix, "[.%c.]", *++at);
        } else {
            parser->flaw = bad_escape;
        }
    }
    if (*at)
        buf_add_char(posix, *at++);
    parser->at = at;
}

/* PCRE2 reads ranges and names in brackets differently from POSIX, so libc lists the bytes. */
static void add_brackets(struct parser *parser, struct buf *out)
{
    autobuf struct buf posix = {0};
    read_brackets(parser, &posix);
    regex_t set;
    int flags = REG_EXTENDED | REG_NOSUB | (parser->ignore_case ? REG_ICASE : 0);
    if (!parser->flaw && regcomp(&set, buf_text(&posix), flags) != 0)
        parser->flaw = "it has an unmatched [, or a bad range or class in brackets";
    if (parser->flaw)
        return;
    buf_add_text(out, "[\\x00"); /* no text has a NUL, and the list may not be empty */
    for (int byte = 1; byte <= UCHAR_MAX; byte++)
        if (regexec(&set, (char[]){(char)byte, 0}, 0, NULL, 0) == 0)
            add_byte(out, (unsigned char)byte);
    buf_add_char(out, ']');
    regfree(&set);
}

static void add_alternatives(struct parser *parser, struct buf *out);

static void add_group(struct parser *parser, struct buf *out)
{
    if (text_after(parser->at, "(?") && parser->at[2] != ':')
        parser->flaw =
            "look-around, named groups and flags other than a leading (?i) are not supported";
    if (++parser->depth > DEPTH_MAX)
        parser->flaw = "its groups are nested too deeply";
    parser->at += text_after(parser->at, "(?:") ? 3 : 1;
    buf_add_text(out, "(?:");
    add_alternatives(parser, out);
    buf_add_char(out, ')');
    parser->depth--;
    if (*parser->at == ')')
        parser->at++;
    else if (!parser->flaw)
        parser->flaw = "it has an unmatched (";
}

/* Returns whether a repeat may follow it. */
static bool add_atom(struct parser *parser, struct buf *out)
{
    char c = *parser->at;
    if (c == '(' || c == '[') {
        (c == '(' ? add_group : add_brackets)(parser, out);
        return true;
    }
    parser->at++;
    const struct escape *escape = c == '\\'  ? find_escape(*parser->at)
                                  : c == '^' ? find_escape('A')
                                  : c == '$' ? find_escape('Z')
                                             : NULL;
    if (escape) {
        parser->at += c == '\\';
        buf_add_text(out, escape->alone);
    } else if (c == '\\' && !quotes_itself(*parser->at)) {
        parser->flaw = bad_escape;
    } else if (strchr("*+?{", c)) {
        parser->flaw = "it has a *, +, ? or { with nothing to repeat";
    } else if (c == '.') {
        buf_add_char(out, c);
    } else {
        add_byte(out, (unsigned char)(c == '\\' ? *parser->at++ : c));
        parser->at += c == '}' && *parser->at == '?'; /* after any }, a ? means lazy */
    }
    return !escape || !escape->is_anchor;
}

static long read_count(struct parser *parser, long fallback)
{
    if (!isdigit((unsigned char)*parser->at))
        return fallback;
    return strtol(parser->at, (char **)&parser->at, 10);
}

struct repeat {
    long least;
    long most;
};

static struct repeat read_repeat(struct parser *parser)
{
    char c = *parser->at++;
    struct repeat repeat = {c == '+', c == '?' ? 1 : UNBOUNDED};
    if (c == '{') {
        bool is_empty = *parser->at == '}';
        repeat.most = repeat.least = read_count(parser, 0);
        if (*parser->at == ',') {
            parser->at++;
            repeat.most = read_count(parser, UNBOUNDED);
        }
        if (is_empty || *parser->at != '}')
            parser->flaw = "it has a { that starts no count; write \\{ for the character";
        else
            parser->at++;
    }
    parser->at += *parser->at == '?'; /* lazy is taken as greedy */
    return repeat;
}

/* A piece is one byte of the text, or else a group. PCRE2 copies a group for each count. */
static void apply_repeat(struct buf *piece, struct repeat repeat, bool callouts)
{
    autofree char *atom = buf_take(piece);
    autofree char *step = mem_printf(callouts ? "(?:%s(?C))" : "%s", atom);
    if (repeat.most != UNBOUNDED)
        buf_printf(piece, "(?:%s{%ld,%ld})", atom, repeat.least, repeat.most);
    else if (*atom == '(')
        buf_printf(piece, "(?:%s{%ld,})", step, repeat.least);
    else if (repeat.least == 0)
        buf_printf(piece, "(?:%s*)", step);
    else
        buf_printf(piece, "(?:%s{%ld}%s*)", atom, repeat.least, step);
}

static void add_piece(struct parser *parser, struct buf *out)
{
    autobuf struct buf piece = {0};
    bool repeatable = add_atom(parser, &piece);
    bool repeated = false;
    for (; repeatable && !parser->flaw && *parser->at && strchr("*+?{", *parser->at);
         repeated = true) {
        apply_repeat(&piece, read_repeat(parser), parser->callouts);
        if (out->length + piece.length > TRANSLATION_MAX)
            parser->flaw = "it is too large";
    }
    /* The outermost group served only for a further repeat, and would slow the matcher. */
    size_t opening = repeated ? strlen("(?:") : 0;
    buf_add(out, buf_text(&piece) + opening, piece.length - opening - repeated);
}

static void add_alternatives(struct parser *parser, struct buf *out)
{
    while (!parser->flaw && *parser->at && *parser->at != ')') {
        if (*parser->at == '|')
            buf_add_char(out, *parser->at++);
        else
            add_piece(parser, out);
    }
}

const char *regex_syntax_translate(const char *source, bool ignore_case, bool callouts,
                                   struct buf *out)
{
    struct parser parser = {source, ignore_case, callouts};
    add_alternatives(&parser, out);
    return !parser.flaw && *parser.at ? "it has an unmatched )" : parser.flaw;
}
