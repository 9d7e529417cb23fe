#include "daemon/net/allowlist.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"

#define WEB_PORTS 0 /* as an entry's port: 80 and 443 */

struct entry {
    enum {
        ENTRY_EXACT,      /* the host, or its addresses */
        ENTRY_SUBDOMAINS, /* *.host */
        ENTRY_ANY,        /* any public host */
    } kind;
    struct destination place;
};

struct allowlist {
    size_t count;
    struct entry entries[];
};

static bool is_beneath(const char *host, const char *domain)
{
    size_t length = strlen(host);
    size_t tail = strlen(domain);
    return length > tail && host[length - tail - 1] == '.' &&
           text_equal(host + length - tail, domain);
}

static bool is_name(const char *host)
{
    const char *dot = strrchr(host, '.');
    const char *last = dot ? dot + 1 : host;
    /* A name that ends in a number is a malformed address, and resolvers disagree about those. */
    return host[strspn(host, "abcdefghijklmnopqrstuvwxyz0123456789-_.")] == '\0' && *host != '.' &&
           !strstr(host, "..") && last[strspn(last, "0123456789")] != '\0';
}

static bool read_host(const char *text, struct destination *place)
{
    size_t length = strlen(text);
    if (length > 2 && text[0] == '[' && text[length - 1] == ']' && strchr(text, ':')) {
        text++;
        length -= 2;
    } else if (length && text[length - 1] == '.') {
        length--;
    }
    if (length > ALLOWLIST_NAME_MAX)
        return false;
    for (size_t i = 0; i < length; i++)
        place->host[i] = (char)tolower((unsigned char)text[i]);
    place->host[length] = '\0';

    if (address_parse(place->host, &place->addresses[0])) {
        place->address_count = 1;
        snprintf(place->host, sizeof place->host, "%s", address_format(&place->addresses[0]).text);
        return true;
    }
    if (text_equal(place->host, "localhost") || is_beneath(place->host, "localhost")) {
        address_parse("127.0.0.1", &place->addresses[place->address_count++]);
        address_parse("::1", &place->addresses[place->address_count++]);
    }
    return is_name(place->host);
}

bool allowlist_destination(const char *host, int64_t port, struct destination *destination)
{
    *destination = (struct destination){.port = (uint16_t)port};
    return host && port > 0 && port <= UINT16_MAX && read_host(host, destination);
}

char *allowlist_spell(const char *host, uint16_t port)
{
    return strchr(host, ':') ? mem_printf("[%s]:%u", host, port) : mem_printf("%s:%u", host, port);
}

/* Cuts ":port" off `text`, unless the colon is an IPv6 address's own. */
static bool cut_port(char *text, uint16_t *port)
{
    char *colon = strrchr(text, ':');
    if (!colon || (colon != strchr(text, ':') && colon[-1] != ']'))
        return true;
    char *end;
    unsigned long number = strtoul(colon + 1, &end, 10);
    *colon = '\0';
    *port = (uint16_t)number;
    return isdigit((unsigned char)colon[1]) && !*end && number > 0 && number <= UINT16_MAX;
}

static int read_entry(const char *written, struct entry *entry, struct error *err)
{
    autofree char *text = mem_strdup(written);
    if (strchr(text, '/'))
        return error_set(err, EINVAL,
                         "\"%.100s\" is a URL or a range; give a host alone, such as "
                         "\"example.com\" or \"example.com:8443\"",
                         written);
    if (!cut_port(text, &entry->place.port))
        return error_set(err, EINVAL, "\"%.100s\" does not end in a port from 1 to 65535", written);

    const char *domain = text_after(text, "*.");
    entry->kind = text_equal(text, "*") ? ENTRY_ANY : domain ? ENTRY_SUBDOMAINS : ENTRY_EXACT;
    if (entry->kind == ENTRY_ANY)
        return 0;
    if (!read_host(domain ? domain : text, &entry->place) || (domain && entry->place.address_count))
        return error_set(
            err, EINVAL,
            "\"%.100s\" is not a host. Write \"api.example.com\", \"*.example.com\" or "
            "\"127.0.0.1:8080\", and a name with accents in its xn-- form",
            written);
    return 0;
}

char *allowlist_entry_for(const struct destination *destination)
{
    uint16_t port = destination->port;
    return port == 80 || port == 443 ? mem_strdup(destination->host)
                                     : allowlist_spell(destination->host, port);
}

