#include "db/ngrams.h"

#include <string.h>

#include "base/utf8.h"

/* Bytes after a word that hold its last character's marks, and the next character with its own. */
#define LOOKAHEAD 32

struct range {
    uint32_t first;
    uint32_t last;
};

static const struct range letters[] = {
    {0x0E01, 0x0E3A},   {0x0E40, 0x0E4E},                                     /* Thai */
    {0x0E81, 0x0ECE},   {0x0EDC, 0x0EDF},                                     /* Lao */
    {0x1000, 0x103F},                                                         /* Myanmar */
    {0x1100, 0x11FF},   {0x3131, 0x318E}, {0xAC00, 0xD7FB},                   /* Hangul */
    {0x1780, 0x17D3},                                                         /* Khmer */
    {0x3041, 0x3096},   {0x309D, 0x309F},                                     /* Hiragana */
    {0x30A1, 0x30FA},   {0x30FC, 0x30FF}, {0x31F0, 0x31FF}, {0xFF66, 0xFF9F}, /* Katakana */
    {0x3105, 0x312F},                                                         /* Bopomofo */
    {0x3005, 0x3007},   {0x3400, 0x4DBF}, {0x4E00, 0x9FFF}, {0xF900, 0xFAFF}, /* Han */
    {0x20000, 0x3FFFF},
};

/* The vowel, tone and voicing marks of those scripts. unicode61 ends a word at each. */
static const struct range marks[] = {
    {0x0E31, 0x0E31}, {0x0E34, 0x0E3A}, {0x0E47, 0x0E4E}, {0x0EB1, 0x0EB1}, {0x0EB4, 0x0EBC},
    {0x0EC8, 0x0ECE}, {0x102B, 0x103E}, {0x17B4, 0x17D3}, {0x3099, 0x309A},
};

/* The length of the code point at `text` if it is in one of the ranges, or else 0. */
static size_t length_among(const struct range *ranges, size_t count, const char *text,
                           const char *end)
{
    uint32_t point = 0;
    size_t length = text < end ? utf8_decode(text, (size_t)(end - text), &point) : 0;
    for (size_t i = 0; length && i < count; i++)
        if (point >= ranges[i].first && point <= ranges[i].last)
            return length;
    return 0;
}

/* The length of the letter at `text` with its marks, or 0 if it is of a script that has spaces. */
static size_t character_length(const char *text, const char *end)
{
    size_t length = length_among(letters, COUNT_OF(letters), text, end);
    for (size_t more = length; more; length += more)
        more = length_among(marks, COUNT_OF(marks), text + length, end);
    return length;
}

/* How many bytes come before the first such letter. */
static size_t spaced_length(const char *text, const char *end)
{
    const char *at = text;
    while (at < end && ((unsigned char)*at < 0xE0 || !character_length(at, end)))
        at++;
    return (size_t)(at - text);
}

typedef int token_callback(void *context, int flags, const char *token, int length, int start,
                           int end);

struct splitter {
    token_callback *callback;
    void *context;
    const char *text;
    int length;
    bool is_query;
    bool paired; /* the next character was the second of a pair */
    /* Of the word that is being split: */
    int flags;
    int start;
    int end;
};

/* A word's terms share its position, so BM25 sees the same length as with unicode61 alone. */
static int emit(struct splitter *splitter, const char *term, size_t length)
{
    int flags = splitter->flags;
    splitter->flags = FTS5_TOKEN_COLOCATED;
    return splitter->callback(splitter->context, flags, term, (int)length, splitter->start,
                              splitter->end);
}

static int emit_ngrams(struct splitter *splitter, const char *text, size_t first, size_t second)
{
    bool alone = !second && !splitter->paired;
    splitter->paired = second > 0;
    int code = alone || !splitter->is_query ? emit(splitter, text, first) : SQLITE_OK;
    return code == SQLITE_OK && second ? emit(splitter, text, first + second) : code;
}

static int split_word(void *context, int flags, const char *word, int length, int start, int end)
{
    struct splitter *splitter = context;
    splitter->flags = flags;
    splitter->start = start;
    splitter->end = end;
    if (spaced_length(word, word + length) == (size_t)length)
        return emit(splitter, word, (size_t)length);

    autobuf struct buf extended = {0};
    size_t rest = (size_t)(splitter->length - end);
    buf_add(&extended, word, (size_t)length);
    buf_add(&extended, splitter->text + end, rest < LOOKAHEAD ? rest : LOOKAHEAD);
    const char *at = buf_text(&extended);
    const char *word_end = at + length;
    const char *limit = at + extended.length;
    int code = SQLITE_OK;
    for (size_t step; code == SQLITE_OK && at < word_end; at += step) {
        if ((step = character_length(at, limit)))
            code = emit_ngrams(splitter, at, step, character_length(at + step, limit));
        else
            code = emit(splitter, at, step = spaced_length(at, word_end));
    }
    return code;
}

static int add_term(void *terms, int flags, const char *term, int length, int start, int end)
{
    strv_printf(terms, "%.*s", length, term);
    return SQLITE_OK;
}

void ngrams_split_query(const fts5_tokenizer *unicode61, Fts5Tokenizer *instance, const char *query,
                        struct strv *terms)
{
    struct splitter splitter = {add_term, terms, query, (int)strlen(query), .is_query = true};
    unicode61->xTokenize(instance, &splitter, FTS5_TOKENIZE_QUERY, query, splitter.length,
                         split_word);
}

struct tokenizer {
    fts5_tokenizer unicode61;
    Fts5Tokenizer *instance;
};

static int create(void *context, const char **options, int count, Fts5Tokenizer **out)
{
    fts5_api *api = context;
    struct tokenizer made;
    int code = api->xFindTokenizer(api, "unicode61", &context, &made.unicode61);
    if (code == SQLITE_OK)
        code = made.unicode61.xCreate(context, options, count, &made.instance);
    *out = code == SQLITE_OK ? (Fts5Tokenizer *)mem_copy(&made, sizeof made) : NULL;
    return code;
}

static void destroy(Fts5Tokenizer *handle)
{
    struct tokenizer *tokenizer = (struct tokenizer *)handle;
    tokenizer->unicode61.xDelete(tokenizer->instance);
    free(tokenizer);
}

static int tokenize(Fts5Tokenizer *handle, void *context, int flags, const char *text, int length,
                    token_callback *callback)
{
    struct tokenizer *tokenizer = (struct tokenizer *)handle;
    /* A phrase of a MATCH expression is one term from ngrams_split_query(). */
    if (flags & FTS5_TOKENIZE_QUERY && length && character_length(text, text + length))
        return callback(context, 0, text, length, 0, length);
    struct splitter splitter = {callback, context, text, length};
    return tokenizer->unicode61.xTokenize(tokenizer->instance, &splitter, flags, text, length,
                                          split_word);
}

int ngrams_install(fts5_api *api)
{
    return api->xCreateTokenizer(api, "ngrams", api, &(fts5_tokenizer){create, destroy, tokenize},
                                 NULL);
}
