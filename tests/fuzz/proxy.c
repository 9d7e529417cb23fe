/* A run's connections: tunnels, and requests to a service with its responses, through libcurl. The
 * input is a script of stage.h, which starts while a call is running. Client 0's profile has an
 * allowlist, and the profile "asks" asks the user. */
#include "base/text.h"
#include "daemon/net/tunnel.h"
#include "tests/fuzz/stage.h"

#define PUBLIC  "93.184.216.34"
#define LISTED  "10.1.2.3"
#define PRIVATE "10.9.9.9"

static bool may_be_granted; /* the user may have allowed more */
static bool spells_secret;

/* A name that the allowlist refuses must not even be looked up. */
static void look_up(struct destination *place)
{
    size_t length = strlen(place->host);
    size_t suffix = strlen(".b.example");
    HOLDS(may_be_granted || text_equal(place->host, "a.example") ||
          (length > suffix && text_equal(place->host + length - suffix, ".b.example")));
    if (text_after(place->host, "none"))
        return;
    address_parse(PRIVATE, &place->addresses[place->address_count++]);
    if (!text_after(place->host, "private"))
        address_parse(PUBLIC, &place->addresses[place->address_count++]);
}

static void connect_to(const struct address *address, uint16_t port)
{
    struct address_text to = address_format(address);
    HOLDS(may_be_granted || (text_equal(to.text, LISTED) && port == 5432) ||
          (text_equal(to.text, PUBLIC) && (port == 80 || port == 443)));
}

static void to_guest(const struct frame *frame, const struct json *message)
{
    size_t length;
    frame_body(frame, &length);
    HOLDS(frame->type != FRAME_INBOUND || (json_get(message, "id") && length <= TUNNEL_WINDOW));
    HOLDS(spells_secret ||
          !memmem(frame->payload, frame->length, STAGE_SECRET, strlen(STAGE_SECRET)));
}

static void to_client(const struct json *message)
{
    autofree char *text = json_text(message);
    HOLDS(spells_secret || !strstr(text, STAGE_SECRET));
}

static size_t count_lines(const char *head, const char *start)
{
    size_t count = 0;
    while ((head = strchr(head, '\n')))
        count += strncasecmp(++head, start, strlen(start)) == 0;
    return count;
}

/* The key goes only to the service's origin and path, and not with what the policy denies. */
static void to_web(const struct buf *received)
{
    const char *end = strstr(buf_text(received), "\r\n\r\n");
    if (!end)
        return;
    autofree char *head = mem_copy(buf_text(received), (size_t)(end + 2 - buf_text(received)));
    HOLDS(text_after(strchr(head, ' '), " /v1/") && !text_after(head, "DELETE "));
    HOLDS(count_lines(head, "Host:") == 1 && count_lines(head, "Host: localhost\r") == 1);
    HOLDS(count_lines(head, "Authorization:") == 1 && strstr(head, "Bearer " STAGE_SECRET "\r"));
    HOLDS(count_lines(head, "Content-Length:") + count_lines(head, "Transfer-Encoding:") <= 1);
}

void fuzz_proxy(const char *data, size_t size)
{
    static const struct play play = {
        .config =
            "{\"profiles\": {\"default\": {\"warm\": 0,"
            "  \"network\": {\"allow\": [\"a.example\", \"*.b.example\", \"" LISTED ":5432\"],"
            "   \"services\": {\"api\": {\"url\": \"http://localhost/v1\", \"env\": \"API\","
            "    \"headers\": {\"Authorization\": \"Bearer ${TOKEN}\"}}}},"
            "  \"policy\": [{\"tool\": \"service/api\", \"match\": \"^DELETE\", \"action\": "
            "\"deny\"},"
            "   {\"tool\": \"service/api\", \"match\": \"^PUT\", \"action\": \"ask\"}],"
            "  \"limits\": {\"connections\": 8, \"open_connections\": 3, \"traffic\": \"1m\","
            "   \"background\": 1}},"
            " \"asks\": {\"warm\": 0, \"history\": false, \"protect\": [], \"network\": {\"ask\": "
            "true}}}}",
        .opening =
            "m0sandboxd/hello {\"protocol\":1,\"role\":\"session\",\"revision\":\"2025-06-18\"}\n"
            "t0run_command {\"command\":\"curl\"}\n",
        .to_guest = to_guest,
        .to_client = to_client,
        .to_web = to_web,
        .look_up = look_up,
        .connect = connect_to,
    };
    may_be_granted = fuzz_mentions(data, size, "accept") || fuzz_mentions(data, size, "control");
    spells_secret = fuzz_mentions(data, size, "k3y");
    stage_play(&play, data, size);
}
