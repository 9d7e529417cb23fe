/* IP addresses: reading them in any spelling, and telling whether they are on the public internet.
 * Nothing here touches the network. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

/* An IPv4 address is held as ::ffff:a.b.c.d, so that each address has one form. */
struct address {
    uint8_t bytes[16];
};

enum address_reach {
    ADDRESS_PUBLIC,
    ADDRESS_LOOPBACK, /* 0.0.0.0 and :: too, which reach loopback */
    ADDRESS_PRIVATE,  /* and link-local, multicast, reserved */
};

union address_socket {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

/* Accepts every form that a resolver reads as an address, such as 0x7f.1 and 2130706433. */
bool address_parse(const char *text, struct address *address);
bool address_equal(const struct address *a, const struct address *b);
enum address_reach address_reach(const struct address *address);
struct address_text address_format(const struct address *address);

bool address_from_socket(const union address_socket *socket, struct address *address);
/* Returns the length of what it filled in. */
socklen_t address_to_socket(const struct address *address, uint16_t port,
                            union address_socket *socket);
