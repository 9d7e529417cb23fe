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
    bool needs_key;
    const char *when_forbidden; /* advice for a 401 or 403 */
    /* Appends the results as text, or fails if `reply` has none and is not an empty search. */
    int (*read)(const struct json *reply, struct buf *out, struct error *err);
};

/* `name` is one of the setting's choices. */
const struct search_provider *search_provider_find(const char *name);
char *search_provider_url(const struct search_provider *provider, const char *base,
                          const char *query);
/* The service's error message, on one line; perhaps empty. */
char *search_provider_complaint(const struct json *reply);
/* Seconds until a rate limit lifts, from the X-RateLimit-* lists; any of them may be NULL. */
double search_provider_wait(const char *limits, const char *remaining, const char *resets);
