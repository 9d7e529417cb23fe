#include "base/credentials.h"

#include <ctype.h>
#include <limits.h>
#include <pcre2.h>
#include <pthread.h>
#include <string.h>

#define INDEXED     3 /* bytes of each lead */
#define PARTIAL_MIN 2 /* bytes after the lead that make the start of a credential worth hiding */

/* How the daemon marks output that it left out. */
#define GAP_OPENING "[... "
#define GAP_CLOSING " bytes left out ...]\n"

/* Not inside a word, though perhaps after an escape of JSON, of a URL or of a terminal. */
#define START "(?:(?<![\\w-])|(?<=\\\\[nrt]|%[0-9A-F]{2}|\\[m|[\\[;]\\dm|[\\[;]\\d\\dm))"
#define ALNUM "[A-Za-z0-9]"
#define WORD  "[\\w-]"
#define TOKEN "[\\w.~+/=-]"
/* What stands between a name and its value, in a header, a config file or code. */
#define IS "[\\\\\"'\\] ]{0,8}+[:=, ][ \\t]{0,32}+(?:[bf]?\\\\{0,4}[\"'])?"

/* Only a key's own lines go, so that code cannot hide between the words that open and close one.
 * They may be quoted, escaped, indented or numbered. */
#define BASE64    "[A-Za-z0-9+/=]"
#define KEY_BREAK "(?:\\\\{1,4}[nr]|\\d{1,6}[\\t:|]|\\+(?=\\s)|[\\s\"',\\\\#>])++"
#define KEY_END   "-----END [A-Z0-9 ]{0,24}PRIVATE KEY"
#define KEY_LINES                                                                                  \
    BASE64 "++(?:" KEY_BREAK BASE64 "{32,}+)*+"                                                    \
           "(?:(?:" KEY_BREAK BASE64 "++){1,2}(?=" KEY_BREAK KEY_END "))?"

/* A pattern is tried where its lead stands, in either case, and what precedes its \K is kept. To
 * keep the search linear, a pattern that fails must not read far into the next one's text. */
