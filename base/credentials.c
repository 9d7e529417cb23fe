#include "base/credentials.h"

#include <ctype.h>
#include <limits.h>
#include <pcre2.h>
#include <pthread.h>
#include <string.h>

#define INDEXED      3   /* bytes of each lead */
#define PARTIAL_MIN  2   /* bytes after the lead that make the start of a credential worth hiding */
#define SHAPE_BITS   64  /* shapes this far apart in the table share a bit in `leads` */
#define KEY_REACH    512 /* bytes from a key's marker or line in which its next line starts */
#define KEY_KIND_MAX 24  /* bytes of "BEGIN OPENSSH " and its like */
#define KEY_SIZE_MAX 16384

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

/* Only a key's own lines are redacted, so that code cannot hide between the words that open and
 * close one. They may be quoted, escaped, indented or numbered. */
#define BASE64    "[A-Za-z0-9+/=]"
#define KEY_BREAK "(?:\\\\{1,4}[nr]|\\d{1,6}[\\t:|]|\\+(?=\\s)|[\\s\"',\\\\#>])++"
#define KEY_END   "-----END [A-Z0-9 ]{0,24}PRIVATE KEY"
#define KEY_LINES                                                                                  \
    BASE64 "++(?:" KEY_BREAK BASE64 "{32,}+)*+"                                                    \
           "(?:(?:" KEY_BREAK BASE64 "++){1,2}(?=" KEY_BREAK KEY_END "))?"
#define KEY_LEAD "PRIVATE KEY"
#define LINE_END "[ \\t]{0,8}+(?:[\"'\\\\\\r\\n\\e]|\\z)"

#define CURL_LEAD "curl"
/* In a URL's query, after the first part of a parameter's name. */
#define QUERY(part) "[?&#]" part "|&amp;" part "|u0026" part
#define QUERY_TOKEN "\\K[\\w.~+/=%-]"
/* A value that is not a template, such as {password}, $PASSWORD or %s. */
#define LITERAL "(?![{$*]|%[s(])"

/* A pattern is tried where its lead (a literal prefix) occurs, in upper or lower case, and what
 * precedes its \K is kept. To keep the search linear, a pattern that fails must not read far into
 * the next one's text. */
/* clang-format off */
static const struct shape {
    const char *lead;
    const char *pattern;
} shapes[] = {
    /* Clouds */
    {"AKIA", START "AKIA[A-Z0-9]{16}\\b"},
    {"ASIA", START "ASIA[A-Z0-9]{16}\\b"},
    {"secret", "(?i)secret_?access_?key" IS "\\K(?-i)(?=[a-z0-9+/]{0,63}+[A-Z])" BASE64 "{40,}+"},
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
    {KEY_LEAD, "PRIVATE KEY(?: BLOCK)?-----(?:(?!-----)(?:\\\\[nr]|.)){0,200}?"
                    "(?<!\\\\)\\K(?=" BASE64 "{40})(?=[a-z0-9+/]{0,63}+[A-Z])" KEY_LINES},
    {"authorization", "(?i)authorization" IS "(?:bearer +(?=" TOKEN "{6})|token +(?=" TOKEN "{16})"
                      "|basic +(?=" BASE64 "{4})(?!auth))\\K" TOKEN "++"},
    {"bearer ", "(?i)bearer +\\K(?=" TOKEN "*?\\d)" TOKEN "{16,}+"},
    {"x-api-key", "(?i)x-api-key" IS "\\K(?=" WORD "{0,64}?\\d)" WORD "{16,}+"},
    {"private-token", "(?i)private-token" IS "\\K(?=" WORD "{0,64}?\\d)" TOKEN "{16,}+"},
    {"client-key-data", "client-key-data" IS "\\K" BASE64 "{40,}+"},
    {"auth", "(?<=\")auth\\\\{0,4}\": ?\\\\{0,4}\"\\K(?=[a-zA-Z]{0,64}?[0-9+=]|(?:[a-z]{0,8}+[A-Z]){5})"
             "(?:" BASE64 "{4}){2,}+(?=[\\\\\"])"},
    /* This match is not redacted. It is the command in which curl_user_pattern is tried. */
    {CURL_LEAD, START "curl(?=[ \"'\\\\])(?:\\\\\\r?\\n|\\\\{3}n|,\\s|(?!\\\\n|[|&] )[^\\n])*+"},
    /* URLs */
    {"password=", "(?i)(?<=" QUERY("") "|" QUERY("ssl") ")password=" LITERAL "\\K[^\\s&\"'<>`\\\\]++"},
    {"token=", "(?i)(?<=" QUERY("") "|" QUERY("access_") "|" QUERY("refresh_") "|" QUERY("private_")
               "|" QUERY("auth_") "|" QUERY("api_") "|-security-)token=" LITERAL QUERY_TOKEN "{8,}+"},
    {"secret=", "(?i)(?<=" QUERY("") "|" QUERY("client_") ")secret=" LITERAL QUERY_TOKEN "{8,}+"},
    {"key=", "(?i)(?<=" QUERY("api") "|" QUERY("api[_-]") ")key=" LITERAL QUERY_TOKEN "{8,}+"},
    {"sig=", "(?<=" QUERY("") ")sig=" QUERY_TOKEN "{20,}+"},
    {"signature=", "(?i)(?<=" QUERY("") "|x-amz-|x-goog-)signature=" QUERY_TOKEN "{20,}+"},
    {"://", "://\\K(?=" WORD "{0,64}?" ALNUM "{16})(?=" WORD "{0,64}?\\d)" WORD "{20,512}+"
            "(?=(?::|:x-oauth-basic)?@)"},
    /* Neither a port nor a template, such as {password}, $PASSWORD or %s, is a password. */
    {"://", "://[^\\s/:\"'<>]{0,256}+:(?!\\d{1,5}[?#,]|(?:\\$?\\{[^\\s{}]{0,64}\\}|\\$[A-Z_]{1,64}|%s)@)"
            "\\K[^\\s/\"'<>]{1,2048}(?=@)"},
    /* A password with a slash, which is neither a port nor a drive before a path. */
    {"://", "://(?!\\w:/)[\\w.%+@-]{0,256}+:(?!\\d{1,5}[/?#,]|(?i:port)/)" LITERAL
            "\\K[^\\s:@\"'<>]{1,256}+(?<!/)(?=@\\w)"},
};

