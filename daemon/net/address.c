#include "daemon/net/address.h"

#include <arpa/inet.h>
#include <string.h>

#define V4_AT 12 /* where the IPv4 address lies in a mapped one */

struct block {
    uint8_t bytes[16];
    unsigned bits;
    enum address_reach reach;
};

/* After IANA's special-purpose registries. In each table, the first block that matches decides. */
static const struct block v4_blocks[] = {
    {{0, 0, 0, 0}, 32, ADDRESS_LOOPBACK},
    {{127}, 8, ADDRESS_LOOPBACK},
    {{0}, 8, ADDRESS_PRIVATE},
    {{10}, 8, ADDRESS_PRIVATE},
    {{100, 64}, 10, ADDRESS_PRIVATE},          /* carrier NAT, and many VPNs */
    {{168, 63, 129, 16}, 32, ADDRESS_PRIVATE}, /* Azure's host agent */
    {{169, 254}, 16, ADDRESS_PRIVATE},         /* link-local, with the clouds' metadata */
    {{172, 16}, 12, ADDRESS_PRIVATE},
    {{192, 0, 0}, 24, ADDRESS_PRIVATE},
    {{192, 0, 2}, 24, ADDRESS_PRIVATE},
    {{192, 88, 99}, 24, ADDRESS_PRIVATE},
    {{192, 168}, 16, ADDRESS_PRIVATE},
    {{198, 18}, 15, ADDRESS_PRIVATE},
    {{198, 51, 100}, 24, ADDRESS_PRIVATE},
    {{203, 0, 113}, 24, ADDRESS_PRIVATE},
    {{224}, 3, ADDRESS_PRIVATE}, /* multicast, reserved and broadcast */
    {{0}, 0, ADDRESS_PUBLIC},
};

static const struct block v6_blocks[] = {
    {{0}, 127, ADDRESS_LOOPBACK},
    {{0x20, 0x01}, 23, ADDRESS_PRIVATE}, /* Teredo among others, which can lead to any IPv4 */
    {{0x20, 0x01, 0x0d, 0xb8}, 32, ADDRESS_PRIVATE},
    {{0x20, 0x02}, 16, ADDRESS_PRIVATE}, /* 6to4, likewise */
    {{0x3f, 0xff}, 20, ADDRESS_PRIVATE},
    {{0x20}, 3, ADDRESS_PUBLIC},
    {{0}, 0, ADDRESS_PRIVATE},
};

static const uint8_t mapped_prefix[V4_AT] = {[10] = 0xff, [11] = 0xff};
static const uint8_t nat64_prefix[V4_AT] = {0x00, 0x64, 0xff, 0x9b};

static bool is_v4(const struct address *address)
{
    return memcmp(address->bytes, mapped_prefix, V4_AT) == 0;
}

static void set_v4(struct address *address, const struct in_addr *v4)
{
    memcpy(address->bytes, mapped_prefix, V4_AT);
    memcpy(address->bytes + V4_AT, v4, sizeof *v4);
}

static bool is_within(const uint8_t *bytes, const struct block *block)
{
    unsigned whole = block->bits / 8;
    unsigned rest = block->bits % 8;
    return memcmp(bytes, block->bytes, whole) == 0 &&
           (rest == 0 || (bytes[whole] ^ block->bytes[whole]) >> (8 - rest) == 0);
}

static enum address_reach reach_in(const struct block *block, const uint8_t *bytes)
{
    while (!is_within(bytes, block))
        block++;
    return block->reach;
}

enum address_reach address_reach(const struct address *address)
{
    enum address_reach of_v4 = reach_in(v4_blocks, address->bytes + V4_AT);
    if (is_v4(address))
        return of_v4;
    if (memcmp(address->bytes, nat64_prefix, V4_AT) == 0)
        return of_v4 == ADDRESS_PUBLIC ? ADDRESS_PUBLIC : ADDRESS_PRIVATE;
    return reach_in(v6_blocks, address->bytes);
}

bool address_parse(const char *text, struct address *address)
{
    struct in_addr v4;
    /* inet_aton() would ignore whatever follows a space. */
    if (text[strspn(text, "0123456789abcdefABCDEFxX.")] == '\0' && inet_aton(text, &v4)) {
        set_v4(address, &v4);
        return true;
    }
    return inet_pton(AF_INET6, text, address->bytes) == 1;
}

bool address_equal(const struct address *a, const struct address *b)
{
    return memcmp(a->bytes, b->bytes, sizeof a->bytes) == 0;
}

struct address_text address_format(const struct address *address)
{
    struct address_text out = {""};
    if (is_v4(address))
        inet_ntop(AF_INET, address->bytes + V4_AT, out.text, sizeof out.text);
    else
        inet_ntop(AF_INET6, address->bytes, out.text, sizeof out.text);
    return out;
}

bool address_from_socket(const union address_socket *socket, struct address *address)
{
    if (socket->any.sa_family == AF_INET)
        set_v4(address, &socket->v4.sin_addr);
    else if (socket->any.sa_family == AF_INET6)
        memcpy(address->bytes, &socket->v6.sin6_addr, sizeof address->bytes);
    else
        return false;
    return true;
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            union address_socket *socket)
{
    if (is_v4(address)) {
        socket->v4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&socket->v4.sin_addr, address->bytes + V4_AT, sizeof socket->v4.sin_addr);
        return sizeof socket->v4;
    }
    socket->v6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&socket->v6.sin6_addr, address->bytes, sizeof address->bytes);
    return sizeof socket->v6;
}
