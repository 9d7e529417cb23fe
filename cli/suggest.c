#include "cli/suggest.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"

#define LISTED_MAX 10

static const char *without_dashes(const char *word)
{
    return word + strspn(word, "-");
}

static bool differ_by_a_swap(const char *a, const char *b)
{
    for (; *a && *a == *b; a++)
        b++;
    return *a && *b && a[0] == b[1] && a[1] == b[0] && text_equal(a + 2, b + 2);
}

/* The edit distance in half typos, the unit of text_nearest(). */
static size_t distance(const char *typed, const char *candidate)
{
    struct text_nearest nearest = {.typed = typed};
    text_nearest_offer(&nearest, candidate);
    if (differ_by_a_swap(typed, candidate))
        return 1;
    bool extends = strlen(candidate) >= 3 && text_after(typed, candidate); /* "gemini-cli" */
    return extends && nearest.distance > 3 ? 3 : nearest.distance;
}

int suggest_one(const char *kind, const char *typed, const char *meant, struct error *err)
{
    return error_set(err, EINVAL, "unknown %s \"%s\"; did you mean \"%s\"?", kind, typed, meant);
}

int suggest_instead(const char *kind, const char *typed, const struct strv *known,
                    struct error *err)
{
    size_t length = strlen(without_dashes(typed));
    size_t furthest = length < 2 ? 0 : length < 5 ? 3 : length < 9 ? 4 : 6;
    size_t least = furthest + 1;
    const char *best = NULL;
    STRV_FOREACH (candidate, known) {
        size_t apart = distance(without_dashes(typed), without_dashes(candidate));
        if (apart < least) {
            least = apart;
            best = candidate;
        }
    }
    if (best)
        return suggest_one(kind, typed, best, err);
    if (known->count > LISTED_MAX)
        return error_set(err, EINVAL, "unknown %s \"%s\"", kind, typed);
    autofree char *all = strv_join(known, ", ");
    return error_set(err, EINVAL, "unknown %s \"%s\"; choose from: %s", kind, typed, all);
}