/* After a gap: a key's last lines, the end of a URL's password, or a word that looks random. */
static const char remainder_pattern[] =
    "(?:" KEY_BREAK ")?" KEY_LINES "(?=" KEY_BREAK KEY_END ")"
    "|[^\\s/\"'<>]{1,256}(?=@\\w)"
    "|(?=" TOKEN "*?[A-Z])(?=" TOKEN "*?[0-9])(?!\\d{4}-\\d\\d-)" TOKEN "{6,}+";

/* Inside a key, whatever prefix its lines have: a full line, or the short one before the end. */
static const char key_line_pattern[] =
    "(?:(?<=\\\\)[nrt])?+\\K(?:(?=[a-z0-9+/]*+[A-Z])" BASE64 "{40,}+(?=" LINE_END ")"
    "|(?<!\\\\)" BASE64 "{2,}+(?=" LINE_END ")"
    "(?=[^\\n]{0,8}?(?:\\n|\\\\n)(?:(?!\\\\n)[^\\n]){0,200}?" KEY_END "))";

/* Inside a curl command: the password of -u, -U, --user or --proxy-user. */
static const char curl_user_pattern[] =
    "(?<=[\\s\"'])(?:-[sSfLkviI]{0,8}[uU]|--(?:proxy-)?user(?![\\w-]))[\\s=,\\\\\"']{0,32}?"
    "(?:([\"'])[^\\s:\"',]{0,256}+:" LITERAL "\\K(?:(?!\\\\?\\1)[^\\n]){1,256}+"
    "|[^\\s:\"',]{0,256}+:[\"']?" LITERAL "\\K[^\\s\"'`\\\\]++)";
/* clang-format on */

static pcre2_code *compiled[COUNT_OF(shapes)];
static pcre2_code *remainder_code;
static pcre2_code *key_line_code;
static pcre2_code *curl_user_code;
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
    key_line_code = compile(key_line_pattern);
    curl_user_code = compile(curl_user_pattern);
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        compiled[i] = compile(shapes[i].pattern);
        for (size_t place = 0; place < INDEXED; place++) {
            leads[place][tolower(shapes[i].lead[place])] |= UINT64_C(1) << (i % SHAPE_BITS);
            leads[place][toupper(shapes[i].lead[place])] |= UINT64_C(1) << (i % SHAPE_BITS);
        }
    }
}

/* The redaction of a stretch of text that has no gap. */
struct scan {
    struct buf *out;
    const char *text;
    size_t length;
    bool is_cut;
    size_t done; /* bytes of the text already written to `out` */
    size_t count;
    size_t key_end;  /* a line of a private key may start before this */
    size_t curl_end; /* where the last curl command ends */
};