char *allowlist_canonical(const char *written, bool *is_private, struct error *err)
{
    struct entry entry = {0};
    if (read_entry(written, &entry, err) < 0)
        return NULL;
    const struct destination *place = &entry.place;
    if (is_private)
        *is_private = place->address_count && !allowlist_may_be_public(place);
    const char *wildcard = entry.kind == ENTRY_ANY          ? "*"
                           : entry.kind == ENTRY_SUBDOMAINS ? "*."
                                                            : "";
    autofree char *host = mem_printf("%s%s", wildcard, place->host);
    return place->port == WEB_PORTS ? TAKE(host) : allowlist_spell(host, place->port);
}

bool allowlist_exact_place(const char *written, struct destination *place)
{
    struct entry entry = {0};
    if (read_entry(written, &entry, NULL) < 0 || entry.kind != ENTRY_EXACT ||
        entry.place.port == WEB_PORTS)
        return false;
    *place = entry.place;
    return true;
}

bool allowlist_may_be_public(const struct destination *destination)
{
    static const char *const private_domains[] = {"internal", "local", "localdomain", "home.arpa"};
    if (destination->address_count)
        return address_reach(&destination->addresses[0]) == ADDRESS_PUBLIC;
    for (size_t i = 0; i < COUNT_OF(private_domains); i++)
        if (is_beneath(destination->host, private_domains[i]))
            return false;
    return strchr(destination->host, '.') != NULL;
}

struct allowlist *allowlist_new(const struct json *entries, struct error *err)
{
    static const struct allowlist empty;
    return allowlist_extend(&empty, entries, err);
}

struct allowlist *allowlist_extend(const struct allowlist *base, const struct json *entries,
                                   struct error *err)
{
    autofree struct allowlist *allowlist =
        mem_alloc(sizeof *allowlist + (base->count + json_length(entries)) * sizeof(struct entry));
    memcpy(allowlist, base, sizeof *base + base->count * sizeof(struct entry));
    JSON_FOREACH (entry, entries)
        if (read_entry(json_string(entry), &allowlist->entries[allowlist->count++], err) < 0)
            return NULL;
    return TAKE(allowlist);
}

void allowlist_free(struct allowlist *allowlist)
{
    free(allowlist);
}

int allowlist_check(const struct json *entries, struct error *err)
{
    struct allowlist *allowlist = allowlist_new(entries, err);
    int result = allowlist ? 0 : -EINVAL;
    allowlist_free(allowlist);
    return result;
}

static bool covers_port(const struct entry *entry, uint16_t port)
{
    return entry->place.port == WEB_PORTS ? port == 80 || port == 443 : port == entry->place.port;
}

static bool lists_address(const struct allowlist *allowlist, const struct address *address,
                          uint16_t port)
{
    for (const struct entry *entry = allowlist->entries;
         entry < allowlist->entries + allowlist->count; entry++)
        for (size_t i = 0; i < entry->place.address_count; i++)
            if (address_equal(&entry->place.addresses[i], address) && covers_port(entry, port))
                return true;
    return false;
}

static bool covers(const struct entry *entry, const struct destination *destination)
{
    if (!covers_port(entry, destination->port))
        return false;
    if (destination->address_count)
        return entry->kind == ENTRY_ANY &&
               address_reach(&destination->addresses[0]) == ADDRESS_PUBLIC;
    if (entry->kind == ENTRY_SUBDOMAINS)
        return is_beneath(destination->host, entry->place.host);
    return entry->kind == ENTRY_ANY || text_equal(destination->host, entry->place.host);
}

enum allowlist_verdict allowlist_judge(const struct allowlist *allowlist,
                                       const struct destination *destination)
{
    for (size_t i = 0; i < destination->address_count; i++)
        if (lists_address(allowlist, &destination->addresses[i], destination->port))
            return ALLOWLIST_ALLOWED;
    for (size_t i = 0; i < allowlist->count; i++)
        if (covers(&allowlist->entries[i], destination))
            return ALLOWLIST_ALLOWED;
    bool loopback =
        destination->address_count && address_reach(&destination->addresses[0]) == ADDRESS_LOOPBACK;
    return loopback ? ALLOWLIST_INSIDE : ALLOWLIST_REFUSED;
}

bool allowlist_admits(const struct allowlist *allowlist, const struct address *address,
                      uint16_t port)
{
    return address_reach(address) == ADDRESS_PUBLIC || lists_address(allowlist, address, port);
}
