/* The matcher against libc's regcomp(), on generated patterns and texts, and its time limit. */
#include <criterion/criterion.h>
#include <regex.h>
#include <string.h>

#include "base/pattern.h"

/* The same thing in our syntax and in libc's. */
struct spelling {
    const char *ours;
    const char *posix; /* NULL if it is the same */
};

/* clang-format off */
static const struct spelling atoms[] = {
    {"a"}, {"a"}, {"b"}, {"B"}, {"1"}, {" "}, {"."}, {"-"}, {"]"}, {"\xe9"}, {"\\."}, {"\\{"}, {"()"},
    {"\\w"}, {"\\W"}, {"\\s"}, {"\\S"}, {"\\d", "[0-9]"}, {"\\D", "[^0-9]"}, {"\\n", "\n"},
    {"\\-", "-"}, {"[ab]"}, {"[^a]"}, {"[]a]"}, {"[^]B-]"}, {"[[:upper:]1]"}, {"[[.-.]a]"},
    {"[[=a=]]"}, {"[+-a]"}, {"[\\w-b]", "[[:alnum:]_-b]"}, {"[^\\s\\]]", "[^][:space:]]"},
};
static const struct spelling anchors[] = {
    {"^", "\\`"}, {"$", "\\'"}, {"\\A", "\\`"}, {"\\Z", "\\'"}, {"\\b"},
};
static const struct spelling repeats[] = {
    {"*"}, {"+"}, {"?"}, {"{2}"}, {"{2,}"}, {"{,2}"}, {"{1,3}"}, {"{0}"}, {"{,}"}, {"*+"}, {"?+"},
    {"{2}{1,2}"}, {"*?", "*"}, {"+?", "+"}, {"?" "?", "?"}, {"{1,2}?", "{1,2}"},
};
/* clang-format on */

struct generator {
    unsigned seed;
    struct buf ours;
    struct buf posix;
};

static size_t below(struct generator *generator, size_t limit)
{
    return (size_t)rand_r(&generator->seed) % limit;
}

static void spell(struct generator *generator, struct spelling spelling)
{
    buf_add_text(&generator->ours, spelling.ours);
    buf_add_text(&generator->posix, spelling.posix ? spelling.posix : spelling.ours);
}

/* Anchors stay out of groups, since libc misplaces them when it repeats a group. */
static void generate(struct generator *generator, int depth)
{
    for (size_t left = 1 + below(generator, 4); left; left--) {
        size_t kind = below(generator, 8);
        if (kind == 0 && depth == 0) {
            spell(generator, anchors[below(generator, COUNT_OF(anchors))]);
            continue;
        }
        if (kind == 1 && depth < 2) {
            spell(generator, (struct spelling){below(generator, 2) ? "(" : "(?:", "("});
            generate(generator, depth + 1);
            spell(generator, (struct spelling){")"});
        } else {
            spell(generator, atoms[below(generator, COUNT_OF(atoms))]);
        }
        if (below(generator, 3) == 0)
            spell(generator, repeats[below(generator, COUNT_OF(repeats))]);
        if (below(generator, 8) == 0)
            spell(generator, (struct spelling){"|"});
    }
}

static void replace_with_libc(const regex_t *regex, const char *text, struct buf *out)
{
    regoff_t end = (regoff_t)strlen(text);
    regoff_t done = 0;
    for (regmatch_t match = {0, end};
         match.rm_so < end && regexec(regex, text, 1, &match, REG_STARTEND) == 0;
         match = (regmatch_t){match.rm_eo + (match.rm_eo == match.rm_so), end}) {
        if (match.rm_eo > match.rm_so) {
            buf_printf(out, "%.*s#", match.rm_so - done, text + done);
            done = match.rm_eo;
        }
    }
    buf_add_text(out, text + done);
}

static void compare(const char *source, const struct pattern *pattern, const regex_t *regex,
                    const char *text)
{
    struct pattern_budget budget = {.seconds = 60};
    autobuf struct buf ours = {0};
    autobuf struct buf theirs = {0};
    bool found = pattern_found(pattern, text, strlen(text), &budget);
    buf_add_text(&ours, text);
    pattern_replace(pattern, &ours, "#", &budget);
    replace_with_libc(regex, text, &theirs);
    if (found != (regexec(regex, text, 0, NULL, 0) == 0) ||
        strcmp(buf_text(&ours), buf_text(&theirs)) != 0)
        cr_assert_fail("/%s/ on <%s>: found %d, and <%s> for libc's <%s>", source, text, found,
                       buf_text(&ours), buf_text(&theirs));
}

Test(pattern, agrees_with_libc)
{
    static const char letters[] = "aaabbAB1 \n-._]{\xe9";
    for (unsigned seed = 0; seed < 3000; seed++) {
        struct generator generator = {seed};
        bool folded = below(&generator, 4) == 0;
        buf_add_text(&generator.ours, folded ? "(?i)" : "");
        generate(&generator, 0);
        const char *source = buf_text(&generator.ours);
        regex_t regex;
        int code =
            regcomp(&regex, buf_text(&generator.posix), REG_EXTENDED | (folded ? REG_ICASE : 0));
        struct pattern *pattern = pattern_new(source, NULL);
        cr_assert_eq(pattern != NULL, code == 0, "%s", source);
        for (int round = 0; pattern && round < 12; round++) {
            /* One text opens with a run that is long enough to bring in the one-pass search. */
            char text[320] = "";
            size_t length = round == 0 && seed % 8 == 0 ? 300 : 0;
            memset(text, 'a', length);
            for (size_t left = below(&generator, 12); left; left--)
                text[length++] = letters[below(&generator, sizeof letters - 1)];
            compare(source, pattern, &regex, text);
        }
        if (pattern)
            regfree(&regex);
        pattern_free(pattern);
        buf_free(&generator.ours);
        buf_free(&generator.posix);
    }
}

Test(pattern, refuses_what_libc_does)
{
    static const char *const refused[] = {"*a",   "a|+",    "(*a)", "^*",    "a{",      "a{}",
                                          "a{x}", "a{3,2}", "(a",   "[b-a]", "[[:x:]]", "a{99999}"};
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        regex_t regex;
        cr_assert_neq(regcomp(&regex, refused[i], REG_EXTENDED), 0, "%s", refused[i]);
        cr_assert_null(pattern_new(refused[i], NULL), "%s", refused[i]);
    }
}

Test(pattern, replaces_the_rest_when_time_runs_out)
{
    struct pattern *pattern = pattern_new("k\\w*!", NULL);
    autobuf struct buf text = {0};
    buf_add_text(&text, "a k! b ");
    for (int i = 0; i < 100000; i++)
        buf_add_char(&text, 'k');
    buf_add_text(&text, " k!");
    struct pattern_budget budget = {.seconds = 0.02};
    pattern_replace(pattern, &text, "#", &budget);
    cr_assert(budget.exceeded && strncmp(buf_text(&text), "a # b ", 6) == 0);
    cr_assert(buf_text(&text)[text.length - 1] == '#' && !strchr(buf_text(&text), '!'));
    pattern_free(pattern);
}
