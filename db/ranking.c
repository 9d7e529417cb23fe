#include "db/ranking.h"

#include <ctype.h>
#include <string.h>

#include "base/buf.h"
#include "base/strv.h"
#include "base/text.h"

#define TERMS_MAX 32

static const char common_words[] =
    " a an and any are as at be by can do does for from how i in into is it me my of on or some"
    " that the their them this to was what when where which who why will with you your ";

/* The tokenizer has the last word on what is not ASCII. */
static void split_words(struct strv *words, const char *text)
{
    autofree char *plain = mem_strdup(text);
    for (unsigned char *at = (unsigned char *)plain; *at; at++)
        *at = *at >= 0x80 || isalnum(*at) ? (unsigned char)tolower(*at) : ' ';
    strv_split(words, plain, " ");
}

static void add_terms(struct strv *terms, const struct strv *words, bool common_too)
{
    STRV_FOREACH (word, words) {
        autofree char *term = mem_printf("\"%s\"", word);
        if (terms->count < TERMS_MAX && (common_too || !text_is_among(word, common_words)) &&
            !strv_contains(terms, term))
            STRV_ADD(terms, term);
    }
}

char *ranking_expression(const char *text)
{
    autostrv struct strv words = {0};
    autostrv struct strv terms = {0};
    split_words(&words, text);
    add_terms(&terms, &words, false);
    if (!terms.count)
        add_terms(&terms, &words, true);
    return terms.count ? strv_join(&terms, " OR ") : NULL;
}

char *ranking_spell_out(const char *name)
{
    autobuf struct buf words = {0};
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        buf_add_char(&words, (char)*at);
        if (islower(at[0]) && isupper(at[1]))
            buf_add_char(&words, ' ');
    }
    return words.length > strlen(name) ? mem_printf("%s %s", name, buf_text(&words))
                                       : mem_strdup(name);
}