/* clang-format off */
static const struct shape {
    const char *lead;
    const char *pattern;
} shapes[] = {
    /* Clouds */
    {"AKIA", START "AKIA[A-Z0-9]{16}\\b"},
    {"ASIA", START "ASIA[A-Z0-9]{16}\\b"},
    {"secret", "(?i)secret_?access_?key" IS "\\K" BASE64 "{40,}+"},
    {"session", "(?i)session_?token" IS "\\K" BASE64 "{100,}+"},
    {"AIza", START "AIza" WORD "{35,}+"},
    {"ya29.", "ya29\\.[\\w.-]{20,}+"},
    {"GOCSPX-", "GOCSPX-" WORD "{20,}+"},
    {"AccountKey=", "AccountKey=\\K" BASE64 "{40,}+"},
    {"SharedAccessKey=", "SharedAccessKey=\\K" BASE64 "{40,}+"},
    {"dop_v1_", "dop_v1_[0-9a-f]{32,}+"},
    {"dapi", START "dapi[0-9a-f]{32}\\b"},
    {"hvs.", START "hvs\\." WORD "{24,}+"},
    {"tskey-", "tskey-[a-z]{3,8}-" WORD "{20,}+"},
    /* Forges and package registries */
    {"ghp_", "ghp_" ALNUM "{20,}+"},
    {"gho_", "gho_" ALNUM "{20,}+"},
    {"ghu_", "ghu_" ALNUM "{20,}+"},
    {"ghs_", "ghs_" ALNUM "{20,}+"},
    {"ghr_", "ghr_" ALNUM "{20,}+"},
    {"github_pat_", "github_pat_" ALNUM "{20}\\w*+"},
    {"glpat-", "glpat-" WORD "{20,}+(?:\\.\\w++)*+"},
    {"glptt-", "glptt-" WORD "{20,}+"},
    {"gldt-", "gldt-" WORD "{20,}+"},
    {"glrt-", "glrt-" WORD "{20,}+(?:\\.\\w++)*+"},
    {"ATATT", START "ATATT[\\w=-]{40,}+"},
    {"npm_", "npm_" ALNUM "{30,}+"},
    {"_authToken=", "_authToken=\"?\\K" TOKEN "{16,}+"},
    {"pypi-Ag", "pypi-Ag" WORD "{40,}+"},
    {"rubygems_", "rubygems_[0-9a-f]{32,}+"},
    {"dckr_pat_", "dckr_pat_" WORD "{20,}+"},
    /* Model providers */
    {"sk-", START "sk-(?=(?:ant|proj)-|" WORD "*?" ALNUM "{16})(?=" WORD "*?[A-Z0-9])" WORD "{20,}+"},
    {"hf_", START "hf_" ALNUM "{30,}+"},
    {"gsk_", START "gsk_" ALNUM "{40,}+"},
    {"xai-", START "xai-" ALNUM "{40,}+"},
    {"pplx-", START "pplx-" ALNUM "{40,}+"},
    {"r8_", START "r8_" ALNUM "{30,}+"},
    /* Other services */
    {"xox", "xox[a-z]-\\d[A-Za-z0-9-]{16,}+"},
    {"xapp-", "xapp-\\d[A-Za-z0-9-]{16,}+"},
    {"hooks.slack.com/", "hooks\\.slack\\.com/[a-z]{1,16}/\\K[A-Za-z0-9/]{24,}+"},
    {"sk_", START "sk_(?:live|test)_" ALNUM "{16,}+"},
    {"rk_", START "rk_(?:live|test)_" ALNUM "{16,}+"},
    {"whsec_", "whsec_" BASE64 "{24,}+"},
    {"SG.", START "SG\\." WORD "{22}\\." WORD "{40,}+"},
    {"shpat_", "shpat_[0-9a-f]{32,}+"},
    {"lin_api_", "lin_api_" ALNUM "{32,}+"},
    /* Standard forms */
    {"eyJ", START "eyJ" WORD "{8,}+\\." WORD "*+\\." WORD "*+(?:\\." WORD "{16,}+)*+"},
    {"AGE-SECRET-KEY-1", "AGE-SECRET-KEY-1[A-Z0-9]{40,}+"},
    {"PRIVATE KEY", "PRIVATE KEY(?: BLOCK)?-----(?:(?!-----)(?:\\\\[nr]|.)){0,200}?"
                    "(?<!\\\\)\\K(?=" BASE64 "{40})" KEY_LINES},
    {"authorization", "(?i)authorization" IS "(?:bearer +(?=" TOKEN "{6})|token +(?=" TOKEN "{16})"
                      "|basic +(?=" BASE64 "{4})(?!auth))\\K" TOKEN "++"},
    {"bearer ", "(?i)bearer +\\K(?=" TOKEN "*?\\d)" TOKEN "{16,}+"},
    {"x-api-key", "(?i)x-api-key" IS "\\K(?=" WORD "{0,64}?\\d)" WORD "{16,}+"},
    /* Neither a port nor a template, such as {password}, $PASSWORD or %s, is a password. */
    {"://", "://[^\\s/:\"'<>]{0,256}+:(?!\\d{1,5}[?#,]|(?:\\$?\\{[^\\s{}]{0,64}\\}|\\$[A-Z_]{1,64}|%s)@)"
            "\\K[^\\s/\"'<>]{1,2048}(?=@)"},
};

/* After a gap: a key's last lines, the end of a URL's password, or a word that looks random. */
static const char remainder_pattern[] =
    "(?:" KEY_BREAK ")?" KEY_LINES "(?=" KEY_BREAK KEY_END ")"
    "|[^\\s/\"'<>]{1,256}(?=@\\w)"
    "|(?=" TOKEN "*?[A-Z])(?=" TOKEN "*?[0-9])(?!\\d{4}-\\d\\d-)" TOKEN "{6,}+";
/* clang-format on */

_Static_assert(COUNT_OF(shapes) <= 64, "each shape has a bit in `leads`");

static pcre2_code *compiled[COUNT_OF(shapes)];
static pcre2_code *remainder_code;
/* For each place in a lead and each byte, the shapes whose lead has that byte there. */
static uint64_t leads[INDEXED][UCHAR_MAX + 1];

