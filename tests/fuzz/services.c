/* The input is read as a request for a service, as a response's head and body, and as the setting.
 */
#include "daemon/net/http_field.h"
#include "daemon/net/mask.h"
#include "daemon/net/service_response.h"
#include "daemon/net/service_target.h"
#include "tests/fuzz/fuzz.h"

#define SECRET "k3y/Zq+81%xw"

static void check_head(const struct service_request *request)
{
    autofree char *plain = service_target_plain(request->target);
    plain[strcspn(plain, "?")] = '\0';
    HOLDS(*request->target == '/' && !strpbrk(request->target, " \r\n#"));
    HOLDS(!strstr(plain, "/../") && !strstr(plain, "/./") && !strstr(plain, "//"));
    STRV_FOREACH (line, &request->headers)
        HOLDS(http_field_value(line) && !http_field_is_of_connection(line));
}

static void read_request(const char *data, size_t size, size_t piece, struct buf *transcript)
{
    CLEANUP(service_request_free) struct service_request request = {0};
    autobuf struct buf input = {0};
    int head = 0;
    int body = 0;
    for (size_t at = 0; at < size && head >= 0 && body == 0; at += piece) {
        buf_add(&input, data + at, fuzz_piece(size, at, piece));
        head = service_request_read_head(&request, &input, NULL);
        if (head > 0)
            body = service_request_read_body(&request, &input, transcript, NULL);
    }
    if (head > 0)
        check_head(&request);
    HOLDS(body <= 0 || request.length < 0 || transcript->length == (size_t)request.length);
    buf_printf(transcript, "%d %d %zu", head, body, request.headers.count);
}

static void read_masked(const char *data, size_t size, size_t piece, struct buf *transcript)
{
    autostrv struct strv secrets = {0};
    STRV_ADD(&secrets, SECRET);
    struct mask *mask = mask_new(&secrets);
    for (size_t at = 0; at < size; at += piece)
        mask_add(mask, transcript, data + at, fuzz_piece(size, at, piece));
    mask_end(mask, transcript);
    mask_free(mask);
    HOLDS(transcript->length == size);
    HOLDS(!memmem(buf_text(transcript), size, SECRET, strlen(SECRET)));
}

static void check_response(const char *data)
{
    struct service service = {.origin = (char[]){"https://a.example:443"}, .path = (char[]){"/v1"}};
    struct service_request request = {.method = (char[]){"GET"}, .target = (char[]){"/"}};
    autostrv struct strv lines = {0};
    autobuf struct buf out = {0};
    STRV_ADD(&service.secrets, SECRET);
    strv_split(&lines, data, "\n");
    struct service_response *response = service_response_new(&service, &request, &out);
    if (service_response_begin(response, 200, &lines))
        HOLDS(strstr(buf_text(&out), "\r\n\r\n") == buf_text(&out) + out.length - 4);
    HOLDS(!strstr(buf_text(&out), SECRET));
    service_response_free(response);
    strv_free(&service.secrets);
}

static const char *variable(const void *context, const char *name)
{
    return *name == 'T' ? SECRET : NULL;
}

static void check_setting(const char *data, size_t size)
{
    autojson struct json *services = NULL;
    if (json_parse(data, size, &services, NULL) < 0 || service_check(services, NULL) < 0)
        return;
    JSON_FOREACH (entry, services) {
        struct service *service = service_new(entry);
        service_add_headers(service, entry, variable, NULL, NULL);
        STRV_FOREACH (line, &service->headers)
            HOLDS(http_field_value(line));
        service_free(service);
    }
}

void fuzz_services(const char *data, size_t size)
{
    fuzz_check_pieces(read_request, data, size);
    fuzz_check_pieces(read_masked, data, size);
    check_response(data);
    check_setting(data, size);
}
