#include "base/pattern.h"

#include <ctype.h>
#include <errno.h>
#include <regex.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"

/* The ends of the whole text. glibc's ^ and $ also match beside a newline that is being matched. */
#define START "\\`"
#define END   "\\'"

#define STARTS_AT_ONCE 16
#define REPLACE_BUDGET 0.1 /* seconds */

struct pattern {
    regex_t plain;
    /* Anchored behind ".*", so that libc makes one pass instead of one from every position. */
    regex_t anywhere;
};

static const struct {
    char letter;
    const char *alone;
    const char *in_brackets; /* NULL if it cannot stand there */
} escapes[] = {
    {'d', "[0-9]", "0-9"}, {'D', "[^0-9]", NULL},      {'s', "\\s", "[:space:]"},
    {'S', "\\S", NULL},    {'w', "\\w", "[:alnum:]_"}, {'W', "\\W", NULL},
    {'b', "\\b", NULL},    {'B', "\\B", NULL},         {'n', "\n", "\n"},
    {'r', "\r", "\r"},     {'t', "\t", "\t"},          {'A', START, NULL},
    {'Z', END, NULL},
};

static bool add_escape(struct buf *out, char c, bool in_brackets)
{
    for (size_t i = 0; i < COUNT_OF(escapes); i++) {
        const char *text = in_brackets ? escapes[i].in_brackets : escapes[i].alone;
        if (escapes[i].letter == c && text) {
            buf_add_text(out, text);
            return true;
        }
    }
    if (!c || isalnum((unsigned char)c))
        return false;
    /* In POSIX's brackets a backslash is itself, and [.c.] is the way to quote. */
    if (in_brackets)
        buf_printf(out, "[.%c.]", c);
    else
        buf_printf(out, "%s%c", strchr(".[]()*+?{}|^$\\", c) ? "\\" : "", c);
    return true;
}

/* Copies a bracket expression, and returns where it ends, or NULL for a bad escape. */
static const char *add_brackets(struct buf *out, const char *at)
{
    const char *first = at + (at[1] == '^' ? 2 : 1);
    buf_add(out, at, (size_t)(first - at));
    for (at = first; *at && (*at != ']' || at == first); at++) {
        const char *class_end = text_after(at, "[:") ? strstr(at, ":]") : NULL;
        if (class_end) {
            buf_add(out, at, (size_t)(class_end - at) + 2);
            at = class_end + 1;
        } else if (*at != '\\') {
            buf_add_char(out, *at);
        } else if (!add_escape(out, *++at, true)) {
            return NULL;
        }
    }
    return at;
}

static const char *translate(const char *at, struct buf *out)
{
    static const char bad_escape[] = "it has a back-reference or an unknown \\ escape";
    for (int depth = 0; *at;) {
        if (*at == '\\') {
            if (!add_escape(out, at[1], false))
                return bad_escape;
            at += 2;
        } else if (*at == '^' || *at == '$') {
            buf_add_text(out, *at++ == '^' ? START : END);
        } else if (*at == '[') {
            if (!(at = add_brackets(out, at)))
                return bad_escape;
        } else if (text_after(at, "(?") && at[2] != ':') {
            return "look-around, named groups and flags other than a leading (?i) are not "
                   "supported";
        } else {
            if ((depth += (*at == '(') - (*at == ')')) < 0)
                return "it has an unmatched )";
            buf_add_char(out, *at);
            bool lazy = strchr("*+?}", *at) && at[1] == '?';
            at += text_after(at, "(?:") ? 3 : lazy ? 2 : 1;
        }
    }
    return NULL;
}

struct pattern *pattern_new(const char *source, struct error *err)
{
    const char *folded = text_after(source, "(?i)");
    int flags = REG_EXTENDED | (folded ? REG_ICASE : 0);
    autobuf struct buf posix = {0};
    const char *flaw = translate(folded ? folded : source, &posix);
    autofree char *wrapped = mem_printf(START ".*(%s)", buf_text(&posix));
    autofree struct pattern *pattern = mem_alloc(sizeof *pattern);

    int code = flaw ? 0 : regcomp(&pattern->plain, buf_text(&posix), flags);
    if (!flaw && !code && (code = regcomp(&pattern->anywhere, wrapped, flags | REG_NOSUB)))
        regfree(&pattern->plain);
    if (!flaw && !code)
        return TAKE(pattern);
    char words[128];
    regerror(code, NULL, words, sizeof words);
    error_set(err, EINVAL, "\"%.200s\" is not a regular expression: %s", source,
              flaw ? flaw : words);
    return NULL;
}

void pattern_free(struct pattern *pattern)
{
    if (!pattern)
        return;
    regfree(&pattern->plain);
    regfree(&pattern->anywhere);
    free(pattern);
}

bool pattern_found(const struct pattern *pattern, const char *text, size_t length)
{
    autofree char *copy = text_without_nuls(text, length);
    return regexec(&pattern->anywhere, copy, 0, NULL, 0) != REG_NOMATCH;
}

/* Looks for a match that begins within STARTS_AT_ONCE of range->rm_so, and narrows `range` to it.
 * regexec() cannot be told to try only some starts, and trying them all can take quadratic time. */
static bool search(const struct pattern *pattern, const char *text, regmatch_t *range)
{
    regex_t *plain = (regex_t *)&pattern->plain;
    regoff_t start = re_search(plain, text, range->rm_eo, range->rm_so, STARTS_AT_ONCE - 1, NULL);
    if (start >= 0) {
        regoff_t length = re_match(plain, text, range->rm_eo, start, NULL);
        *range = (regmatch_t){start, length < 0 ? range->rm_eo : start + length};
    }
    return start != -1;
}

size_t pattern_replace(const struct pattern *pattern, struct buf *text, const char *replacement)
{
    if (!pattern_found(pattern, buf_text(text), text->length))
        return 0;
    autofree char *copy = text_without_nuls(buf_text(text), text->length);
    regoff_t end = (regoff_t)text->length;
    double give_up = clock_now() + REPLACE_BUDGET;
    struct buf out = {0};
    size_t count = 0;
    regoff_t done = 0;
    for (regoff_t from = 0; from < end;) {
        regmatch_t match = {from, end};
        if (clock_now() < give_up && !search(pattern, copy, &match)) {
            from += STARTS_AT_ONCE;
            continue;
        }
        from = match.rm_eo + (match.rm_eo == match.rm_so);
        if (match.rm_eo == match.rm_so)
            continue;
        buf_add(&out, buf_text(text) + done, (size_t)(match.rm_so - done));
        buf_add_text(&out, replacement);
        done = match.rm_eo;
        count++;
    }
    buf_add(&out, buf_text(text) + done, (size_t)(end - done));
    buf_free(text);
    *text = out;
    return count;
}
