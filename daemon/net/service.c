#include "daemon/net/service.h"

#include <curl/curl.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "base/base64.h"
#include "base/text.h"
#include "daemon/net/http_field.h"

#define SERVICES_MAX  32 /* each is a listening socket for each worker */
#define NAME_MAX_SIZE 64
#define VALUE_MAX     (16 * KIB)
#define CAPITALS      "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define WORD_LETTERS  CAPITALS "abcdefghijklmnopqrstuvwxyz0123456789_"

#define autourl CLEANUP(free_url_at)

static void free_url_at(CURLU **url)
{
    curl_url_cleanup(*url);
}

/* NULL if it has no such part. */
static char *part_of(CURLU *url, CURLUPart part)
{
    char *found = NULL;
    curl_url_get(url, part, &found, part == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0);
    char *copy = mem_strdup(found);
    curl_free(found);
    return copy;
}

static char *origin_of(CURLU *url, struct destination *place)
{
    autofree char *scheme = part_of(url, CURLUPART_SCHEME);
    autofree char *host = part_of(url, CURLUPART_HOST);
    autofree char *port = part_of(url, CURLUPART_PORT);
    if (!scheme || !port || !allowlist_destination(host, strtol(port, NULL, 10), place))
        return NULL;
    autofree char *authority = allowlist_spell(place->host, place->port);
    return mem_printf("%s://%s", scheme, authority);
}

static int read_url(struct service *service, const char *text, struct error *err)
{
    autourl CURLU *url = curl_url();
    if (!text || strpbrk(text, "?#$ ") || curl_url_set(url, CURLUPART_URL, text, 0) != CURLUE_OK ||
        !(service->origin = origin_of(url, &service->place)))
        return error_set(err, EINVAL,
                         "url: must be like \"https://api.example.com/v1\", with no query or "
                         "variable");
    autofree char *user = part_of(url, CURLUPART_USER);
    if (user)
        return error_set(err, EINVAL, "url: must have no login; put that in \"headers\"");
    bool is_local = text_is_among(service->place.host, " localhost 127.0.0.1 ::1 ");
    if (!text_after(service->origin, "https:") &&
        !(is_local && text_after(service->origin, "http:")))
        return error_set(err, EINVAL, "url: must start with https://, unless it is on localhost");
    service->path = part_of(url, CURLUPART_PATH);
    for (size_t end = strlen(service->path); end && service->path[end - 1] == '/';)
        service->path[--end] = '\0';
    return 0;
}

static bool is_made_of(const char *text, const char *letters)
{
    return text && *text && strlen(text) <= NAME_MAX_SIZE && !text[strspn(text, letters)];
}

static int check_headers(const struct json *headers, struct error *err)
{
    if (headers && json_type(headers) != JSON_OBJECT)
        return error_set(err, EINVAL, "headers: must be an object of strings");
    JSON_FOREACH (header, headers) {
        const char *name = json_key(header);
        if (!*name || http_field_name_length(name) != strlen(name))
            return error_set(err, EINVAL, "headers: a key is not the name of a header");
        if (http_field_is_of_connection(name))
            return error_set(err, EINVAL, "headers: %.60s is set by the daemon", name);
        if (!json_is_text(header) || !http_field_is_value(json_string(header)))
            return error_set(err, EINVAL, "headers: %.60s: must be a string of one line", name);
    }
    return 0;
}

static int check_variable(const char *name, struct error *err)
{
    if (!is_made_of(name, WORD_LETTERS) || (*name >= '0' && *name <= '9'))
        return error_set(err, EINVAL, "env: must be the name of a variable, such as TRACKER_URL");
    if (text_is_among(name, " PATH HOME JAVA_TOOL_OPTIONS http_proxy https_proxy HTTP_PROXY "
                            "HTTPS_PROXY "))
        return error_set(err, EINVAL, "env: the sandbox needs %s for itself", name);
    return 0;
}

static int check_entry(const struct json *entry, struct error *err)
{
    if (!is_made_of(json_key(entry), WORD_LETTERS ".-"))
        return error_set(err, EINVAL, "a name has only letters, digits, \".\", \"_\" and \"-\"");
    if (json_type(entry) != JSON_OBJECT)
        return error_set(err, EINVAL, "must be an object with \"url\", \"env\" and \"headers\"");
    JSON_FOREACH (member, entry)
        if (!text_is_among(json_key(member), " url env headers "))
            return error_set(err, EINVAL, "%.60s: unknown key; give url, env and headers",
                             json_key(member));
    struct service *service = mem_alloc(sizeof *service);
    int result = read_url(service, json_get_string(entry, "url"), err);
    service_free(service);
    if (result < 0 || (result = check_variable(json_get_string(entry, "env"), err)) < 0)
        return result;
    return check_headers(json_get(entry, "headers"), err);
}

int service_check(const struct json *services, struct error *err)
{
    if (json_type(services) != JSON_OBJECT || json_length(services) > SERVICES_MAX)
        return error_set(err, EINVAL, "must be an object of at most %d services", SERVICES_MAX);
    autostrv struct strv taken = {0};
    JSON_FOREACH (entry, services) {
        if (check_entry(entry, err) < 0)
            return error_wrap(err, -EINVAL, "%.64s", json_key(entry));
        const char *variable = json_get_string(entry, "env");
        if (strv_contains(&taken, variable))
            return error_set(err, EINVAL, "%s: env: another service has %s", json_key(entry),
                             variable);
        STRV_ADD(&taken, variable);
    }
    return 0;
}