struct range {
    size_t start;
    size_t end; /* 0 if nothing matched */
};

static struct range find_match(const struct scan *scan, const pcre2_code *code, size_t at,
                               bool allow_partial)
{
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    if (!match)
        abort();
    PCRE2_SPTR text = (PCRE2_SPTR)scan->text;
    int result = pcre2_match(code, text, scan->length, at, allow_partial ? PCRE2_PARTIAL_HARD : 0,
                             match, NULL);
    const size_t *offsets = pcre2_get_ovector_pointer(match);
    struct range range = {0};
    if (result >= 0)
        range = (struct range){offsets[0], offsets[1]};
    else if (result != PCRE2_ERROR_NOMATCH) /* After a partial match or a failure, all the rest is
                                               redacted. */
        range = (struct range){at, scan->length};
    pcre2_match_data_free(match);
    return range;
}

static bool redact_match(struct scan *scan, const pcre2_code *code, size_t at, bool allow_partial)
{
    struct range range = find_match(scan, code, at, allow_partial);
    if (!range.end)
        return false;
    buf_add(scan->out, scan->text + scan->done, range.start - scan->done);
    buf_add_text(scan->out, REDACTED);
    scan->done = range.end;
    scan->count++;
    return true;
}

/* Whether `word`, BEGIN or END, opens the marker that has KEY_LEAD at `at`. */
static bool is_marker(const struct scan *scan, size_t at, const char *word)
{
    size_t back = at < KEY_KIND_MAX ? at : KEY_KIND_MAX;
    return memmem(scan->text + at - back, back, word, strlen(word));
}

static void try_shape(struct scan *scan, size_t shape, size_t at)
{
    const char *lead = shapes[shape].lead;
    size_t length = strlen(lead);
    size_t left = scan->length - at;
    if (at < scan->done || length > left || strncasecmp(scan->text + at, lead, length) != 0)
        return;
    if (strcmp(lead, CURL_LEAD) == 0) {
        if (at >= scan->curl_end)
            scan->curl_end = find_match(scan, compiled[shape], at, false).end;
        return;
    }
    bool is_key = strcmp(lead, KEY_LEAD) == 0;
    if (is_key && is_marker(scan, at, "-END ")) {
        scan->key_end = 0;
        return;
    }
    redact_match(scan, compiled[shape], at, scan->is_cut && left >= length + PARTIAL_MIN);
    if (is_key && is_marker(scan, at, "-BEGIN "))
        scan->key_end = (scan->done > at ? scan->done : at) + KEY_REACH;
}

static bool is_base64(char byte)
{
    return isalnum((unsigned char)byte) || byte == '+' || byte == '/' || byte == '=';
}

/* Tries what is a credential only inside a private key or a curl command. */
static void try_context(struct scan *scan, size_t at)
{
    if (at < scan->done || at == 0)
        return;
    if (at < scan->curl_end && scan->text[at] == '-')
        redact_match(scan, curl_user_code, at, false);
    else if (at < scan->key_end && is_base64(scan->text[at]) && !is_base64(scan->text[at - 1]) &&
             redact_match(scan, key_line_code, at, scan->is_cut))
        scan->key_end = scan->done + KEY_REACH;
}

/* Whether the first marker is an END, so that the key's BEGIN was in the gap before. */
static bool starts_inside_key(const struct scan *scan)
{
    size_t length = scan->length < KEY_SIZE_MAX ? scan->length : KEY_SIZE_MAX;
    const char *lead = memmem(scan->text, length, KEY_LEAD, strlen(KEY_LEAD));
    return lead && is_marker(scan, (size_t)(lead - scan->text), "-END ");
}

static size_t redact_stretch(struct scan scan, bool follows_gap)
{
    if (follows_gap) {
        redact_match(&scan, remainder_code, 0, false);
        scan.key_end = starts_inside_key(&scan) ? scan.done + KEY_REACH : 0;
    }
    const unsigned char *bytes = (const unsigned char *)scan.text;
    for (size_t at = 0; at + INDEXED <= scan.length; at++) {
        if (at < scan.key_end || at < scan.curl_end)
            try_context(&scan, at);
        uint64_t candidates =
            leads[0][bytes[at]] & leads[1][bytes[at + 1]] & leads[2][bytes[at + 2]];
        for (; candidates; candidates &= candidates - 1)
            for (size_t shape = (size_t)__builtin_ctzll(candidates); shape < COUNT_OF(shapes);
                 shape += SHAPE_BITS)
                try_shape(&scan, shape, at);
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