static pcre2_code *compile(const char *pattern)
{
    int problem;
    size_t offset;
    pcre2_code *code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                     PCRE2_ANCHORED | PCRE2_DOTALL | PCRE2_NO_START_OPTIMIZE,
                                     &problem, &offset, NULL);
    if (!code)
        abort();
    return code;
}

static void prepare(void)
{
    remainder_code = compile(remainder_pattern);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        compiled[i] = compile(shapes[i].pattern);
        for (size_t place = 0; place < INDEXED; place++) {
            leads[place][tolower(shapes[i].lead[place])] |= UINT64_C(1) << i;
            leads[place][toupper(shapes[i].lead[place])] |= UINT64_C(1) << i;
        }
    }
}

/* The redaction of a stretch of text that has no gap. */
struct scan {
    struct buf *out;
    const char *text;
    size_t length;
    bool is_cut;
    size_t done; /* bytes that `out` has had */
    size_t count;
};

static void redact_match(struct scan *scan, const pcre2_code *code, size_t at, bool allow_partial)
{
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    if (!match)
        abort();
    PCRE2_SPTR text = (PCRE2_SPTR)scan->text;
    int result = pcre2_match(code, text, scan->length, at, allow_partial ? PCRE2_PARTIAL_HARD : 0,
                             match, NULL);
    if (result != PCRE2_ERROR_NOMATCH) {
        /* After a partial match or a failure, all the rest goes. */
        const size_t *range =
            result >= 0 ? pcre2_get_ovector_pointer(match) : (size_t[]){at, scan->length};
        buf_add(scan->out, scan->text + scan->done, range[0] - scan->done);
        buf_add_text(scan->out, REDACTED);
        scan->done = range[1];
        scan->count++;
    }
    pcre2_match_data_free(match);
}

static void try_shape(struct scan *scan, size_t shape, size_t at)
{
    size_t lead = strlen(shapes[shape].lead);
    size_t left = scan->length - at;
    if (at >= scan->done && lead <= left &&
        strncasecmp(scan->text + at, shapes[shape].lead, lead) == 0)
        redact_match(scan, compiled[shape], at, scan->is_cut && left >= lead + PARTIAL_MIN);
}

static size_t redact_stretch(struct scan scan, bool follows_gap)
{
    if (follows_gap)
        redact_match(&scan, remainder_code, 0, false);
    const unsigned char *bytes = (const unsigned char *)scan.text;
    for (size_t at = 0; at + INDEXED <= scan.length; at++) {
        uint64_t candidates =
            leads[0][bytes[at]] & leads[1][bytes[at + 1]] & leads[2][bytes[at + 2]];
        for (; candidates; candidates &= candidates - 1)
            try_shape(&scan, (size_t)__builtin_ctzll(candidates), at);
    }
    buf_add(scan.out, scan.text + scan.done, scan.length - scan.done);
    return scan.count;
}

/* Finds the first line that marks a gap, with the newline before it. Returns where it ends. */
static const char *find_gap(const char *text, const char *end, const char **start)
{
    for (const char *at = text;
         (at = memmem(at, (size_t)(end - at), GAP_CLOSING, strlen(GAP_CLOSING))); at++) {
        const char *number = at;
        while (number > text && isdigit((unsigned char)number[-1]))
            number--;
        size_t opening = strlen(GAP_OPENING);
        if ((size_t)(number - text) >= opening && !memcmp(number - opening, GAP_OPENING, opening)) {
            *start = number - opening;
            *start -= *start > text && (*start)[-1] == '\n';
            return at + strlen(GAP_CLOSING);
        }
    }
    return NULL;
}

size_t credentials_redact(struct buf *out, const char *text, size_t length, bool is_cut)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, prepare);
    const char *end = text + length;
    const char *at = text;
    size_t count = 0;
    for (const char *gap, *after; (after = find_gap(at, end, &gap)); at = after) {
        count += redact_stretch((struct scan){out, at, (size_t)(gap - at), true}, at > text);
        buf_add(out, gap, (size_t)(after - gap));
    }
    return count + redact_stretch((struct scan){out, at, (size_t)(end - at), is_cut}, at > text);
}

char *credentials_redacted(const char *text)
{
    struct buf out = {0};
    credentials_redact(&out, text, strlen(text), false);
    return buf_take(&out);
}
