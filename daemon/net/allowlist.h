/* Checks a host and port against a profile's "network.allow". Nothing here touches the network.
 *
 * A connection is checked twice: by the requested name before any lookup, since a DNS query already
 * leaks the name; and then by each address that the name resolves to. */
#pragma once

#include "daemon/net/address.h"
#include "proto/json.h"

#define ALLOWLIST_NAME_MAX  253
#define ALLOWLIST_ADDRESSES 16

/* The requested host and port, in canonical form. */
struct destination {
    char host[ALLOWLIST_NAME_MAX + 1];
    uint16_t port;
    /* Known without a lookup for an address, and for "localhost"; otherwise none. */
    struct address addresses[ALLOWLIST_ADDRESSES];
    size_t address_count;
};

enum allowlist_verdict {
    ALLOWLIST_REFUSED,
    ALLOWLIST_ALLOWED,
    ALLOWLIST_INSIDE, /* an unlisted loopback port, which means the sandbox's own */
};

struct allowlist;

/* `entries` is an array of strings. */
struct allowlist *allowlist_new(const struct json *entries, struct error *err);
/* A copy of `base` with more entries. */
struct allowlist *allowlist_extend(const struct allowlist *base, const struct json *entries,
                                   struct error *err);
void allowlist_free(struct allowlist *allowlist);
/* Validates the setting. */
int allowlist_check(const struct json *entries, struct error *err);

/* False if `host` is neither a host name nor an address, or `port` is out of range. */
bool allowlist_destination(const char *host, int64_t port, struct destination *destination);
/* Formats a host and port as an entry: "example.com:443" or "[::1]:80". */
char *allowlist_spell(const char *host, uint16_t port);
/* The entry that allows this destination: its host alone if the port is 80 or 443. */
char *allowlist_entry_for(const struct destination *destination);
/* An entry in its one spelling, or NULL if it is not valid. `is_private`, which may be NULL, is set
 * if it names an address that is not public. */
char *allowlist_canonical(const char *written, bool *is_private, struct error *err);
/* False unless the entry names one host and one port. */
bool allowlist_exact_place(const char *written, struct destination *place);
/* Whether it may be a public host, as far as can be told without a lookup. */
bool allowlist_may_be_public(const struct destination *destination);

enum allowlist_verdict allowlist_judge(const struct allowlist *allowlist,
                                       const struct destination *destination);
/* For a destination that was allowed: whether it may be reached at this address. */
bool allowlist_admits(const struct allowlist *allowlist, const struct address *address,
                      uint16_t port);