struct json *service_variables(const struct json *services)
{
    struct json *variables = json_new_object();
    JSON_FOREACH (entry, services)
        json_set_string(variables, json_key(entry), json_get_string(entry, "env"));
    return variables;
}

struct service *service_new(const struct json *entry)
{
    struct service *service = mem_alloc(sizeof *service);
    if (read_url(service, json_get_string(entry, "url"), NULL) < 0)
        abort();
    return service;
}

void service_free(struct service *service)
{
    if (!service)
        return;
    free(service->origin);
    free(service->path);
    strv_free(&service->headers);
    strv_free(&service->secrets);
    free(service);
}

/* A service may echo a token without its scheme, or a login decoded. */
static void add_secret(struct service *service, const char *value)
{
    const char *space = strchr(value, ' ');
    const char *token = space ? space + strspn(space, " ") : value;
    STRV_ADD(&service->secrets, value);
    if (space)
        STRV_ADD(&service->secrets, token);
}

static void add_basic_login(struct service *service, const char *value)
{
    const char *encoded = strncasecmp(value, "Basic ", 6) == 0 ? value + 6 : NULL;
    autobuf struct buf login = {0};
    if (!encoded || base64_decode(&login, encoded, strlen(encoded)) < 0)
        return;
    buf_trim(&login); /* as from `echo user:password | base64` */
    autofree char *user = mem_copy(buf_text(&login), strcspn(buf_text(&login), ":"));
    const char *password = buf_text(&login) + strlen(user);
    STRV_ADD(&service->secrets, strlen(password) > 1 ? password + 1 : user);
}

/* Whether a value that is written out in the config is likely to be in ordinary responses too. */
static bool is_public(const char *name)
{
    return strncasecmp(name, "Accept", 6) == 0 || strcasecmp(name, "Content-Type") == 0 ||
           strcasecmp(name, "User-Agent") == 0 || strcasestr(name, "version");
}

/* The name in the ${NAME}, or the $NAME that ends the value, at `*at`; or NULL. Moves past it. */
static char *take_variable(const char *text, const char **at)
{
    const char *start = *at;
    const char *end = text_after(start, "${") ? strchr(start, '}') : NULL;
    if (end) {
        *at = end + 1;
        start += text_after(start, "${env:") ? strlen("${env:") : strlen("${");
        return mem_copy(start, (size_t)(end - start));
    }
    if (*start != '$' || (start > text && !strchr(" =", start[-1])) ||
        !strspn(start + 1, CAPITALS) || !is_made_of(start + 1, CAPITALS "0123456789_"))
        return NULL;
    *at += strlen(start);
    return mem_strdup(start + 1);
}

static int add_header(struct service *service, const struct json *header,
                      service_variable *variable, const void *context, struct error *err)
{
    const char *text = json_string(header);
    size_t known = service->secrets.count;
    autobuf struct buf value = {0};
    for (const char *at = text; *at;) {
        autofree char *name = take_variable(text, &at);
        if (!name) {
            buf_add_char(&value, *at++);
            continue;
        }
        char *fallback = strstr(name, ":-");
        if (fallback)
            *fallback = '\0';
        const char *found = variable(context, name);
        if (!found && !fallback)
            return error_set(err, EINVAL,
                             "${%.60s} is not set; set it in the \"env\" of the client's entry for "
                             "sandbox-mcp, or write ${NAME:-default}",
                             name);
        autobuf struct buf part = {0};
        buf_add_text(&part, found ? found + strspn(found, " \t") : fallback + 2);
        buf_trim(&part);
        if (!http_field_is_value(buf_text(&part)) || value.length + part.length > VALUE_MAX)
            return error_set(err, EINVAL, "${%.60s} must be one line of at most 16 KiB", name);
        if (found || !is_public(json_key(header)))
            add_secret(service, buf_text(&part));
        buf_add_text(&value, buf_text(&part));
    }
    if (service->secrets.count == known && !is_public(json_key(header)))
        add_secret(service, buf_text(&value));
    add_basic_login(service, buf_text(&value));
    strv_printf(&service->headers, "%s: %s", json_key(header), buf_text(&value));
    return 0;
}

int service_add_headers(struct service *service, const struct json *entry,
                        service_variable *variable, const void *context, struct error *err)
{
    JSON_FOREACH (header, json_get(entry, "headers"))
        if (add_header(service, header, variable, context, err) < 0)
            return error_wrap(err, -EINVAL, "its header %.60s", json_key(header));
    return 0;
}

char *service_redirect(const struct service *service, const char *target, const char *location)
{
    autofree char *asked = mem_printf("%s%s%s", service->origin, service->path, target);
    autourl CURLU *url = curl_url();
    if (curl_url_set(url, CURLUPART_URL, asked, 0) != CURLUE_OK ||
        curl_url_set(url, CURLUPART_URL, location, CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK)
        return NULL;
    struct destination place;
    autofree char *origin = origin_of(url, &place);
    autofree char *path = part_of(url, CURLUPART_PATH);
    autofree char *query = part_of(url, CURLUPART_QUERY);
    const char *rest =
        path && text_equal(origin, service->origin) ? text_after(path, service->path) : NULL;
    if (!rest || (*rest && *rest != '/') || text_after(rest, "//"))
        return part_of(url, CURLUPART_URL);
    return mem_printf("%s%s%s", *rest ? rest : "/", query ? "?" : "", query ? query : "");
}
