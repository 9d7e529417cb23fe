/* A profile's "network.allow", and what it says of a host and port. Nothing here touches the
 * network.
 *
 * A connection is judged twice: by what it asks for, before any lookup, since a lookup already
 * tells the world a name; and then by each address that it might go to. */
#pragma once

#include "daemon/net/address.h"
#include "proto/json.h"

#define ALLOWLIST_NAME_MAX  253
#define ALLOWLIST_ADDRESSES 16

/* What code asked for, in one spelling. */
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
void allowlist_free(struct allowlist *allowlist);
/* The setting's check. */
int allowlist_check(const struct json *entries, struct error *err);

/* False if `host` is neither a host name nor an address, or `port` is none. */
bool allowlist_destination(const char *host, int64_t port, struct destination *destination);
/* "example.com:443" or "[::1]:80": as an entry that allows it is written. */
char *allowlist_spell(const char *host, uint16_t port);

enum allowlist_verdict allowlist_judge(const struct allowlist *allowlist,
                                       const struct destination *destination);
/* For a destination that was allowed: whether it may be reached at this address. */
bool allowlist_admits(const struct allowlist *allowlist, const struct address *address,
                      uint16_t port);
