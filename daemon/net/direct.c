#include "daemon/net/direct.h"

#include "base/text.h"
#include "daemon/net/allowlist.h"

#define LISTENERS_MAX 128
#define NAME_BLOCK    "127.77.0." /* a name gets the address that has its place in the list */

static void add(struct json *listeners, const struct destination *place, const char *address,
                bool named)
{
    struct json *listener = json_append(listeners, json_new_object());
    json_set_string(listener, "host", place->host);
    json_set_int(listener, "port", place->port);
    json_set_string(listener, "address", address);
    json_set_bool(listener, "named", named);
}

static void add_name(struct json *listeners, const struct destination *place)
{
    size_t number = 1;
    JSON_FOREACH (listener, listeners) {
        if (text_equal(json_get_string(listener, "host"), place->host))
            break;
        number++;
    }
    autofree char *address = mem_printf(NAME_BLOCK "%zu", number);
    add(listeners, place, address, true);
}

static void add_addresses(struct json *listeners, const struct destination *place)
{
    bool named = place->address_count > 1 && !text_equal(place->host, "localhost");
    for (size_t i = 0; i < place->address_count; i++) {
        struct address_text address = address_format(&place->addresses[i]);
        if (!text_is_among(address.text, " 0.0.0.0 :: "))
            add(listeners, place, address.text, named);
    }
}

/* Clients of the web use the proxy, though Go's do not for loopback. */
static bool is_left_to_proxy(const struct destination *place)
{
    bool is_loopback = place->address_count && address_reach(place->addresses) == ADDRESS_LOOPBACK;
    return (place->port == 80 || place->port == 443) && !is_loopback;
}

struct json *direct_listeners(const struct json *entries)
{
    struct json *listeners = json_new_array();
    JSON_FOREACH (entry, entries) {
        struct destination place;
        if (json_length(listeners) >= LISTENERS_MAX ||
            !allowlist_exact_place(json_string(entry), &place) || is_left_to_proxy(&place))
            continue;
        if (place.address_count)
            add_addresses(listeners, &place);
        else
            add_name(listeners, &place);
    }
    return listeners;
}
