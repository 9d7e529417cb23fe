/* The search services: how each is asked, and how its replies read. Nothing here touches the
 * network. */
#pragma once

#include "proto/json.h"

struct search_provider {
    const char *name;
    const char *title;
    const char *usual_url; /* NULL if there is none */
    const char *path;      /* added to an address that does not end in it */
    const char *options;   /* of the query string */
    const char *key_header;
    const char *const *headers; /* ending in NULL */
    bool needs_key;
    size_t characters_max, words_max; /* of a query; 0 for no limit */
    const char *when_limited;         /* advice for a 429 that names no wait; NULL to retry it */
    const char *when_forbidden;       /* advice for a 401 or 403 */
    /* Appends the results as text, or fails if `reply` has none and is not an empty search. */
    int (*read)(const struct json *reply, struct buf *out, struct error *err);
};

/* `name` is one of the setting's choices. */
const struct search_provider *search_provider_find(const char *name);
int search_provider_check_query(const struct search_provider *provider, const char *query,
                                struct error *err);
char *search_provider_url(const struct search_provider *provider, const char *base,
                          const char *query);
/* The service's error message, on one line; perhaps empty. */
char *search_provider_complaint(const struct json *reply);
/* Seconds until a rate limit lifts, from the X-RateLimit-* lists; any of them may be NULL. */
double search_provider_wait(const char *limits, const char *remaining, const char *resets);
