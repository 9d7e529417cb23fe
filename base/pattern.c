#include "base/pattern.h"

#include <errno.h>
#include <pcre2.h>
#include <string.h>
#include <time.h>

#include "base/clock.h"
#include "base/regex_syntax.h"
#include "base/text.h"

#define BUDGET_BASE    0.25 /* seconds */
#define BUDGET_PER_MIB 0.25
#define BUDGET_MAX     2.0

#define STEPS_PER_CHECK  32
#define READING_INTERVAL 0.001          /* seconds; the processor's clock takes a system call */
#define WORKSPACE_INTS   (2 * 3 * 4096) /* two lists of states, with three numbers for each */
#define LONG_ATTEMPT     256            /* bytes */

struct pattern {
    /* Skips quickly to where a match could begin, but tries each such start afresh. */
    pcre2_code *each_start;
    /* Follows all starts at once: slower for each byte, but linear whatever the text. */
    pcre2_code *one_pass;
};

struct search {
    const char *text;
    size_t length;
    struct pattern_budget *budget;
    size_t attempt_max; /* bytes that may be read from one start; 0 for any number */
    size_t start;       /* no match begins before this */
    size_t end;         /* of the match, if there is one */
};

struct pattern_budget pattern_budget_for(size_t length)
{
    double seconds = BUDGET_BASE + BUDGET_PER_MIB * (double)length / MIB;
    return (struct pattern_budget){.seconds = seconds < BUDGET_MAX ? seconds : BUDGET_MAX};
}

/* Processor time, so that a busy machine does not change a verdict. */
static bool take_step(struct pattern_budget *budget)
{
    if (++budget->steps % STEPS_PER_CHECK == 0 && clock_now() >= budget->next_reading) {
        struct timespec used;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
        double now = (double)used.tv_sec + (double)used.tv_nsec / 1e9;
        budget->deadline = budget->deadline > 0 ? budget->deadline : now + budget->seconds;
        budget->exceeded |= now >= budget->deadline;
        budget->next_reading = clock_now() + READING_INTERVAL;
    }
    return !budget->exceeded;
}

static int on_callout(pcre2_callout_block *block, void *data)
{
    struct search *search = data;
    search->start = block->start_match;
    bool too_long =
        search->attempt_max && block->current_position - block->start_match > search->attempt_max;
    return take_step(search->budget) && !too_long ? 0 : PCRE2_ERROR_CALLOUT;
}

/* Returns 1 for a match, 0 for none, or -1 if it gave up. */
static int run(const pcre2_code *code, struct search *search, uint32_t options)
{
    if (!take_step(search->budget))
        return -1;
    int workspace[WORKSPACE_INTS];
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    pcre2_match_context *context = pcre2_match_context_create(NULL);
    if (!match || !context)
        abort();
    pcre2_set_callout(context, on_callout, search);
    pcre2_set_match_limit(context, UINT32_MAX); /* it counts starts, and the budget covers those */
    int result = pcre2_dfa_match(code, (PCRE2_SPTR)search->text, search->length, search->start,
                                 options, match, context, workspace, COUNT_OF(workspace));
    if (result >= 0) {
        search->start = pcre2_get_ovector_pointer(match)[0];
        search->end = pcre2_get_ovector_pointer(match)[1];
    }
    pcre2_match_context_free(context);
    pcre2_match_data_free(match);
    return result >= 0 ? 1 : result == PCRE2_ERROR_NOMATCH ? 0 : -1;
}

/* One pass makes a callout for each byte. A search from each start needs them in repeats too. */
static pcre2_code *compile(const char *source, bool one_pass, struct error *err)
{
    const char *folded = text_after(source, "(?i)");
    autobuf struct buf whole = {0};
    buf_add_text(&whole, one_pass ? ".*(?C)(?:" : "(?C)(?:");
    const char *flaw = regex_syntax_translate(folded ? folded : source, folded, !one_pass, &whole);
    buf_add_char(&whole, ')');
    uint32_t options = PCRE2_DOTALL | PCRE2_NO_AUTO_POSSESS | (folded ? PCRE2_CASELESS : 0) |
                       (one_pass ? PCRE2_ANCHORED : 0);
    int problem = 0;
    size_t offset;
    pcre2_code *code = flaw ? NULL
                            : pcre2_compile((PCRE2_SPTR)buf_text(&whole), whole.length, options,
                                            &problem, &offset, NULL);
    if (code)
        return code;
    char words[128];
    pcre2_get_error_message(problem, (PCRE2_UCHAR *)words, sizeof words);
    error_set(err, EINVAL, "\"%.200s\" is not a regular expression: %s", source,
              flaw ? flaw : words);
    return NULL;
}

struct pattern *pattern_new(const char *source, struct error *err)
{
    struct pattern *pattern = mem_alloc(sizeof *pattern);
    if ((pattern->each_start = compile(source, false, err)) &&
        (pattern->one_pass = compile(source, true, err)))
        return pattern;
    pattern_free(pattern);
    return NULL;
}

void pattern_free(struct pattern *pattern)
{
    if (!pattern)
        return;
    pcre2_code_free(pattern->each_start);
    pcre2_code_free(pattern->one_pass);
    free(pattern);
}

/* Like run(), and as quickly as it can, but it does not tell where the match is. */
static int exists(const struct pattern *pattern, struct search search)
{
    search.attempt_max = LONG_ATTEMPT;
    int result = run(pattern->each_start, &search, PCRE2_DFA_SHORTEST);
    search.attempt_max = 0;
    return result < 0 ? run(pattern->one_pass, &search, PCRE2_DFA_SHORTEST) : result;
}

bool pattern_found(const struct pattern *pattern, const char *text, size_t length,
                   struct pattern_budget *budget)
{
    autofree char *copy = memchr(text, 0, length) ? text_without_nuls(text, length) : NULL;
    int result = exists(pattern, (struct search){copy ? copy : text, length, budget});
    budget->exceeded |= result < 0;
    return result != 0;
}

size_t pattern_replace(const struct pattern *pattern, struct buf *text, const char *replacement,
                       struct pattern_budget *budget)
{
    if (!pattern_found(pattern, buf_text(text), text->length, budget))
        return 0;
    autofree char *copy = text_without_nuls(buf_text(text), text->length);
    struct search search = {copy, text->length, budget};
    struct buf out = {0};
    size_t count = 0;
    size_t done = 0;
    for (int result;
         done < text->length && (result = run(pattern->each_start, &search, PCRE2_NOTEMPTY));
         count++) {
        budget->exceeded |= result < 0;
        buf_add(&out, buf_text(text) + done, search.start - done);
        buf_add_text(&out, replacement);
        done = search.start = result < 0 ? text->length : search.end;
    }
    buf_add(&out, buf_text(text) + done, text->length - done);
    buf_free(text);
    *text = out;
    return count;
}
