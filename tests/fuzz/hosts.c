/* Host rules. The input is a port, a host that code asks for, and then network.allow's entries,
 * one to a line. */
#include <ctype.h>

#include "base/text.h"
#include "daemon/net/allowlist.h"
#include "tests/fuzz/fuzz.h"

static struct allowlist *allow(const struct strv *entries)
{
    autojson struct json *array = json_new_strings(entries);
    struct error err = {""};
    struct allowlist *allowlist = allowlist_new(array, &err);
    HOLDS(allowlist || *err.text);
    return allowlist;
}

static enum allowlist_verdict judge_by(const char *entry, const struct destination *place)
{
    autostrv struct strv entries = {0};
    STRV_ADD(&entries, entry);
    struct allowlist *allowlist = allow(&entries);
    HOLDS(allowlist);
    enum allowlist_verdict verdict = allowlist_judge(allowlist, place);
    allowlist_free(allowlist);
    return verdict;
}

static void spell_address(struct strv *spellings, const struct address *address)
{
    const uint8_t *b = address->bytes;
    autobuf struct buf groups = {0};
    for (size_t i = 0; i < sizeof address->bytes; i += 2)
        buf_printf(&groups, "%s%02X%02x", i ? ":" : "", b[i], b[i + 1]);
    STRV_ADD(spellings, buf_text(&groups));
    strv_printf(spellings, "[%s]", buf_text(&groups));
    if (strchr(address_format(address).text, ':'))
        return;
    b += 12;
    unsigned low = (unsigned)b[1] << 16 | (unsigned)b[2] << 8 | b[3];
    strv_printf(spellings, "%u", (unsigned)b[0] << 24 | low);
    strv_printf(spellings, "0X%x.%u.", b[0], low);
    strv_printf(spellings, "0%o.0x%X.%u.0%o", b[0], b[1], b[2], b[3]);
    strv_printf(spellings, "::ffff:%u.%u.%u.%u", b[0], b[1], b[2], b[3]);
}

static void check_spellings(const struct allowlist *allowlist, const struct destination *place)
{
    autostrv struct strv spellings = {0};
    STRV_ADD(&spellings, place->host);
    strv_printf(&spellings, "%s.", place->host);
    for (char *at = spellings.items[1]; *at; at++)
        *at = (char)toupper((unsigned char)*at);
    if (place->address_count == 1)
        spell_address(&spellings, &place->addresses[0]);

    STRV_FOREACH (spelling, &spellings) {
        struct destination same;
        HOLDS(allowlist_destination(spelling, place->port, &same));
        HOLDS(text_equal(same.host, place->host) && same.address_count == place->address_count);
        HOLDS(allowlist_judge(allowlist, &same) == allowlist_judge(allowlist, place));
    }
}

static void check_destination(const struct allowlist *allowlist, const struct destination *place)
{
    /* It goes to a resolver, into messages and on record. */
    HOLDS(!place->host[strspn(place->host, "abcdefghijklmnopqrstuvwxyz0123456789-_.:")]);
    check_spellings(allowlist, place);

    /* The entry that a refusal suggests allows it, and a wildcard allows only what is public. */
    autofree char *own = allowlist_spell(place->host, place->port);
    autofree char *any = allowlist_spell("*", place->port);
    bool is_public = !place->address_count || address_reach(place->addresses) == ADDRESS_PUBLIC;
    HOLDS(judge_by(own, place) == ALLOWLIST_ALLOWED);
    HOLDS((judge_by(any, place) == ALLOWLIST_ALLOWED) == is_public);

    bool admitted = !place->address_count;
    for (size_t i = 0; i < place->address_count; i++) {
        union address_socket socket;
        struct address back;
        address_to_socket(&place->addresses[i], place->port, &socket);
        HOLDS(address_from_socket(&socket, &back) && address_equal(&back, &place->addresses[i]));
        admitted |= allowlist_admits(allowlist, &back, place->port);
    }
    HOLDS(admitted || allowlist_judge(allowlist, place) != ALLOWLIST_ALLOWED);
}

void fuzz_hosts(const char *data, size_t size)
{
    autostrv struct strv lines = {0};
    autostrv struct strv entries = {0};
    strv_split(&lines, data, "\n");
    if (lines.count < 2)
        return;
    strv_add_all(&entries, (const char *const *)lines.items + 2);
    struct allowlist *allowlist = allow(&entries);
    struct destination place;
    int64_t port = strtoll(lines.items[0], NULL, 10);
    if (allowlist && allowlist_destination(lines.items[1], port, &place)) {
        HOLDS(place.port == port);
        HOLDS(entries.count || allowlist_judge(allowlist, &place) != ALLOWLIST_ALLOWED);
        check_destination(allowlist, &place);
    }
    allowlist_free(allowlist);
}
